"""Which scopes hold a project's memory, and which projects the user has left out.

A repository's scope is named after what identifies the repository, so that a dump finds its
project on any machine. A file in the data folder adds what a name cannot say: that a scope which
was named by its path, or before the first commit, is that repository's too.
"""

import json
import math
import os
import re
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import attrs

from lossless_memory.adapter import Json
from lossless_memory.interfaces.coding_agents.project import (
    Project,
    data_folder,
    make_data_folder,
    short_hash,
)

_UNKNOWN = "0"
_REPOSITORY_SCOPE = re.compile(r".+-([0-9a-f]{8}|0)-([0-9a-f]{8}|0)-[0-9a-f]{8}")
_PATH_SCOPE = re.compile(r".+-[0-9a-f]{8}")


@attrs.frozen
class Identity:
    """What a project is known by: its `folder`, and hashes that are "" where it has none."""

    folder: str = ""
    clone: str = ""
    origin: str = ""
    commit: str = ""

    def is_same_copy(self, other: "Identity") -> bool:
        """Tell whether this is the same clone, wherever it is now, or the same lone folder."""
        if self.clone and other.clone:
            return self.clone == other.clone
        is_known = all(each.origin or each.commit for each in (self, other))
        return self.folder == other.folder and not is_known

    def is_same_project(self, other: "Identity") -> bool:
        """Two origins decide, since projects that began from one template share a first commit."""
        if self.is_same_copy(other):
            return True
        if self.origin and other.origin:
            return self.origin == other.origin
        return bool(self.commit) and self.commit == other.commit


@attrs.define
class _Exclusion:
    """A time for which a project was left out, in seconds since 1970."""

    of: Identity
    since: float
    until: float = math.inf


