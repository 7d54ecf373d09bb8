"""What a reader of transcripts is, and what it yields."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Protocol, TypeAlias

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.messages import content
from lossless_memory.messages.content import Json
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import validation


@attrs.define(eq=False, kw_only=True)
class Structure:
    """What a file says about one conversation, beside its messages.

    A reader fills it in as it goes. Messages are named here by their ids in the file.
    """

    name: str = ""
    """Without one, the conversation is named after the file."""
    named_after_file: bool = False
    by_id: bool = False
    """Whether ids and `inactive` decide the active branch. If not, messages are matched by text."""
    parents: dict[str, str | None] = attrs.Factory(dict)
    """What each message followed. For one that is not listed, it is the one before it."""
    inactive: set[str] = attrs.Factory(set)
    exported_at: datetime | None = None
    """When an export's conversation last changed, so that an older export undoes nothing."""
    editable: bool = False
    """Whether other content under a known id is a new version, and not a conflict."""
    forkable: bool = False
    """Whether another file with the same ids is a fork, which shares those messages."""
    forked_from: str = ""
    """How the name ends of a conversation whose messages this one repeats, under other ids."""
    repeats: dict[str, str] = attrs.Factory(dict)
    """Pairs of ids for one message. The second is stored, unless the first was before."""
    detached: set[str] = attrs.Factory(set)
    """The messages that refer to events which were not among the entries."""


@attrs.frozen(kw_only=True)
class IncomingNote:
    """A memory from another product. `source` holds its id there, and its other fields."""

    text: str
    id: str | None
    at: datetime | None
    expires_at: datetime | None
    tags: tuple[str, ...]
    source: Json


Item: TypeAlias = tuple[Structure, Incoming] | IncomingNote


class Reader(Protocol):
    """A module that reads one format."""

    IS_LOG: bool
    """A log's first entry claims the rest of the file, whose last line may be half written."""

    def matches(self, fields: Json) -> bool:
        """Tell whether an entry is of this format, by its fields in lower case."""

    def read(self, entries: Iterator[Entry]) -> Iterator[Item]:
        """Yield each message with its conversation's structure, in the order of the file."""


def name_after_file(file: Path, messages: Iterable[Incoming]) -> str:
    """Name a conversation after its file and its opening: a system prompt and one more message.

    The opening stays the same when a file grows or moves, and tells one chat.json from another.
    """
    opening = hashlib.blake2b(digest_size=3)
    for message in messages:
        marks = content.signature(message.raw), message.external_id, str(message.at)
        opening.update(json.dumps(marks).encode())
    return f"{readable_name(file.stem)}-{opening.hexdigest()}"


def name_after_id(product: str, id: object, started: datetime | None = None) -> str:
    """Name a conversation by its day and id, which outlast a change of title. "" without an id."""
    if not isinstance(id, str):
        return ""
    return readable_name("-".join([product, *([str(started.date())] if started else []), id[-8:]]))


def readable_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text)[:80].strip("-.") or "chat"


def object_fields(entry: Entry) -> Json:
    """Return an entry's fields, or refuse one that is not an object."""
    if not isinstance(entry.value, dict):
        raise InvalidInput(
            f"{entry.where}, holds {validation.brief(entry.value)} where an object belongs. "
            "Correct or delete that line."
        )
    return entry.fields


def objects(value: object) -> list[Json]:
    """Return the objects in a list. Any other value has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
