"""The logs that a hook has yet to store, and the faults that hooks met.

These are small files beside the default store, since the fault may be that no store opens.
"""

import json
import secrets
from contextlib import suppress
from pathlib import Path

import attrs

from lossless_memory.adapter import logs
from lossless_memory.interfaces.coding_agents import project


@attrs.frozen(kw_only=True)
class Pending:
    """A `log` that may hold more than the store does. Without one, just a host's last `fault`."""

    host: str
    log: str = ""
    cwd: str = ""
    named_scope: str | None = None
    stored: int = 0
    """How many bytes the log had when it was last stored."""
    fault: str = ""
    passing: bool = False
    """Whether the fault lay with the store, so that the very next hook may succeed."""

    def size(self) -> int:
        """Return the log's bytes. A host writes no log before the first message."""
        log = Path(self.log)
        return log.stat().st_size if log.exists() else 0


class PendingFiles:
    """What is pending for one store. A failure to keep it never stops a hook."""

    def __init__(self, url: str) -> None:
        store = project.absolute_url(url).removeprefix("duckdb://")
        self._folder = project.data_folder() / "pending" / logs.digest(store)

    def all(self) -> list[Pending]:
        found = []
        for file in sorted(self._folder.glob("*.json")):
            with suppress(OSError, ValueError, TypeError):  # Another hook is at it.
                fields = json.loads(file.read_bytes())
                fields.setdefault("named_scope", fields.pop("scope", None))  # From version 0.2.
                found.append(Pending(**fields))
        return found

    def put(self, pending: Pending) -> None:
        with suppress(OSError):
            project.make_data_folder()
            self._folder.mkdir(parents=True, exist_ok=True)
            file = self._file(pending)
            temporary = file.with_suffix(f".{secrets.token_hex(4)}")
            temporary.write_text(json.dumps(attrs.asdict(pending)), encoding="ascii")
            temporary.replace(file)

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
        return self._folder / f"{logs.digest(pending.host, pending.log)}.json"
