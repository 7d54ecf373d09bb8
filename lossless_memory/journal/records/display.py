"""How notes are shown to a model: with their keys, and cut short when space is tight."""

from collections.abc import Callable

import attrs

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.notes import Note

_SHORTEST = 60  # Characters.


def keyed(record: Record, passage: str | None = None) -> str:
    """Return a record's text, or a passage of it, after the record's key if it has one."""
    text = record.text if passage is None else passage
    return f"{record.key}: {text}" if isinstance(record, Note) and record.key else text


def with_warning(record: Record, passage: str | None = None) -> str:
    """Like `keyed`, for a place that shows no flags. It says if a note is stale."""
    is_stale = isinstance(record, Note) and record.stale
    return keyed(record, passage) + (" (its source no longer holds)" if is_stale else "")


def shortened(notes: list[Note], tokens: int, cost: Callable[[list[Note]], int]) -> list[Note]:
    """Cut the longest notes until all fit `tokens`, or none can be shorter. None is left out."""
    width = max((len(keyed(note)) for note in notes), default=0)
    shown = notes
    while width > _SHORTEST and cost(shown) > tokens:
        width = max(width * 2 // 3, _SHORTEST)
        shown = [_excerpt(note, width) for note in notes]
    return shown


def _excerpt(note: Note, width: int) -> Note:
    whole = keyed(note)
    text = f"{whole[:width]}… (the rest is in {note.id})"
    # An id takes many tokens, so a cut pays only if it saves much more than the id's length.
    return attrs.evolve(note, text=text, key=None) if len(whole) > len(text) + _SHORTEST else note
