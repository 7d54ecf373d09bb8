"""The one answer to "does this hold?", for any record at any moment."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar, cast

import attrs

from lossless_memory.facts.abandoned import abandoned
from lossless_memory.facts.notes.state import NoteEntry, NoteState, Span, amended, timeline_of
from lossless_memory.facts.notes.supersession import leads_to
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note, Supersession
from lossless_memory.journal.view import View
from lossless_memory.text import times

Status = Literal["current", "future", "superseded", "expired", "abandoned"]

_IN_THE_END = datetime.max.replace(tzinfo=UTC)

_R = TypeVar("_R", bound=Record)


class Facts:
    """Which records hold at one moment: by default, once every dated event has come.

    Use it only while the view is held.
    """

    def __init__(self, view: View, moment: datetime = _IN_THE_END) -> None:
        self._view = view
        self._state = view.project(NoteState)
        self._moment = times.to_micros(moment)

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

    def is_pinned(self, id: str) -> bool:
        """Tell whether a record is a pinned note, whether or not it holds."""
        return id in self._state.pinned

    def next_change(self) -> int:
        """Return when, in microseconds, a record may next come to hold or cease to."""
        return self._state.next_change(self._moment)

    def replaced_by(self, id: str) -> list[str]:
        """Return the records that stand superseded by this one."""
        once = dict.fromkeys(self._state.replaced.get(id, ()))
        return [other for other in once if self.replacement(other) == id]

    def replacement(self, id: str) -> str | None:
        """Return the record that directly took a superseded one's place, if any did."""
        event = self._state.superseded(id, self._moment)
        return event.by if event else None

    def versions(self, id: str) -> list[str]:
        """Return the records that one has ever replaced, or been replaced by."""
        later = [event.by for event in self._state.timelines.get(id, ()) if event.by]
        return [*self._state.replaced.get(id, ()), *later]

    def successor(self, id: str) -> str | None:
        """Follow a record's replacements to the one that is not superseded itself, if any."""
        seen: set[str] = set()
        while event := self._state.superseded(id, self._moment):
            if event.by is None or event.by in seen:
                return None
            id = event.by
            seen.add(id)
        return id

    @property
    def abandoned(self) -> frozenset[int]:
        """The `seq` of each message off an active branch: the same object until it changes."""
        return abandoned(self._view)

    def current_notes(self) -> list[Note]:
        """Return the notes that hold, oldest first."""
        return self._current(self._state.entries)

    def profile_notes(self) -> Iterator[Note]:
        """Yield the profile and preference notes that hold, the newest first."""
        state, moment = self._state, self._moment
        for *_, id in reversed(state.for_profile):
            if state.is_current(id, moment) and state.is_in_profile(id, moment):
                yield from self.notes([state.entries[id]])

    def pinned_notes(self) -> list[Note]:
        """Return the pinned notes that hold, oldest first."""
        return self._current(self._state.pinned)

    @property
    def retired(self) -> frozenset[int]:
        """The `seq` of each superseded or expired record: the same object until it changes."""
        return self._state.retired(self._view, self._moment)

    def flags(self, record: Record) -> tuple[str, ...]:
        """Return what a reader of this record should be warned of."""
        state, moment = self._state, self._moment
        if isinstance(record, Message):
            parts = self._superseded_parts(record.id) if state.timelines else []
            is_affected = any(
                span or state.superseded(state.merged_into(id, moment), moment)
                for id, span in parts
            )
            return ("note_superseded",) if is_affected else ()
        holds = {
            "superseded": bool(state.superseded(record.id, moment)),
            "expired": state.expired(record.id, moment),
            "stale": any(self._outdates(source, record.id) for source in record.sources),
        }
        return tuple(flag for flag, raised in holds.items() if raised)

    def replacements(self, ids: Iterable[str]) -> Iterator[tuple[str, str, list[str]]]:
        """Yield a message, its superseded note, and what holds in its place with its sources."""
        if not self._state.timelines:
            return
        for id in ids:
            for old, span in self._superseded_parts(id):
                new = self.successor(timeline_of(old, span))
                current = [new, *self._view.get(new).sources] if new and new in self._view else []
                if id not in current:
                    yield id, old, current

    def _superseded_parts(self, id: str) -> list[tuple[str, Span | None]]:
        """Return which are superseded of a message, its statements and the notes made of it."""
        state, moment = self._state, self._moment
        ids = (id, *state.notes_by_source.get(id, ()))
        whole = [(each, None) for each in ids if state.superseded(each, moment)]
        return [*whole, *((id, span) for span in state.retired_spans(id, moment))]

    def present(self, record: _R) -> _R:
        """Return a record as users see it: amended, and with its `flags` if it has that field."""
        if isinstance(record, Message):
            return record
        shown: Any = record
        entry = self._state.entries.get(record.id)
        if entry and entry.amendments:
            shown = amended(record, self._view.records(entry.amendments))
        if isinstance(record, Note) and self._view.erased:  # A repeat may outlive a source.
            sources = tuple(id for id in record.sources if id in self._view)
            shown = shown if sources == record.sources else attrs.evolve(shown, sources=sources)
        flags = self.flags(record) if "flags" in attrs.fields_dict(type(record)) else ()
        if flags:
            shown = attrs.evolve(shown, flags=flags)
        if isinstance(record, Supersession) and record.span and record.target in self._view:
            said = self._view.get(record.target).text[slice(*record.span)]
            shown = attrs.evolve(record, statement=said)
        return cast(_R, shown)

    def notes(self, entries: Iterable[NoteEntry]) -> list[Note]:
        records = self._view.records(entry.seq for entry in entries)
        return [self.present(record) for record in records if isinstance(record, Note)]

    def _current(self, ids: Iterable[str]) -> list[Note]:
        current = (id for id in ids if self._state.is_current(id, self._moment))
        return self.notes(sorted(self._state.entries[id] for id in current))

    def _outdates(self, source: str, id: str) -> bool:
        # A note is not stale for having itself replaced its source, as a consolidation does.
        state, moment = self._state, self._moment
        return bool(state.superseded(source, moment)) and not leads_to(
            state.timelines, source, id, moment, moment + 1
        )
