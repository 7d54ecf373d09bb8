"""The rules for changing notes, as plans that any layer can put into its own commit."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

import attrs

from lossless_memory.errors import Conflict, InvalidInput
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.facts.notes.state import (
    PROFILE_KINDS,
    NoteState,
    Span,
    amended,
    identity,
    timeline_of,
)
from lossless_memory.facts.notes.supersession import FOREVER, end_of, leads_to
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Amendment, Note, Repeat, Supersession
from lossless_memory.journal.records.synthesis import Source
from lossless_memory.journal.view import View
from lossless_memory.text import times, validation

_MAX_KEY_CHARS = 4096
_KEPT_BY_CORRECTION = ("kind", "tags", "sources", "metadata", "expires_at", "pinned", "key")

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
            return self._put_under_key(note, same, pinned)
        known = self._duplicate_of(note, same)
        return self._repeat(self._load(known), note, pinned) if known else self.add(note)

    def supersede(
        self,
        id: str | ProfileEntry,
        by: str | ProfileEntry | None = None,
        *,
        reason: str = "",
        at: times.When | None = None,
    ) -> Supersession:
        """Retire a note, a source or a statement, in favour of another or of none."""
        reason, moment = validation.text(reason, "reason", blank=True), self._time(at)
        target, span = self._target(id)
        successor = None
        if by is not None:
            successor, other_span = self._target(by)
            self._refuse_cycle((target, span), (successor, other_span), times.to_micros(moment))
        event = Supersession(target=target, span=span, by=successor, reason=reason, at=moment)
        return self.add(event)

    def restore(self, id: str | ProfileEntry, *, at: times.When | None = None) -> Supersession:
        """Undo a supersession, named by its own id or by what it retired."""
        moment = self._time(at)
        event = self._view.get(id) if isinstance(id, str) and id in self._view else None
        if isinstance(event, Supersession):
            target, span = event.target, event.span
        else:
            target, span = self._target(id)
        if self._state.expired(target, times.to_micros(moment)):
            raise Conflict(
                f"The note {target} has expired, and restore undoes only a supersession. "
                "Remember its text again."
            )
        if at is None:
            moment = self._when_retired(timeline_of(target, span))
        return self.add(Supersession(target=target, span=span, restored=True, at=moment))

    def _when_retired(self, timeline: str) -> datetime:
        """Return now, or else the time of a supersession that is still to come."""
        now = times.to_micros(self._now)
        coming = end_of(self._state.timelines.get(timeline, ()), now)
        if coming == FOREVER or self._state.superseded(timeline, now):
            return self._now
        return times.from_micros(coming)

    def correct(self, id: str | ProfileEntry, text: str, *, reason: str = "") -> Note:
        """Return a note with this text in place of a note or a statement, alike in all else."""
        target, span = self._target(id)
        text, moment = validation.text(text, "The note's text"), times.to_micros(self._now)
        if isinstance(id, ProfileEntry) and span:
            self._refuse_superseded(target, moment, span)
            if id.speaker and not text.startswith(id.speaker):
                text = f"{id.speaker}: {text}"
            note = Note(text=text, kind=id.kind, sources=(target,), at=self._now)
        elif target in self._state.entries:
            self._refuse_superseded(target, moment)
            old = self._load(target)
            kept = {name: getattr(old, name) for name in _KEPT_BY_CORRECTION}
            kept["sources"] = [source for source in old.sources if source in self._view]
            note = self._note(text, at=max(old.at, self._now), **kept)
        else:
            raise InvalidInput(f"{target} is not a note. Give a note's id, or a ProfileEntry.")
        reason = validation.text(reason, "reason", blank=True)
        self.add(note)
        self.add(Supersession(target=target, span=span, by=note.id, reason=reason, at=note.at))
        return note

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
        """Return a new note in place of its sources, with their pin, expiry and tags."""
        validation.text(reason, "reason", blank=True)
        ids = validation.strings(source_ids, "source_ids")
        if not ids:
            raise InvalidInput("source_ids is empty. Name the notes to merge, or use remember.")
        moment = self._time(at)
        for id in ids:
            self._require_supersedable(id)
            self._refuse_superseded(id, times.to_micros(moment))
        merged = [self._load(id) for id in ids if id in self._state.entries]
        if tags is None:
            tags = [tag for each in merged for tag in each.tags]
        ends = [each.expires_at for each in merged if each.expires_at]
        expires_at = max(ends) if len(ends) == len(ids) and max(ends) > moment else None
        pinned = any(each.pinned for each in merged)
        note = self.add(self._note(text, kind, tags, ids, moment, metadata, expires_at, pinned))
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
        """Return the note with this text that is current, or else one with this very time.

        One whose metadata has another value under a key is another note.
        """
        if note.metadata:
            agreeing = {id: _shared_entries(self._load(id), note) for id in same}
            ranked = sorted(same, key=lambda id: -(agreeing[id] or 0))
            same = [id for id in ranked if agreeing[id] is not None]
        moment = max(note.at, self._now)
        holds = not note.expires_at or moment < note.expires_at
        current = [id for id in same if self._state.is_current(id, times.to_micros(moment))]
        if holds and current:
            return current[0]
        # A replayed import must not revive what has been superseded since.
        dated = (id for id in same if self._state.entries[id].at == times.to_micros(note.at))
        return next(dated, None) if note.at != self._now else None

    def _repeat(self, known: Note, repeat: Note, pinned: bool | None) -> Note:
        joins_profile = repeat.kind in PROFILE_KINDS and known.kind not in PROFILE_KINDS
        change = Amendment(
            kind=repeat.kind if joins_profile else None,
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
        else:
            self.stored_again(known, repeat.at, repeat.sources)
        return result

    def stored_again(self, known: Record, at: datetime, sources: tuple[str, ...] = ()) -> None:
        """Record that a note or a source was given again unchanged, unless that is a replay."""
        origins = tuple(id for id in sources if id != known.id)
        if at > known.at or (at < known.at and origins != known.sources):
            self.add(Repeat(target=known.id, origins=origins, at=at))

    def _put_under_key(self, note: Note, versions: Sequence[str], pinned: bool | None) -> Note:
        """Insert a value into its key's history at its own time, which may be in the past."""
        state, moment = self._state, times.to_micros(note.at)
        held = [id for id in versions if state.is_current(id, moment)]
        if pinned is None:
            note = attrs.evolve(note, pinned=any(state.entries[id].pinned for id in held))
        known = self._load(held[0]) if len(held) == 1 else None
        if known and _value(known) == _value(note):
            self.stored_again(known, note.at, note.sources)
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

    def _target(self, named: str | ProfileEntry) -> tuple[str, Span | None]:
        """Return the id of what can be superseded, with its span if it is one statement."""
        if not isinstance(named, ProfileEntry):
            self._require_supersedable(named)
            return named, None
        if self._type(named.id) != Message.type:
            return self._target(named.id)
        text = self._view.get(named.id).text
        start = named.start if text.startswith(named.text, named.start) else text.find(named.text)
        if start < 0 or not named.text:
            raise InvalidInput(
                f"The message {named.id} does not say {validation.brief(named.text)}. "
                "Give an entry as profile() returned it."
            )
        return named.id, (start, start + len(named.text))

    def _require_supersedable(self, id: str) -> None:
        type = self._type(id)
        if type in (Note.type, Source.type):
            return
        if id not in self._view or not _may_state(self._view.get(id)):
            raise InvalidInput(
                f"{id} is a {type}, and only notes, sources and the profile's statements replace "
                f"one another. Make a note of it first, with remember(text, sources={id!r})."
            )

    def _refuse_cycle(
        self, old: tuple[str, Span | None], new: tuple[str, Span | None], since: int
    ) -> None:
        (id, span), (by, by_span) = old, new
        if old == new or (id == by and not (span and by_span)):
            raise InvalidInput(f"{id} cannot supersede itself. Name another record, or none.")
        timelines = self._state.timelines
        until = end_of(timelines.get(timeline_of(id, span), ()), since)
        if leads_to(timelines, timeline_of(by, by_span), id, since, until):
            raise Conflict(
                f"That would make a cycle: {by} is itself superseded by {id}, directly or not, "
                f"at that time or later. Restore {by} first."
            )

    def _refuse_superseded(self, id: str, since: int, span: Span | None = None) -> None:
        # Later events count too, or a racing consolidation would pass by an earlier clock.
        for moment in (since, FOREVER):
            event = self._state.statement_superseded(id, span or (0, 0), moment)
            if event:
                raise Conflict(
                    f"{id} is already superseded{f' by {event.by}' if event.by else ''}. "
                    "Name what is current, or restore this one first."
                )


def _may_state(record: Record) -> bool:
    from lossless_memory.facts.statements import reading  # It loads numpy.

    return isinstance(record, Message) and reading.read([record])[0].chance >= reading.POSSIBLE


def check_pinned(pinned: object) -> None:
    if not isinstance(pinned, bool | None):
        raise InvalidInput(f"pinned must be True or False, not {validation.brief(pinned)}.")


def _shared_entries(known: Note, repeat: Note) -> int | None:
    """Return how many entries two notes' metadata share, or None if they differ in one."""
    keys = known.metadata.keys() & repeat.metadata.keys()
    first, second = ({key: note.metadata[key] for key in keys} for note in (known, repeat))
    agree = json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)
    return len(keys) if agree else None


def _value(note: Note) -> str:
    """Return all that a caller can set, such that 1, 1.0 and True differ, as they do in JSON."""
    said = (note.text, note.kind, sorted(note.tags), note.metadata, note.pinned, note.expires_at)
    return json.dumps(said, sort_keys=True, default=str)
