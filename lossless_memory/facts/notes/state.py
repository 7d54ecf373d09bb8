"""Which notes and sources hold at any moment, computed from the journal."""

from bisect import bisect_left, insort
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, MutableMapping
from datetime import datetime
from typing import NamedTuple

import attrs

from lossless_memory.facts.notes.supersession import FOREVER, SupersessionEvent, in_force
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.journal.records.notes import Amendment, Note, Supersession
from lossless_memory.journal.view import View
from lossless_memory.text import sameness, times

PROFILE_KINDS = ("profile", "preference")

Span = tuple[int, int]


class NoteEntry(NamedTuple):
    """What listing and filtering need of a note. Entries sort by time, then journal order."""

    at: int
    seq: int
    kind: str
    tags: tuple[str, ...]
    key: str | None
    pinned: bool
    expires: int
    amendments: tuple[int, ...] = ()

    def amended(self, seq: int, change: Amendment) -> "NoteEntry":
        return self._replace(
            kind=change.kind or self.kind,
            tags=self.tags + change.tags,
            pinned=self.pinned if change.pinned is None else change.pinned,
            expires=times.to_micros(change.expires_at) if change.expires_at else self.expires,
            amendments=(*self.amendments, seq),
        )


def identity(text: str, key: str | None) -> str | bytes:
    """Return what two notes share if one repeats the other: the key, or else the text."""
    if key is not None:
        return key
    return sameness.digest(sameness.verbatim(text), 16)


def amended(note: Record, changes: Iterable[Record]) -> Note:
    """Return a note with its amendments applied."""
    assert isinstance(note, Note)
    for change in changes:
        assert isinstance(change, Amendment)
        note = attrs.evolve(
            note,
            kind=change.kind or note.kind,
            tags=tuple(dict.fromkeys(note.tags + change.tags)),
            metadata={**note.metadata, **change.metadata},
            expires_at=change.expires_at or note.expires_at,
            pinned=note.pinned if change.pinned is None else change.pinned,
        )
    return note


def event_of(record: Record) -> Supersession | None:
    """Return a supersession, or what its tombstone keeps of it."""
    if isinstance(record, Tombstone) and record.was == Supersession.type:
        kept = {**record.remains, "at": datetime.fromisoformat(record.remains["at"])}
        if "span" in kept:
            kept["span"] = tuple(kept["span"])
        return Supersession(id=record.target, recorded_at=record.recorded_at, **kept)
    return record if isinstance(record, Supersession) else None


def timeline_of(id: str, span: Span | None) -> str:
    """Return the key of the events of a record, or of one statement in it."""
    return f"{id} {span[0]}-{span[1]}" if span else id


def is_message(id: str) -> bool:
    return id.startswith(f"{Message.prefix}_")