class Registry:
    """The projects that this machine has seen. Each change appends a line, so none is lost."""

    def __init__(self) -> None:
        self._file = data_folder() / "projects.jsonl"
        self._links: dict[tuple[str, str], Identity] = {}  # By scope and folder.
        self._exclusions: list[_Exclusion] = []
        self._identities: dict[Project, Identity] = {}
        lines = self._file.read_bytes().splitlines() if self._file.exists() else []
        for line in lines:
            with suppress(ValueError, TypeError, KeyError):  # A crash may have torn one.
                self._apply(json.loads(line))

    def scopes_of(self, project: Project, stored: Collection[str]) -> list[str]:
        """Return the scope that a project writes to, and then any others that hold its memory.

        There are others where clones each had a memory, or where a teammate's was restored.
        """
        identity = self._identify(project)
        links = [(scope, known) for (scope, _), known in self._links.items()]
        linked = {scope for scope, folder in self._links if folder}
        unlinked = [scope for scope in stored if scope not in linked]
        for scope in unlinked:
            known = _named_in(scope)
            if known:
                links.append((scope, known))
        found = [scope for scope, known in links if known.is_same_copy(identity)]
        if project.scope_by_path in unlinked:
            found.append(project.scope_by_path)
        found += [scope for scope, known in links if known.is_same_project(identity)]
        scopes = [scope for scope in dict.fromkeys(found) if scope in stored]
        scopes = scopes or found[:1] or [_new_scope(project, identity)]
        self._link(scopes[0], identity)
        return scopes

    def link(self, scope: str, project: Project) -> None:
        """Note that a scope holds a project's memory. One from elsewhere comes after its own."""
        identity = self._identify(project)
        is_own = scope == project.scope_by_path
        self._link(scope, identity if is_own else attrs.evolve(identity, clone=""))

    def adopt(self, restored: Collection[str], project: Project) -> list[str]:
        """Link a dump's scopes to a project, and return those that belong to others.

        A dump of several may be of a whole store, so there a scope's name must show its project.
        """
        identity, strangers = self._identify(project), []
        for scope in restored:
            known = _named_in(scope)
            is_namesake = scope.rpartition("-")[0] == project.name
            if len(restored) == 1 or (known.is_same_project(identity) if known else is_namesake):
                self.link(scope, project)
            else:
                strangers.append(scope)
        return strangers

    def strays(self, stored: Collection[str]) -> list[str]:
        """Return the scopes that are named after a path, and not yet linked to their project."""
        listed = {scope for scope, _ in self._links}
        unnamed = (scope for scope in stored if scope not in listed and not _named_in(scope))
        return list(filter(_PATH_SCOPE.fullmatch, unnamed))

    def give_up_on(self, scope: str) -> None:
        """Note that a stray scope does not tell its project. Its own folder still finds it."""
        self._link(scope, Identity())

    def folders(self) -> set[Path]:
        return {Path(folder) for _, folder in self._links if folder}

    def has_seen(self, folder: Path) -> bool:
        """Tell whether a folder was a repository that the hooks knew, if it is there or not."""
        return any(known.folder == str(folder) and known.clone for known in self._links.values())

    def exclude(self, project: Project, *, excluded: bool) -> None:
        """Leave a project out, with any others in its folder, or take it back in."""
        identity = self._identify(project)
        same = [each.of for each in self._exclusions if each.of.is_same_project(identity)]
        for each in dict.fromkeys([*same, identity]):
            self._append({"excluded": excluded, "at": time.time(), **attrs.asdict(each)})

    def excluded_by(self, project: Project, then: datetime | None = None) -> str | None:
        """Return the folder whose exclusion covers a project now, or did `then`, if one does."""
        for each in self._exclusions:
            held_then = then is not None and each.since <= then.timestamp() <= each.until
            if not (held_then or each.until == math.inf):
                continue
            is_within = project.root.is_relative_to(each.of.folder)
            if is_within or each.of.is_same_project(self._identify(project)):
                return each.of.folder
        return None

    def _identify(self, project: Project) -> Identity:
        if project not in self._identities:
            self._identities[project] = self._read_identity(project)
        return self._identities[project]

    def _read_identity(self, project: Project) -> Identity:
        """Git is asked for the first commit only once, as a long history takes seconds."""
        clone = project.clone()
        seen = (known.commit for known in self._links.values() if clone and known.clone == clone)
        commit = max(seen, default="") or project.first_commit()
        found = Identity(str(project.root), clone, project.origin(), commit)
        if project.root.exists():
            return found
        before = (known for known in self._links.values() if known.folder == found.folder)
        return next(before, found)

    def _link(self, scope: str, identity: Identity) -> None:
        if self._links.get((scope, identity.folder)) != identity:
            self._append({"scope": scope, **attrs.asdict(identity)})

    def _append(self, change: Json) -> None:
        make_data_folder()
        with self._file.open("ab") as file:
            file.write(b"\n" + json.dumps(change).encode())
        self._apply(change)

    def _apply(self, change: Json) -> None:
        identity = Identity(*(str(change[field.name]) for field in attrs.fields(Identity)))
        if "scope" in change:
            self._links[str(change["scope"]), identity.folder] = identity
        elif change["excluded"]:
            self._exclusions.append(_Exclusion(identity, since=change.get("at", 0)))
        else:
            for each in self._exclusions:
                if each.of == identity:
                    each.until = min(each.until, change.get("at", 0))


def _new_scope(project: Project, identity: Identity) -> str:
    """Name a scope after its repository, and after this clone so that a dump never collides."""
    if not (identity.commit or identity.origin or identity.clone):
        return project.scope_by_path
    copy = identity.clone or short_hash(os.path.normcase(identity.folder))
    return "-".join([project.name, identity.commit or _UNKNOWN, identity.origin or _UNKNOWN, copy])


def _named_in(scope: str) -> Identity | None:
    found = _REPOSITORY_SCOPE.fullmatch(scope)
    if found is None:
        return None
    commit, origin = ("" if part == _UNKNOWN else part for part in found.groups())
    return Identity(origin=origin, commit=commit)
