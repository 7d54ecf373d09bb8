"""Storing what a host's logs hold, each turn under the project in which it was said."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lossless_memory import Conflict, Imports, InvalidInput, Memory
from lossless_memory.adapter import conversation_of_log
from lossless_memory.interfaces.coding_agents.hosts import Host
from lossless_memory.interfaces.coding_agents.project import Project, project_of, read_line
from lossless_memory.interfaces.coding_agents.projects import Projects


def store_new(memory: Memory, projects: Projects, log: Path, cwd: str) -> Imports:
    """Store what a log has gained. A turn whose folder is gone counts as said in `cwd`."""
    folder = _folder_beside(log) or cwd
    start, conversation = project_of(folder), conversation_of_log(log)

    def scope_of(metadata: Mapping[str, Any]) -> str | None:
        project = projects.said_in(metadata) or start
        return projects.scope_to_store(project, start, conversation, metadata["at"])

    place = {"folder": folder, "branch": start.branch}
    known = {key: value for key, value in place.items() if value}
    return memory.import_log(log, scope_of=scope_of, metadata=known)


def past_logs(host: Host) -> list[Path]:
    """Return the host's logs, oldest first."""
    found = (file for pattern in host.logs for file in host.folder.glob(pattern))
    return sorted(filter(Path.is_file, found), key=lambda file: (file.stat().st_mtime, file))


class PastLogs:
    """Imports logs from before the hooks, and keeps count of where they went.

    `scopes` are those written to, `gone` the folders that belong to no project that is there, and
    `excluded` the projects that were left out.
    """

    def __init__(self, memory: Memory, projects: Projects) -> None:
        self._memory, self._projects = memory, projects
        self.scopes: set[str] = set()
        self.gone: set[str] = set()
        self.excluded: set[str] = set()

    def store(self, logs: Sequence[Path], progress: Callable[[int, int], None]) -> Imports:
        """Store each log in turn. A bad one is listed in the result, and the rest go in."""
        done = Imports()
        for count, log in enumerate(logs, 1):
            try:
                imported = self._store_one(log)
            except (InvalidInput, Conflict) as error:
                done.errors[str(log)] = str(error)
            else:
                done += imported
                done.skipped += imported.skipped
            progress(count, len(logs))
        return done

    def _store_one(self, log: Path) -> Imports:
        conversation, folder = conversation_of_log(log), _folder_beside(log)
        turns: list[Project] = []

        def scope_of(metadata: Mapping[str, Any]) -> str | None:
            turns.append(self._project_of(metadata))
            project = turns[-1]
            scope = self._projects.scope_to_store(project, turns[0], conversation, metadata["at"])
            if scope is None:
                self.excluded.add(str(project.root))
                return None
            if not project.or_start(turns[0]).root.exists():
                self.gone.add(str(project.root))
            self.scopes.add(scope)
            return scope

        place = {"folder": folder} if folder else {}
        return self._memory.import_log(log, scope_of=scope_of, metadata=place)

    def _project_of(self, metadata: Mapping[str, Any]) -> Project:
        if "folder" not in metadata:
            raise InvalidInput(
                "It does not say which project it is of. Run `lossless-memory import --project "
                "FOLDER` on it."
            )
        return self._projects.said_in(metadata) or project_of(metadata["folder"])


def _folder_beside(log: Path) -> str:
    """Gemini CLI names the project in a file of the logs' folder, and not in the logs."""
    markers = (read_line(folder / ".project_root") for folder in log.parents[:3])
    return next(filter(None, markers), "")