class NoteState:
    """Every note and supersession of a scope, kept up to date as a projection."""

    types = (Note.type, Amendment.type, Supersession.type)

    def __init__(self) -> None:
        self.entries: MutableMapping[str, NoteEntry] = {}
        self.timelines: MutableMapping[str, tuple[SupersessionEvent, ...]] = {}
        self.notes_by_source: defaultdict[str, list[str]] = defaultdict(list)
        self.replaced: defaultdict[str, list[str]] = defaultdict(list)
        self.pinned: set[str] = set()
        self.statements: MutableMapping[str, frozenset[Span]] = {}
        """Each message of which single statements were superseded or restored, with their spans."""
        self.for_profile: list[tuple[int, int, str]] = []
        """The time, `seq` and id of each note that `is_in_profile` at some time, in order."""
        self._listed_for_profile: set[str] = set()
        self._kept_in_profile: set[str] = set()
        """The notes that stay in the profile, though the entry that they replaced is forgotten."""
        self._replaced_spans: defaultdict[str, set[tuple[str, Span | None]]] = defaultdict(set)
        # Each note's identity, and each identity's notes in the order in which they end for good.
        self._identities: MutableMapping[str, str | bytes] = {}
        self._by_end: dict[str | bytes, list[tuple[int, str]]] = {}
        self._parent: NoteState | None = None
        # Each time at which a record may come to hold or cease to, in order.
        self._transitions: list[tuple[int, str]] = []
        # `_retired` caches the answer for `_moment`. The records in `_dirty` have changed since.
        self._retired: frozenset[int] = frozenset()
        self._moment = 0
        self._dirty: set[str] = set()

    def fork(self) -> "NoteState":
        """Return a copy on which to try out records, leaving this one as it is."""
        fork = NoteState()
        fork.entries = ChainMap({}, self.entries)
        fork.timelines = ChainMap({}, self.timelines)
        fork.statements = ChainMap({}, self.statements)
        fork._identities = ChainMap({}, self._identities)
        fork._parent = self
        return fork

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Note):
            self._add_note(seq, record)
        elif isinstance(record, Amendment):
            self._set_entry(record.target, self.entries[record.target].amended(seq, record))
            if record.in_profile:
                self._kept_in_profile.add(record.target)
                self._list_for_profile(record.target)
        elif event := event_of(record):
            self._add_event(seq, event)

    def versions(self, same: str | bytes, since: int = -FOREVER) -> list[str]:
        """Return the notes of one `identity`, less those superseded for good before `since`.

        So the cost of a write under a key does not grow with the key's past versions.
        """
        ordered = self._by_end.get(same, [])
        ids = {id for _, id in ordered[bisect_left(ordered, (since,)) :]}
        ids.update(self._parent.versions(same, since) if self._parent else ())
        return sorted(ids, key=lambda id: self.entries[id].seq)

    def superseded(self, id: str, moment: int) -> SupersessionEvent | None:
        return in_force(self.timelines.get(id, ()), moment)

    def statement_superseded(self, id: str, span: Span, moment: int) -> SupersessionEvent | None:
        """Like `superseded` for a part of a message. The last event that covers it decides."""
        start, end = span
        spans = [(a, b) for a, b in self.statements.get(id, ()) if a < end and start < b]
        keys = [id, *(timeline_of(id, each) for each in spans)]
        events = sorted(event for key in keys for event in self.timelines.get(key, ()))
        return in_force(events, moment)

    def retired_spans(self, id: str, moment: int) -> list[Span]:
        """Return where a message has statements that were superseded by themselves."""
        spans = sorted(self.statements.get(id, ()))
        return [span for span in spans if self.statement_superseded(id, span, moment)]

    def expired(self, id: str, moment: int) -> bool:
        entry = self.entries.get(id)
        return entry is not None and entry.expires <= moment

    def is_retired(self, id: str, moment: int) -> bool:
        return bool(self.superseded(id, moment)) or self.expired(id, moment)

    def merged_into(self, id: str, moment: int) -> str:
        """Return the note that carries this one on after any consolidations, or else itself.

        A consolidation supersedes its sources as it is made, and says nothing against them.
        """
        while (event := self.superseded(id, moment)) and id in self.entries:
            by = event.by or ""
            if by not in self.notes_by_source.get(id, ()) or self.entries[by].at != event.at:
                break
            id = by
        return id

    def is_current(self, id: str, moment: int) -> bool:
        return self.entries[id].at <= moment and not self.is_retired(id, moment)

    def is_in_profile(self, id: str, moment: int) -> bool:
        """Tell whether a note is of a profile's kind, or stands in for one, or for a statement."""
        waiting, visited = {id}, set[str]()
        while waiting:
            each = waiting.pop()
            visited.add(each)
            if is_message(each) or each in self._kept_in_profile:
                return True
            if each in self.entries and self.entries[each].kind in PROFILE_KINDS:
                return True
            waiting |= set(self._stands_in_for(each, moment)) - visited
        return False

    def _stands_in_for(self, id: str, moment: int) -> Iterator[str]:
        for old, span in self._replaced_spans.get(id, ()):
            if span:
                event = self.statement_superseded(old, span, moment)
            else:
                event = self.superseded(old, moment)
            if event and event.by == id:
                yield old

    def retired(self, view: View, moment: int) -> frozenset[int]:
        """Return the `seq` of each retired record, looking only at what can have changed."""
        first, last = sorted(
            bisect_left(self._transitions, (at + 1,)) for at in (self._moment, moment)
        )
        dirty = self._dirty.union(id for _, id in self._transitions[first:last])
        # A superseded message only leaves the profile: what was said can still be found.
        known = ((view.seq(id), id) for id in dirty if id in view)
        seqs = ((seq, id) for seq, id in known if view.types[seq] != Message.type)
        flipped = {seq for seq, id in seqs if self.is_retired(id, moment) != (seq in self._retired)}
        if flipped:
            self._retired ^= flipped
        self._moment, self._dirty = moment, set()
        return self._retired

    def next_change(self, moment: int) -> int:
        """Return the first time after `moment` at which a record may come to hold, or cease to."""
        ahead = bisect_left(self._transitions, (moment + 1,))
        return self._transitions[ahead][0] if ahead < len(self._transitions) else FOREVER

    def _add_note(self, seq: int, note: Note) -> None:
        at = times.to_micros(note.at)
        expires = times.to_micros(note.expires_at) if note.expires_at else FOREVER
        self._set_entry(
            note.id, NoteEntry(at, seq, note.kind, note.tags, note.key, note.pinned, expires)
        )
        insort(self._transitions, (at, note.id))
        same = self._identities[note.id] = identity(note.text, note.key)
        insort(self._by_end.setdefault(same, []), (self._end(note.id), note.id))
        for source in note.sources:
            self.notes_by_source[source].append(note.id)

    def _set_entry(self, id: str, entry: NoteEntry) -> None:
        self.entries[id] = entry
        if entry.kind in PROFILE_KINDS:
            self._list_for_profile(id)
        (self.pinned.add if entry.pinned else self.pinned.discard)(id)
        if entry.expires != FOREVER:
            self._add_transition(entry.expires, id)

    def _add_event(self, seq: int, record: Supersession) -> None:
        id, at = timeline_of(record.target, record.span), times.to_micros(record.at)
        if record.span:
            known = self.statements.get(record.target, frozenset())
            self.statements[record.target] = known | {record.span}
        event = SupersessionEvent(at, seq, record.by, record.restored)
        before = self._end(id)
        self.timelines[id] = tuple(sorted((*self.timelines.get(id, ()), event)))
        if id in self._identities:
            ordered = self._by_end.setdefault(self._identities[id], [])
            old = bisect_left(ordered, (before, id))
            if ordered[old : old + 1] == [(before, id)]:  # In a fork, it may be the parent's.
                del ordered[old]
            insort(ordered, (self._end(id), id))
        self._add_transition(at, id)
        if record.by:
            self.replaced[record.by].append(record.target)
            self._replaced_spans[record.by].add((record.target, record.span))
            if id in self._listed_for_profile or is_message(id):
                self._list_for_profile(record.by)

    def _list_for_profile(self, first: str) -> None:
        """List a note `for_profile`, and whatever has replaced it."""
        waiting = [first]
        while waiting:
            id = waiting.pop()
            if id in self.entries and id not in self._listed_for_profile:
                self._listed_for_profile.add(id)
                insort(self.for_profile, (self.entries[id].at, self.entries[id].seq, id))
                waiting += [event.by for event in self.timelines.get(id, ()) if event.by]

    def _end(self, id: str) -> int:
        """Return when a note is superseded for good, and no earlier than its own time."""
        events = self.timelines.get(id)
        if not events or events[-1].restored or id not in self.entries:
            return FOREVER
        return max(events[-1].at, self.entries[id].at)

    def _add_transition(self, at: int, id: str) -> None:
        insort(self._transitions, (at, id))
        self._dirty.add(id)
