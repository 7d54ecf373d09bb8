"""Planning the import of another product's memories as notes."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from operator import attrgetter

from lossless_memory.facts.notes.changes import NoteChanges
from lossless_memory.importing.transcripts.base import IncomingNote
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.journal.records.notes import IMPORTED_ID, Note
from lossless_memory.journal.view import View
from lossless_memory.messages import content
from lossless_memory.messages.redaction import redact
from lossless_memory.text import times

_BY_TIME = attrgetter("at")


def plan_notes(view: View, incoming: Sequence[IncomingNote], now: datetime) -> list[Record]:
    """Return the records that add new memories, each as a note of its own.

    A changed one supersedes its earlier text, and a forgotten one is passed over.
    """
    changes, forgotten = NoteChanges(view, now), _Forgotten(view)
    versions = defaultdict[object, list[Note]](list)
    for note in view.all(Note):
        versions[_identity(note)].append(note)
    for memory in incoming:
        note = _as_note(memory, now)
        known = versions[_identity(note)]
        if _is_known(memory, known) or forgotten.includes(note):
            continue
        changes.add(note)
        if known:
            older, newer = sorted([max(known, key=_BY_TIME), note], key=_BY_TIME)
            changes.supersede(older.id, newer.id, reason="Changed in its source.", at=newer.at)
        known.append(note)
    return changes.records


def _is_known(memory: IncomingNote, versions: list[Note]) -> bool:
    """Tell whether a memory repeats the version of its time. It may go back to an older text."""
    if not memory.at:
        return any(_same(memory.text, each.text) for each in versions)
    in_order = sorted(versions, key=_BY_TIME)
    after = bisect_right(in_order, memory.at, key=_BY_TIME)
    same_time = [each for each in versions if each.at == memory.at]
    neighbours = in_order[max(after - 1, 0) : after + 1]
    return any(_same(memory.text, each.text) for each in same_time + neighbours)


def _same(text: str, stored: str) -> bool:
    """An earlier import may have replaced the secrets, or this one."""
    return stored in (text, _redacted(text)) or text == _redacted(stored)


def _as_note(memory: IncomingNote, now: datetime) -> Note:
    at = memory.at or now
    if memory.expires_at:  # A note must hold for a moment, even if it had expired by then.
        at = min(at, memory.expires_at - timedelta(seconds=1))
    return Note(
        text=memory.text,
        tags=tuple(dict.fromkeys(memory.tags)),
        at=at,
        expires_at=memory.expires_at,
        metadata={**memory.source, IMPORTED_ID: memory.id},
    )


def _identity(note: Note) -> object:
    """Return what the versions of one memory share: its id, or without one its words and tags."""
    id = note.metadata.get(IMPORTED_ID)
    return id if isinstance(id, str) else (_redacted(note.text), frozenset(note.tags))


class _Forgotten:
    """Knows the forgotten memories by their tombstones."""

    def __init__(self, view: View) -> None:
        self._by_id = defaultdict[str | None, list[Tombstone]](list)
        self._times: set[int] = set()
        """Those of the notes without a fingerprint, as earlier releases kept none."""
        for tombstone in view.all(Tombstone):
            if tombstone.was != Note.type:
                continue
            if "fingerprint" in tombstone.remains:
                self._by_id[tombstone.remains[IMPORTED_ID]].append(tombstone)
            else:
                self._times.add(view.at[view.find(tombstone.target) or 0])

    def includes(self, note: Note) -> bool:
        if times.to_micros(note.at) in self._times:
            return True
        tombstones = self._by_id.get(note.metadata[IMPORTED_ID], [])
        texts = {note.text, _redacted(note.text)} if tombstones else set()
        return any(
            content.fingerprint(text, salt=each.target) == each.remains["fingerprint"]
            for each in tombstones
            for text in texts
        )


def _redacted(text: str) -> str:
    return str(redact(text)[0])
