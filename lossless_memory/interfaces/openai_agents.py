"""A session for the OpenAI Agents SDK that keeps every item, and returns what fits a budget."""

import sys
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from lossless_memory import AsyncMemory, Memory, MemoryThreads, Message
from lossless_memory.adapter import Json, formats, session_items, validation
from lossless_memory.errors import InvalidInput, require

require("agents", extra="agents")

from agents.memory.session_settings import coerce_session_settings, resolve_session_limit  # noqa: E402

if TYPE_CHECKING:
    from agents import SessionSettings, TResponseInputItem

__all__ = ["LosslessSession"]


class LosslessSession:
    """The conversation `session_id` of a memory, for `Runner.run(agent, text, session=...)`.

    The history that a run starts from takes at most `budget` tokens; `None` means all of it.
    """

    def __init__(
        self,
        session_id: str,
        memory: Memory | AsyncMemory,
        *,
        budget: int | None = 32_000,
        session_settings: "SessionSettings | Mapping[str, Any] | None" = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings = _settings(session_settings)
        self._threads = MemoryThreads(memory)
        self._chat = self._threads.memory.conversation(session_id)
        self._budget = None if budget is None else validation.integer(budget, "budget")
        # A pop puts back the other items of the last message, and nothing may come in between.
        self._writing = threading.Lock()

    async def get_items(self, limit: int | None = None) -> list["TResponseInputItem"]:
        """Return the history within the budget, or with a `limit` just that many latest items.

        Those are always the originals, since the SDK checks its own writes against them.
        """
        limit = resolve_session_limit(limit, self.session_settings)
        if limit is not None:
            validation.integer(limit, "limit", least=-sys.maxsize)  # Below 1, the SDK expects none.
        return cast("list[TResponseInputItem]", await self._threads.run(self._read, limit))

    async def add_items(self, items: list["TResponseInputItem"]) -> None:
        """Store Responses items, all or none."""
        await self._threads.run(self._add, items)

    async def pop_item(self) -> "TResponseInputItem | None":
        """Take the last item off the history and return it. The journal keeps it."""
        return cast("TResponseInputItem | None", await self._threads.run(self._pop))

    async def clear_session(self) -> None:
        """Start the history afresh. The journal keeps it all; `Conversation.forget` erases it."""
        await self._threads.run(self._clear)

    def _read(self, limit: int | None) -> list[Json]:
        items = self._latest(limit)
        valid = session_items.without_orphans(items)
        # Only a forget is ours to mend. Otherwise the caller gets back what it stored.
        return valid if len(valid) < len(items) and self._has_gaps() else items

    def _has_gaps(self) -> bool:
        """Tell whether a message was forgotten before one that is still in the history."""
        messages = self._chat.messages(active=True)
        known = {None, *(message.id for message in messages)}
        return any(message.parent not in known for message in messages)

    def _latest(self, limit: int | None) -> list[Json]:
        if limit is not None:
            stored = _items(self._chat.messages(active=True, last=max(limit, 0)))
            return stored[max(len(stored) - limit, 0) :]
        # Ciphertext cannot be summarized, and `EncryptedSession` skips what is not its own.
        latest = self._chat.messages(active=True, last=1)
        if self._budget is None or any(session_items.is_encrypted(each.raw) for each in latest):
            return _items(self._chat.messages(active=True))
        format = cast("formats.Format", session_items.FORMAT)
        return self._chat.context(self._budget, format=format, merge=False).messages

    def _add(self, items: object) -> None:
        with self._writing:
            self._chat.extend(session_items.to_messages(items))

    def _pop(self) -> Json | None:
        with self._writing:
            message = self._chat.pop()
            if message is None:
                return None
            *rest, last = session_items.held_by(message.raw)
            if rest:
                self._chat.extend(session_items.to_messages(rest))
            return last

    def _clear(self) -> None:
        with self._writing:
            self._chat.sync([], boundary="rewind")


def _items(messages: Iterable[Message]) -> list[Json]:
    return [item for message in messages for item in session_items.held_by(message.raw)]


def _settings(given: "SessionSettings | Mapping[str, Any] | None") -> "SessionSettings | None":
    if not isinstance(given, Mapping):
        return given
    try:
        return coerce_session_settings(dict(given))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f'Pass session_settings such as {{"limit": 20}}: {error}') from error
