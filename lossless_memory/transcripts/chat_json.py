"""Providers' messages: one by one, in a list, or as the `messages` of a request."""

from collections.abc import Iterator

from lossless_memory import times, validation
from lossless_memory.errors import InvalidInput
from lossless_memory.messages.content import Json
from lossless_memory.messages.validate import Incoming, admit
from lossless_memory.transcripts.base import Transcript
from lossless_memory.transcripts.json_values import Located
from lossless_memory.transcripts.normalize_keys import canonical, lower_keys, time_key


def matches(fields: Json) -> bool:
    return "role" in fields or ("messages" in fields and "mapping" not in fields)


def read(entry: Located) -> Iterator[Transcript]:
    fields = lower_keys(entry.value)
    if "role" in fields:
        yield Transcript([_message(entry.value, entry.where)], key="main")
    elif isinstance(entry.value, list):
        yield Transcript(_messages(entry))
    elif isinstance(fields["messages"], list):
        system = {"role": "system", "content": fields.get("system")}  # As Anthropic's API has it.
        first = [admit(system, entry.where)] if system["content"] else []
        yield Transcript(first + _messages(entry.field("messages")))
    else:
        found = validation.brief(fields["messages"])
        raise InvalidInput(f'{entry.where}: "messages" must be a list, not {found}.')


def _messages(array: Located) -> list[Incoming]:
    items = enumerate(array.members(), 1)
    return [_message(item.value, f"{item.where}, message {n}") for n, item in items]


def _message(value: object, where: str) -> Incoming:
    key = time_key(value)
    at = None if key in (None, "at") else times.to_utc(lower_keys(value)[key], f"{where}: {key}")
    return admit(canonical(value), where, at=at)
