"""The logs that a hook has yet to store, and the faults that hooks met.

These are small files beside the default store, since the fault may be that no store opens.
"""

import json
from contextlib import suppress
from pathlib import Path

import attrs

from lossless_memory.importing.transcripts.logs import digest
from lossless_memory.interfaces.coding_agents import project


@attrs.frozen(kw_only=True)
class Pending:
    """A `log` that may hold more than the store does. Without one, just a host's last `fault`."""

    host: str
    log: str = ""
    cwd: str = ""
    scope: str = ""
    fault: str = ""
    passing: bool = False
    """Whether the fault lay with the store, so that the very next hook may succeed."""


class PendingFiles:
    """What is pending for one store. A failure to keep it never stops a hook."""

    def __init__(self, url: str) -> None:
        store = project.absolute_url(url).removeprefix("duckdb://")
        self._folder = project.data_folder() / "pending" / digest(store)

    def all(self) -> list[Pending]:
        found = []
        for file in sorted(self._folder.glob("*.json")):
            with suppress(OSError, ValueError, TypeError):  # Another hook is at it.
                found.append(Pending(**json.loads(file.read_bytes())))
        return found

    def put(self, pending: Pending) -> None:
        with suppress(OSError):
            project.make_data_folder()
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file(pending).write_text(json.dumps(attrs.asdict(pending)), encoding="ascii")

    def remove(self, pending: Pending) -> None:
        with suppress(OSError):
            self._file(pending).unlink()

    def problems(self) -> list[str]:
        """Return the faults that no later hook has made good, for `doctor`."""
        return [
            f"A hook of {each.host} failed: {each.fault} Once the cause is gone, the next hook "
            + (f"stores the rest of {each.log}." if each.log else "clears this.")
            for each in self.all()
            if each.fault
        ]

    def _file(self, pending: Pending) -> Path:
        return self._folder / f"{digest(pending.host, pending.log)}.json"
