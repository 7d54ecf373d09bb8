"""The memory of each project in an open store."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from lossless_memory import Memory, Message
from lossless_memory.interfaces.coding_agents import worktrees
from lossless_memory.interfaces.coding_agents.project import Project, project_of
from lossless_memory.interfaces.coding_agents.registry import Registry

_MESSAGES_ASKED = 20


class Choice(NamedTuple):
    """What the user chose: one `scope` for all projects, and others that each one `reads`."""

    scope: str | None = None
    reads: tuple[str, ...] = ()


class Projects:
    """Finds projects and their scopes, as things stand when it is made."""

    def __init__(self, memory: Memory, choice: Choice) -> None:
        self._memory = memory
        self._scope, self._reads = choice
        self._registry = Registry()
        self._scopes: dict[Path, list[str]] = {}
        self._places: dict[tuple[str, ...], Project | None] = {}

    def memory_of(self, project: Project) -> Memory:
        own, *others = self.scopes_of(project)
        return self._memory.scope(own, reads=[*others, *self._reads])

    def scopes_of(self, project: Project) -> list[str]:
        """Return the scope that a project writes to, and then any others that hold its memory."""
        if self._scope is not None:
            return [self._scope]
        if project.root not in self._scopes:
            stored = self._memory.scopes()
            for scope in self._registry.strays(stored):
                self._link_stray(scope)
            self._scopes[project.root] = self._registry.scopes_of(project, stored)
        return self._scopes[project.root]

    def scope_to_store(self, project: Project, conversation: str | None) -> str:
        """A conversation stays in the scope that has it, which knows what of it was forgotten."""
        own, *others = self.scopes_of(project)
        for name in others:
            if conversation in self._memory.scope(name).conversations(forgotten=True):
                return name
        return own

    def is_excluded(self, project: Project, then: datetime | None = None) -> bool:
        return self._registry.excluded_by(project, then) is not None

    def said_in(self, metadata: Mapping[str, Any]) -> Project | None:
        """Return the project of a message, or None if its folder is gone without a trace."""
        place = tuple(str(metadata.get(key, "")) for key in ("folder", "branch", "repository"))
        if place not in self._places:
            self._places[place] = self._find(*place) if place[0] else None
        return self._places[place]

    def _find(self, folder: str, branch: str, url: str) -> Project | None:
        project = project_of(folder)
        if project.git or project.root.exists() or self.is_excluded(project):
            return project
        for former in (project.root, *project.root.parents):
            if self._registry.has_seen(former):
                return Project(former)
        return worktrees.repository_of(project.root, branch, url, self._registry.folders())

    def _link_stray(self, scope: str) -> None:
        """Link a scope that version 0.2 named by its path to the project that is there.

        The name holds only a hash of the path, but the scope's messages say where they were said.
        """
        latest = self._memory.scope(scope).activity(kinds="message", limit=_MESSAGES_ASKED)
        for message in latest:
            assert isinstance(message, Message)
            folder = Path(str(message.metadata.get("folder", "")))
            roots = (project_of(folder).root, *folder.parents)
            root = next((each for each in roots if Project(each).scope_by_path == scope), None)
            if root is not None:
                project = self.said_in({**message.metadata, "folder": root})
                self._registry.link(scope, project or Project(root))
                return
        self._registry.give_up_on(scope)
