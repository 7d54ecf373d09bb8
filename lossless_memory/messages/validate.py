"""Check and copy a message before it is stored."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from itertools import islice

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import Json
from lossless_memory.text import times, validation


@attrs.frozen
class Incoming:
    """A message that is not stored yet, with the id, time and metadata to store it under.

    Calls that take a message take one of these too, and ignore an `id` inside its `raw`.
    `where` names it in errors.
    """

    raw: Json
    external_id: str | None = None
    at: datetime | None = None
    where: str = attrs.field(default="", eq=False)
    metadata: Json = attrs.field(factory=dict)

    @property
    def role(self) -> str:
        return formats.role(self.raw)


def admit(message: object, where: str, *, id: object = None, at: object = None) -> Incoming:
    """Check and copy a provider's message. `id` and `at` take the place of its own.

    `where` names the message in errors.
    """
    if isinstance(message, Incoming):
        checked = admit(message.raw, where, id=message.external_id or "", at=message.at)
        metadata = checked_metadata(message.metadata, f"{where}: metadata")
        return attrs.evolve(checked, metadata=metadata)
    if isinstance(message, Mapping) and isinstance(message.get("at"), date):
        message = {**message, "at": message["at"].isoformat()}
    raw = validation.json_value(formats.dump(message, where), where)
    if not isinstance(raw, dict):
        raise InvalidInput(
            f'{where} must be a dict such as {{"role": "user", "content": "Hello"}}, '
            f"not {validation.brief(message)}."
        )
    format = formats.detect(raw)
    format.check(raw, where)
    id, at = format.external_id(raw) if id is None else id, raw.get("at") if at is None else at
    if isinstance(id, bool) or not isinstance(id, str | int | None):
        raise InvalidInput(f"{where}: 'id' must be a string, not {validation.brief(id)}.")
    external_id = None if id in (None, "") else str(id)
    return Incoming(raw, external_id, times.optional_utc(at, f"{where}: 'at'"), where)


def admit_all(messages: object, what: str, *, start: int = 0) -> list[Incoming]:
    """Check and copy a list of messages. An error names the index of the bad one, from `start`."""
    batch = enumerate(listed(messages, what), start)
    return [admit(message, f"{what}[{index}]") for index, message in batch]


def checked_metadata(metadata: object, what: str = "metadata") -> Json:
    """Return a copy of a message's metadata, which is empty if none is given."""
    if not isinstance(metadata, Mapping | None):
        raise InvalidInput(f"{what} must be a mapping, not {validation.brief(metadata)}.")
    copied: Json = validation.json_value(metadata, what) if metadata else {}
    return copied


def listed(messages: object, what: str) -> list[object]:
    """Return any iterable of messages as a list, without looking at the messages."""
    single = isinstance(messages, str | bytes | Mapping) or hasattr(messages, "model_dump")
    if single or not isinstance(messages, Iterable):
        raise InvalidInput(f"{what} must be a list of messages, not {validation.brief(messages)}.")
    batch = list(islice(messages, validation.MAX_BATCH + 1))
    if len(batch) > validation.MAX_BATCH:
        raise InvalidInput(f"{what} has over {validation.MAX_BATCH:,} messages. Split it up.")
    return batch
