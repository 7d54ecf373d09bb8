"""A session for the OpenAI Agents SDK that keeps every item, and returns what fits a budget."""

import sys
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, cast

from lossless_memory import AsyncMemory, Conversation, Memory, Message
from lossless_memory.adapter import Json, validation
from lossless_memory.api.conversation import unmerged_context
from lossless_memory.async_memory import as_async
from lossless_memory.errors import InvalidInput, require
from lossless_memory.interfaces.openai_agents import items as responses
from lossless_memory.messages.formats import Format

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
        self._chat = as_async(memory).conversation(session_id)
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

        def read(chat: Conversation) -> list[Json]:
            if limit is not None:
                stored = _items(chat.messages(active=True, last=max(limit, 0)))
                return stored[max(len(stored) - limit, 0) :]
            # Ciphertext cannot be summarized, and `EncryptedSession` skips what is not its own.
            encrypted = any(map(responses.is_encrypted, chat.messages(active=True, last=1)))
            if encrypted or self._budget is None:
                return _items(chat.messages(active=True))
            return unmerged_context(chat, self._budget, cast("Format", responses.FORMAT)).messages

        return cast("list[TResponseInputItem]", await self._chat._run(read))

    async def add_items(self, items: list["TResponseInputItem"]) -> None:
        """Store Responses items, all or none."""

        def add(chat: Conversation) -> None:
            with self._writing:
                chat.extend(responses.to_messages(items))

        await self._chat._run(add)

    async def pop_item(self) -> "TResponseInputItem | None":
        """Take the last item off the history and return it. The journal keeps it."""

        def pop(chat: Conversation) -> Json | None:
            with self._writing:
                if not (message := chat.pop()):
                    return None
                *rest, last = responses.held_by(message)
                if rest:
                    chat.extend(responses.to_messages(rest))
                return last

        return cast("TResponseInputItem | None", await self._chat._run(pop))

    async def clear_session(self) -> None:
        """Start the history afresh. The journal keeps it all; `Conversation.forget` erases it."""

        def clear(chat: Conversation) -> None:
            with self._writing:
                chat.sync([], boundary="rewind")

        await self._chat._run(clear)


def _items(messages: Iterable[Message]) -> list[Json]:
    return [item for message in messages for item in responses.held_by(message)]


def _settings(given: "SessionSettings | Mapping[str, Any] | None") -> "SessionSettings | None":
    if not isinstance(given, Mapping):
        return given
    try:
        return coerce_session_settings(dict(given))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f'Pass session_settings such as {{"limit": 20}}: {error}') from error
