"""The one answer to "does this hold?", for any record at any moment."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from lossless_memory.facts.abandoned import abandoned
from lossless_memory.facts.notes import state
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View

Status = Literal["current", "future", "superseded", "expired", "abandoned"]


class Facts(state.NotesAsOf):
    """Which of a scope's records hold at one moment. Use it only while the view is held."""

    def __init__(self, view: View, moment: datetime) -> None:
        super().__init__(view, moment)
        self._when = moment

    def status(self, id: str) -> Status:
        """Say whether a record holds, or why not. A message that was edited away is "abandoned"."""
        if self._state.superseded(id, self._moment):
            return "superseded"
        if self._state.expired(id, self._moment):
            return "expired"
        seq = self._view.seq(id)
        if seq in self.abandoned:
            return "abandoned"
        return "future" if self._view.at[seq] > self._moment else "current"

    def is_retired(self, id: str) -> bool:
        """Tell whether a record is superseded or expired."""
        return self._state.is_retired(id, self._moment)

    def successor(self, id: str) -> str | None:
        """Follow a record's replacements to the one that is not superseded itself, if any."""
        return self._successor(id)

    @property
    def abandoned(self) -> frozenset[int]:
        """The `seq` of each message off an active branch: the same object until it changes."""
        return abandoned(self._view)

    def current_notes(self) -> list[Note]:
        """Return the notes that hold, oldest first."""
        return state.current_notes(self._view, self._when)

    def profile_notes(self) -> Iterator[Note]:
        """Yield the profile and preference notes that hold, the newest first."""
        for *_, id in reversed(self._state.for_profile):
            if self._state.is_current(id, self._moment):
                yield from self.notes([self._state.entries[id]])

    def pinned_notes(self) -> list[Note]:
        """Return the pinned notes that hold, oldest first."""
        return state.pinned(self._view, self._when)
