"""What every record passes on its way into a journal: its checks, and the removal of secrets.

`Journal.commit` applies both, so no writer has to, and none can go around them.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

import attrs

from lossless_memory.errors import InvalidInput, NotFound
from lossless_memory.journal.records.base import ID_PATTERN, Record
from lossless_memory.journal.records.conversation import Branch, Message
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.messages import formats, redaction, streams
from lossless_memory.messages.redaction.values import MARKER_START
from lossless_memory.text import sameness, validation

_RECORD_ID = re.compile(ID_PATTERN)
_DISTINCT_FIELDS = ("key", "path")
_CALLERS_IDS = ("conversation", "external_id")

_R = TypeVar("_R", bound=Record)


def check(records: Sequence[Record], is_stored: Callable[[str], bool]) -> None:
    """Refuse a commit with a malformed record, or with one that derives from what is not there."""
    in_commit = {record.id for record in records}
    for record in records:
        if not isinstance(record.at, datetime) or record.at.tzinfo is None:
            raise InvalidInput(f"The time of a {record.type} must be a datetime with a time zone.")
        if isinstance(record, Message):
            formats.detect(record.raw).check(record.raw, "The message")
        for source in record.sources:
            if source not in in_commit and not is_stored(source):
                raise NotFound(
                    f"The {record.type} derives from {validation.brief(source)}, which is not in "
                    "this scope or was forgotten. Nothing was written."
                )


def without_secrets(record: _R) -> _R:
    """Return a record with a marker in place of each secret, in whichever field it stands.

    A message also gets their number, as `redacted` in its metadata. A secret in a caller's id is
    refused: the caller finds things by that id, and a tombstone keeps it.
    """
    if isinstance(record, Tombstone | Branch):  # They only repeat ids that are stored already.
        return record
    redactor = _Redactor()
    redacted: _R = redactor.value(record)
    if not redactor.found:
        return record
    if isinstance(redacted, Message):
        return attrs.evolve(redacted, metadata={**redacted.metadata, "redacted": redactor.found})
    return redacted


def without_streamed_secrets(
    records: Sequence[_R], get: Callable[[str], Record | None]
) -> list[_R]:
    """Redact the secrets that show only when the chunks of a streamed reply are read together."""

    def stored(id: str) -> Message | None:
        record = get(id)
        return record if isinstance(record, Message) else None

    runs: list[list[Message]] = []
    for record in records:
        if isinstance(record, Message) and streams.is_chunk(record.raw):
            if not runs or runs[-1][-1].id != record.parent:
                runs.append([])
            runs[-1].append(record)
    changed: dict[str, Any] = {}
    for run in runs:
        before = streams.text_before(run[0].parent, stored, streams.LONGEST_SECRET)
        redacted = streams.without_secrets([chunk.raw for chunk in run], before)
        for chunk, raw in zip(run, redacted, strict=True):
            metadata = {k: v for k, v in chunk.metadata.items() if k != streams.WORD_START}
            metadata |= streams.word_start(before, raw)
            if raw is not chunk.raw:
                metadata["redacted"] = streams.text_of(raw).count(MARKER_START)
            changed[chunk.id] = attrs.evolve(chunk, raw=raw, metadata=metadata)
            before += streams.text_of(raw)
    return [changed.get(record.id, record) for record in records]


def distinct_without_secrets(name: str) -> str:
    """Redact a key or a path, and add a digest so that two of them do not become one."""
    redacted, found = redaction.redact(name)
    if not found:
        return name
    digest = sameness.digest(name, 4).hex()
    return f"{digest}#{redacted}"


class _Redactor:
    """Walks the fields of a record, and counts the secrets that it replaces."""

    def __init__(self) -> None:
        self.found = 0

    def value(self, value: Any) -> Any:
        if isinstance(value, str) and _RECORD_ID.fullmatch(value):
            return value
        if isinstance(value, str | Mapping):
            redacted, found = redaction.redact(value if isinstance(value, str) else dict(value))
            self.found += found
            return redacted
        if isinstance(value, tuple):
            return tuple(map(self.value, value))
        if attrs.has(type(value)):
            return self._fields(value)
        return value

    def _fields(self, instance: Any) -> Any:
        before = self.found
        fields = {
            field.name: self._field(field.name, getattr(instance, field.name))
            for field in attrs.fields(type(instance))
        }
        return attrs.evolve(instance, **fields) if self.found > before else instance

    def _field(self, name: str, value: Any) -> Any:
        redacted = self.value(value)
        if redacted == value:
            return value
        if name in _CALLERS_IDS:
            raise InvalidInput(
                f"The id {validation.brief(redacted)} holds a secret, and ids are stored as they "
                "are. Nothing was written. Use another id, such as a hash of this one."
            )
        return distinct_without_secrets(value) if name in _DISTINCT_FIELDS else redacted
