"""Records and results as JSON, for the tools, the command line and the HTTP server."""

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any

import attrs

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.notes import Note, Supersession
from lossless_memory.journal.records.synthesis import Source, Synthesis
from lossless_memory.messages.content import Json, well_formed
from lossless_memory.recall.results import Hit, Match

# Computed properties that are written beside a class's fields.
_PROPERTIES: dict[type, tuple[str, ...]] = {
    Record: ("id", "type", "text"),
    Message: ("role", "author", "speaker"),
    Hit: ("id", "at", "signals", "title", "headings"),
    Match: ("id", "text"),
}


def to_json(value: object, *, for_model: bool = False) -> Any:
    """Return any result in JSON's own types, whole.

    `for_model` cuts times to the second, and replaces the characters that UTF-8 cannot carry.
    """
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, str):
        return well_formed(value) if for_model else value
    if isinstance(value, datetime):
        written = value.isoformat(timespec="seconds" if for_model else "auto")
        return written.replace("+00:00", "Z")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    convert = partial(to_json, for_model=for_model)
    if attrs.has(type(value)):
        return {name: convert(getattr(value, name)) for name in _public_names(type(value))}
    if isinstance(value, Mapping):
        return {convert(str(key)): convert(item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [convert(item) for item in value]
    return str(value)


def _public_names(kind: type) -> list[str]:
    names = [name for base, some in _PROPERTIES.items() if issubclass(kind, base) for name in some]
    names += [field.name for field in attrs.fields(kind) if not field.name.startswith("_")]
    return [*names, "ok"] if hasattr(kind, "ok") else names


def record_fields(record: Record) -> Json:
    """Return a record in brief, without its text. A note's `type` is its kind."""
    common = {"id": record.id, "type": record.type, "at": record.at}
    return common | {key: value for key, value in _fields_by_type(record).items() if value}


def _fields_by_type(record: Record) -> Json:
    match record:
        case Message():
            name = record.raw.get("name") and record.speaker
            return {"role": record.role, "name": name, "conversation": record.conversation}
        case Summary():
            covers = {"since": record.since, "messages": record.messages}
            return {**covers, "conversation": record.conversation}
        case Note():
            validity = {"flags": record.flags, "expires_at": record.expires_at}
            return {"type": record.kind, "key": record.key, "tags": record.tags, **validity}
        case Supersession():
            change = {"superseded_by": record.by, "restored": record.restored}
            return {"memory_id": record.target, **change}
        case Source():
            return {"path": record.path}
        case Synthesis():
            return {"model": record.model, "flags": record.flags}
    return {}
