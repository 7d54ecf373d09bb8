"""Finding what a command names, in the one or several scopes that it works on."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from lossless_memory import Conversation, InvalidInput, Memory, NotFound, Record
from lossless_memory.adapter import validation
from lossless_memory.interfaces.cli import terminal

_R = TypeVar("_R", bound=Record)


def holder_of(memories: Sequence[Memory], id: str) -> Memory:
    """Return the memory that has a record, or else the first, which will refuse the id."""
    for memory in memories[1:]:  # The first reads the others, so it seems to have all.
        with suppress(NotFound):
            memory.get(id)
            return memory
    return memories[0]


def pick_conversation(
    memories: Sequence[Memory], wanted: str | None, *, exact: bool = False
) -> Conversation:
    """Return the conversation with this id, the only one that starts so, or the only one of all."""
    holders: dict[str, Memory] = {}
    for memory in memories:
        for id in memory.conversations():
            holders.setdefault(id, memory)
    found = [id for id in holders if id == wanted]
    if not (found or exact):
        found = [id for id in holders if id.startswith(wanted or "")]
    if len(found) == 1:
        return holders[found[0]].conversation(found[0])
    if not holders:
        raise NotFound("This scope has no conversations. Check --scope, or import a file.")
    choices = f"Name one of {terminal.some(found or [*holders])}; `conversations` lists them all."
    if found:
        raise InvalidInput(f"There are {len(found):,} conversations to choose from. {choices}")
    raise NotFound(f"No conversation is called {validation.brief(wanted)}. {choices}")


def given(memories: Sequence[Memory], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that were given, with a conversation's id in full."""
    found = {name: value for name, value in options.items() if value not in (None, ())}
    if "conversation" in found:
        found["conversation"] = pick_conversation(memories, found["conversation"]).id
    return found


def page_of(
    memories: Sequence[Memory],
    listing: Callable[..., Sequence[_R]],
    *,
    limit: int | None,
    offset: int,
    reverse: bool = False,
    **filters: Any,
) -> list[_R]:
    """Return a page of what a method of `Memory` lists by time, from all the memories."""
    stop = None if limit is None else offset + limit
    lists = [listing(memory, limit=stop, **filters) for memory in memories]
    merged = heapq.merge(*lists, key=lambda record: record.at, reverse=reverse)
    return list(merged)[offset:stop]
