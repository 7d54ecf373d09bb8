"""Records as JSON, in the one vocabulary that the tools and the HTTP server share."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.notes import Note, Supersession
from lossless_memory.journal.records.synthesis import Source, Synthesis
from lossless_memory.messages.content import Json, well_formed


def record_fields(record: Record) -> Json:
    """Return a record's fields other than its text. A note's `type` is its kind."""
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
            return {"type": record.kind, "tags": record.tags, **validity}
        case Supersession():
            change = {"superseded_by": record.by, "restored": record.restored}
            return {"memory_id": record.target, **change}
        case Source():
            return {"path": record.path}
        case Synthesis():
            return {"model": record.model, "flags": record.flags}
    return {}


def failures(errors: Mapping[str, str]) -> Json:
    """Return what failed in a call that still has an answer."""
    return {"errors": errors} if errors else {}


def to_json(value: object) -> Any:
    """Return a value in JSON's own types, fit for UTF-8 and for a model to read."""
    if isinstance(value, str):
        return well_formed(value)
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds").replace("+00:00", "Z")
    if attrs.has(type(value)):
        value = attrs.asdict(value, recurse=False)  # type: ignore[arg-type]
    if isinstance(value, Mapping):
        return {to_json(key): to_json(item) for key, item in value.items()}
    return list(map(to_json, value)) if isinstance(value, list | tuple) else value
