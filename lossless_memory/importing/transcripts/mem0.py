"""The memories that mem0's `get_all` returns, which become notes."""

from collections.abc import Iterator

from lossless_memory.importing.transcripts.base import IncomingNote, Item, object_fields, objects
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.messages.content import Json
from lossless_memory.messages.normalize_keys import lower_keys
from lossless_memory.text import times, validation

IS_LOG = False

_LISTS = ("results", "memories")


def matches(fields: Json) -> bool:
    listed = [lower_keys(item) for key in _LISTS for item in objects(fields.get(key))]
    return "content" not in fields and any("memory" in each for each in listed or [fields])


def read(entries: Iterator[Entry]) -> Iterator[Item]:
    for entry in entries:
        key = next((key for key in _LISTS if objects(entry.fields.get(key))), None)
        for item in entry.items(key) if key else [entry]:
            is_blank = "memory" in item.fields and item.fields["memory"] in (None, "")
            if not is_blank:
                yield _note(item)


def _note(item: Entry) -> IncomingNote:
    memory = object_fields(item)
    created, updated, expires = (
        times.optional_utc(memory.get(key) or None, f"{item.where}: {key}")
        for key in ("created_at", "updated_at", "expiration_date")
    )
    categories = validation.strings(memory.get("categories") or (), f"{item.where}: categories")
    users = [f"user:{memory['user_id']}"] if memory.get("user_id") else []
    rest = {k.lower(): v for k, v in item.value.items() if k.lower() != "memory" and v is not None}
    own = memory.get("metadata")
    if isinstance(own, dict):  # `where` looks at the top level alone.
        rest = own | rest
    return IncomingNote(
        text=validation.text(memory.get("memory"), f"{item.where}: the memory"),
        id=str(memory["id"]) if memory.get("id") else None,
        at=updated or created,
        expires_at=expires,
        tags=(*categories, *users),
        source=validation.json_value(rest, item.where),
    )
