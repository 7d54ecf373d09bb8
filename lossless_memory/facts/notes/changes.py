"""The rules for changing notes, as plans that any layer can put into its own commit."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

import attrs

from lossless_memory.errors import Conflict, InvalidInput
from lossless_memory.facts.notes.state import NoteState, amended, identity
from lossless_memory.facts.notes.supersession import FOREVER, end_of, leads_to
from lossless_memory.facts.statements.own_words import statements_in
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.notes import Amendment, Note, Supersession
from lossless_memory.journal.records.synthesis import Source
from lossless_memory.journal.view import View
from lossless_memory.text import times, validation

_MAX_KEY_CHARS = 4096

_R = TypeVar("_R", bound=Record)


class NoteChanges:
    """Plans changes against a view, each seeing those before it. It writes nothing.

    Make one inside a commit's plan and return its `records`; for a dry run, only read them.
    A call that raises leaves `records` as they were.
    """

    def __init__(self, view: View, now: datetime) -> None:
        self.records: list[Record] = []
        self._view = view
        self._now = now
        self._state = view.project(NoteState).fork()
        self._types: dict[str, str] = {}

    def add(self, record: _R) -> _R:
        """Put a record in as it is, so that later calls can name it."""
        self.records.append(record)
        self._types[record.id] = record.type
        self._state.apply(self._view.head + len(self.records), record)
        return record

    def remember(
        self,
        text: str,
        *,
        kind: str = "fact",
        tags: str | Iterable[str] = (),
        sources: str | Iterable[str] = (),
        at: times.When | None = None,
        metadata: Mapping[str, Any] | None = None,
        expires_at: times.When | None = None,
        pinned: bool | None = None,
        key: str | None = None,
    ) -> Note:
        """Return a new note, or the current one that this repeats, amended if need be."""
        note = self._note(text, kind, tags, sources, at, metadata, expires_at, pinned, key)
        same = self._state.versions(identity(note.text, note.key), times.to_micros(note.at))
        if key is not None:
            return self._put_under_key(note, same)
        known = self._duplicate_of(note, same)
        return self._repeat(self._load(known), note, pinned) if known else self.add(note)

    def supersede(
        self, id: str, by: str | None = None, *, reason: str = "", at: times.When | None = None
    ) -> Supersession:
        """Retire a note or a source, in favour of another or of none."""
        reason, moment = validation.text(reason, "reason", blank=True), self._time(at)
        self._require_supersedable(id)
        if by is not None:
            self._require_supersedable(by)
            self._refuse_cycle(id, by, times.to_micros(moment))
        return self.add(Supersession(target=id, by=by, reason=reason, at=moment))

    def restore(self, id: str, *, at: times.When | None = None) -> Supersession:
        moment = self._time(at)
        self._require_supersedable(id)
        if self._state.expired(id, times.to_micros(moment)):
            raise Conflict(
                f"The note {id} has expired, and restore undoes only a supersession. "
                "Remember its text again."
            )
        return self.add(Supersession(target=id, restored=True, at=moment))

    def consolidate(
        self,
        source_ids: str | Iterable[str],
        text: str,
        *,
        kind: str = "lesson",
        reason: str = "",
        at: times.When | None = None,
        tags: str | Iterable[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Note:
        """Return a new note in place of its sources, with their pin and by default their tags."""
        validation.text(reason, "reason", blank=True)
        note = self._note(text, kind, tags or (), source_ids, at, metadata)
        if not note.sources:
            raise InvalidInput("source_ids is empty. Name the notes to merge, or use remember.")
        for id in note.sources:
            self._require_supersedable(id)
            self._refuse_superseded(id, times.to_micros(note.at))
        merged = [self._state.entries[id] for id in note.sources if id in self._state.entries]
        if tags is None:
            inherited = dict.fromkeys(tag for entry in merged for tag in entry.tags)
            note = attrs.evolve(note, tags=tuple(inherited))
        note = self.add(attrs.evolve(note, pinned=any(entry.pinned for entry in merged)))
        for id in note.sources:
            self.add(Supersession(target=id, by=note.id, reason=reason, at=note.at))
        return note

    def _note(
        self,
        text: str,
        kind: str,
        tags: str | Iterable[str],
        sources: str | Iterable[str],
        at: times.When | None,
        metadata: Mapping[str, Any] | None,
        expires_at: times.When | None = None,
        pinned: bool | None = None,
        key: str | None = None,
    ) -> Note:
        if not isinstance(metadata, Mapping | None):
            raise InvalidInput(f"metadata must be a mapping, not {validation.brief(metadata)}.")
        check_pinned(pinned)
        note = Note(
            text=validation.text(text, "The note's text"),
            kind=validation.name(kind, "kind"),
            tags=validation.strings(tags, "tags"),
            sources=validation.strings(sources, "sources"),
            at=self._time(at),
            metadata=validation.json_value(metadata or {}, "metadata"),
            expires_at=times.optional_utc(expires_at, "expires_at"),
            pinned=bool(pinned),
            key=None if key is None else validation.text(key, "key", most=_MAX_KEY_CHARS),
        )
        if note.expires_at and note.expires_at <= note.at:
            raise InvalidInput(
                f"The note would expire ({note.expires_at}) before it holds ({note.at}). "
                "Give a later expires_at, or an earlier at."
            )
        for id in note.sources:
            self._type(id)
        return self._view.as_stored(note)

    def _duplicate_of(self, note: Note, same: Sequence[str]) -> str | None:
        """Return the note with this text that is current, or else one with this very time."""
        moment = max(note.at, self._now)
        holds = not note.expires_at or moment < note.expires_at
        current = [id for id in same if self._state.is_current(id, times.to_micros(moment))]
        if holds and current:
            return current[0]
        # A replayed import must not revive what has been superseded since.
        dated = (id for id in same if self._state.entries[id].at == times.to_micros(note.at))
        return next(dated, None) if note.at != self._now else None

    def _repeat(self, known: Note, repeat: Note, pinned: bool | None) -> Note:
        change = Amendment(
            target=known.id,
            sources=tuple(dict.fromkeys((known.id, *repeat.sources))),
            tags=repeat.tags,
            metadata=repeat.metadata,
            expires_at=repeat.expires_at,
            pinned=pinned,
            at=self._now,
        )
        result = amended(known, [change])
        if _value(result) != _value(known):
            self.add(change)
        return result

    def _put_under_key(self, note: Note, versions: Sequence[str]) -> Note:
        """Insert a value into its key's history at its own time, which may be in the past."""
        state, moment = self._state, times.to_micros(note.at)
        held = [id for id in versions if state.is_current(id, moment)]
        if len(held) == 1 and _value(known := self._load(held[0])) == _value(note):
            return known
        later = [(state.entries[id], id) for id in versions if state.entries[id].at > moment]
        self.add(note)
        for id in held:
            self.add(Supersession(target=id, by=note.id, at=note.at))
        if later:
            entry, id = min(later)
            self.add(Supersession(target=note.id, by=id, at=times.from_micros(entry.at)))
        return note

    def _load(self, id: str) -> Note:
        entry, head = self._state.entries[id], self._view.head
        note, *changes = (
            self._view.record(seq) if seq <= head else self.records[seq - head - 1]
            for seq in (entry.seq, *entry.amendments)
        )
        return amended(note, changes)

    def _time(self, at: times.When | None) -> datetime:
        return times.optional_utc(at, "at") or self._now

    def _type(self, id: str) -> str:
        validation.text(id, "An id")
        return self._types.get(id) or self._view.types[self._view.seq(id)]

    def _require_supersedable(self, id: str) -> None:
        if (type := self._type(id)) in (Note.type, Source.type):
            return
        if id not in self._view or not statements_in(self._view.get(id)):
            raise InvalidInput(
                f"{id} is a {type}, and only notes, sources and the profile's statements replace "
                f"one another. Make a note of it first, with remember(text, sources={id!r})."
            )

    def _refuse_cycle(self, id: str, by: str, since: int) -> None:
        if id == by:
            raise InvalidInput(f"{id} cannot supersede itself. Name another record, or none.")
        timelines = self._state.timelines
        if leads_to(timelines, by, id, since, end_of(timelines.get(id, ()), since)):
            raise Conflict(
                f"That would make a cycle: {by} is itself superseded by {id}, directly or not, "
                f"at that time or later. Restore {by} first."
            )

    def _refuse_superseded(self, id: str, since: int) -> None:
        # Later events count too, or a racing consolidation would pass by an earlier clock.
        if event := self._state.superseded(id, since) or self._state.superseded(id, FOREVER):
            raise Conflict(
                f"{id} is already superseded{f' by {event.by}' if event.by else ''}. "
                "Consolidate current notes, or restore this one first."
            )


def check_pinned(pinned: object) -> None:
    if not isinstance(pinned, bool | None):
        raise InvalidInput(f"pinned must be True or False, not {validation.brief(pinned)}.")


def _value(note: Note) -> str:
    """Return all that a caller can set, such that 1, 1.0 and True differ, as they do in JSON."""
    said = (note.text, note.kind, sorted(note.tags), note.metadata, note.pinned, note.expires_at)
    return json.dumps(said, sort_keys=True, default=str)
