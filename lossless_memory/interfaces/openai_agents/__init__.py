"""A session for the OpenAI Agents SDK that keeps every item, and returns what fits a budget."""

import sys
import threading
from typing import TYPE_CHECKING, cast

from lossless_memory import Conversation, Memory, validation
from lossless_memory.async_memory import AsyncMemory, as_async
from lossless_memory.errors import require
from lossless_memory.interfaces.openai_agents import history
from lossless_memory.interfaces.openai_agents import items as responses
from lossless_memory.messages.content import Json

require("agents", extra="agents")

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
        session_settings: "SessionSettings | None" = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings = session_settings
        self._chat = as_async(memory).conversation(session_id)
        self._budget = None if budget is None else validation.integer(budget, "budget")
        # A pop reads the history and then rewinds it, and nothing may be added in between.
        self._writing = threading.Lock()

    async def get_items(self, limit: int | None = None) -> list["TResponseInputItem"]:
        """Return the history within the budget, or with a `limit` just that many latest items.

        Those are always the originals, since the SDK checks its own writes against them.
        """
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        if limit is not None:
            validation.integer(limit, "limit", least=-sys.maxsize)  # Below 1, the SDK expects none.

        def read(chat: Conversation) -> list[Json]:
            if limit is None and self._budget is not None:
                return history.within(chat, self._budget)
            stored = [item for m in chat.messages(active=True) for item in responses.held_by(m)]
            return stored if limit is None else stored[max(len(stored) - limit, 0) :]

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
                if not (messages := chat.messages(active=True)):
                    return None
                *rest, last = responses.held_by(messages.pop())
                kept = [*(message.raw for message in messages), *responses.to_messages(rest)]
                chat.sync(kept, boundary="rewind")
                return last

        return cast("TResponseInputItem | None", await self._chat._run(pop))

    async def clear_session(self) -> None:
        """Start the history afresh. The journal keeps it all; `Conversation.forget` erases it."""

        def clear(chat: Conversation) -> None:
            with self._writing:
                chat.sync([], boundary="rewind")

        await self._chat._run(clear)
