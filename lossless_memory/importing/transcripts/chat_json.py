"""Providers' messages: one by one, in a list, or as the `messages` of a request."""

from collections import defaultdict
from collections.abc import Iterator

from lossless_memory.importing.transcripts.base import Item, Structure
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.messages.content import Json
from lossless_memory.messages.normalize_keys import canonical, time_key
from lossless_memory.messages.validate import Incoming, admit
from lossless_memory.text import times

IS_LOG = False


def matches(fields: Json) -> bool:
    return "role" in fields or "messages" in fields


def read(entries: Iterator[Entry]) -> Iterator[Item]:
    # One for each list, and one for the lines.
    structures = defaultdict[object, Structure](Structure)
    for entry in entries:
        if "role" in entry.fields:
            yield structures[entry.group], message(entry, entry.where)
            continue
        # A request that is too large to hold comes without its messages, which follow it.
        structure = structures[entry.group] if entry.fields.get("messages") == [] else Structure()
        yield from system_prompt(entry, structure)
        items = entry.items("messages") if entry.fields else entry.members()
        for n, item in enumerate(items, 1):
            yield structure, message(item, f"{item.where}, message {n}")


def system_prompt(entry: Entry, structure: Structure) -> Iterator[Item]:
    """Yield the one that stands beside the messages, as Anthropic's API has it."""
    system = entry.fields.get("system")
    if system:
        yield structure, admit({"role": "system", "content": system}, entry.where)


def message(entry: Entry, where: str) -> Incoming:
    key = time_key(entry.value)
    at = None if key in (None, "at") else times.to_utc(entry.fields[key], f"{where}: {key}")
    return admit(canonical(entry.value), where, at=at)
