"""Storing what a host's logs hold, each turn under the project in which it was said."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lossless_memory import Imports, InvalidInput, Memory
from lossless_memory.adapter import conversation_of_log
from lossless_memory.interfaces.coding_agents.project import project_of, read_line
from lossless_memory.interfaces.coding_agents.projects import Projects


class Capture:
    """Stores logs, and keeps count of where their turns went.

    `scopes` are those written to, `gone` the folders that belong to no project that is there, and
    `excluded` the projects that were left out.
    """

    def __init__(self, memory: Memory, projects: Projects) -> None:
        self._memory, self._projects = memory, projects
        self.scopes: set[str] = set()
        self.gone: set[str] = set()
        self.excluded: set[str] = set()

    def store(self, log: Path, cwd: str = "") -> Imports:
        """Store what a log has gained. `cwd` is where its session began, if a hook told us.

        A turn whose folder is gone then counts as said there.
        """
        conversation, folder = conversation_of_log(log), _folder_beside(log) or cwd
        told = start = project_of(folder) if cwd else None

        def scope_of(turn: Mapping[str, Any]) -> str | None:
            nonlocal start
            if "folder" not in turn:
                raise InvalidInput(
                    "It does not say which project it is of. Run `lossless-memory import "
                    "--project FOLDER` on it."
                )
            project = self._projects.said_in(turn) or told or project_of(turn["folder"])
            start = start or project
            if self._projects.is_excluded(project, turn["at"]):
                self.excluded.add(str(project.root))
                return None
            project = project.or_start(start)
            if not project.root.exists():
                self.gone.add(str(project.root))
            scope = self._projects.scope_to_store(project, conversation)
            self.scopes.add(scope)
            return scope

        place = {"folder": folder, "branch": told and told.branch}
        known = {key: value for key, value in place.items() if value}
        return self._memory.import_log(log, scope_of=scope_of, metadata=known)


def _folder_beside(log: Path) -> str:
    """Gemini CLI names the project in a file of the logs' folder, and not in the logs."""
    markers = (read_line(folder / ".project_root") for folder in log.parents[:3])
    return next(filter(None, markers), "")
