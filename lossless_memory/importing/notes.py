"""Planning the import of another product's memories as notes."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta

from lossless_memory.facts.notes.changes import NoteChanges
from lossless_memory.importing.transcripts.base import IncomingNote
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.messages.redaction import redact


def plan_notes(view: View, incoming: Sequence[IncomingNote], now: datetime) -> list[Record]:
    """Return the records that add new memories. A changed one supersedes its earlier text."""
    changes = NoteChanges(view, now)
    versions = defaultdict[object, list[Note]](list)
    for note in view.all(Note):
        versions[note.metadata.get("imported_id")].append(note)
    for memory in incoming:
        known = versions[memory.id] if memory.id else []
        if any(redact(note.text)[0] == redact(memory.text)[0] for note in known):
            continue
        at = memory.at or now
        if memory.expires_at:  # A note must hold for a moment, even if it had expired by then.
            at = min(at, memory.expires_at - timedelta(seconds=1))
        metadata = {**memory.source, "imported_id": memory.id} if memory.id else memory.source
        note = changes.remember(
            memory.text, tags=memory.tags, at=at, expires_at=memory.expires_at, metadata=metadata
        )
        if known and note.id not in {each.id for each in known}:
            older, newer = sorted([max(known, key=_time), note], key=_time)
            changes.supersede(older.id, newer.id, reason="Changed in its source.", at=newer.at)
        known.append(note)
    return changes.records


def _time(note: Note) -> datetime:
    return note.at
