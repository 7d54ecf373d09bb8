"""Showing a note with its key, without which a value such as "dark" says nothing."""

from lossless_memory.records.base import Record
from lossless_memory.records.notes import Note


def keyed(record: Record, passage: str | None = None) -> str:
    """Return a record's text, or a passage of it, after the record's key if it has one."""
    text = record.text if passage is None else passage
    return f"{record.key}: {text}" if isinstance(record, Note) and record.key else text
