"""A middleware that gives a LangChain agent memory."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from lossless_memory import AsyncMemory, Conversation, Memory
from lossless_memory.adapter import Json
from lossless_memory.async_memory import as_async
from lossless_memory.errors import require
from lossless_memory.interfaces.agent_memory import AgentMemory

require("langchain.agents", extra="langchain")

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse  # noqa: E402
from langchain_core.messages import BaseMessage, SystemMessage  # noqa: E402
from langchain_core.tools import StructuredTool  # noqa: E402
from langgraph.config import get_config  # noqa: E402
from langgraph.runtime import Runtime, get_runtime  # noqa: E402

__all__ = ["LosslessMiddleware"]


class LosslessMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """Memory for an agent: `create_agent(model, middleware=[LosslessMiddleware(memory)])`.

    It stores every message, sends the model a context of at most `budget` tokens in place of the
    whole history, and offers the memory's `tools`. The conversation is the run's `thread_id`.
    `scope` is given the `Runtime`, and returns the name of this user's scope.
    """

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        *,
        budget: int = 32_000,
        scope: Callable[[Runtime[Any]], str] | None = None,
        profile: bool | int = True,
        recall: Mapping[str, Any] | None = None,
        tools: bool | str | Iterable[str] = True,
    ) -> None:
        self._async = as_async(memory)
        self._memory = AgentMemory(
            memory=self._async._plain(),
            format="langchain",
            key=lambda raw: raw.get("id"),  # The agent's state gives every message one.
            budget=budget,
            scope=scope,
            profile=profile,
            recall=recall,
            tools=tools,
        )
        self.tools = [self._tool(schema) for schema in self._memory.schemas()]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._with_context(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(await self._async._run(lambda _: self._with_context(request)))

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        self._store(state["messages"], runtime)

    async def aafter_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        await self._async._run(lambda _: self.after_agent(state, runtime))

    def _with_context(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        history = request.state["messages"]
        chat = self._store(history, request.runtime)
        system = "\n\n".join(message.text for message in _leading_system(history))
        return request.override(messages=self._memory.context(chat, system).messages)

    def _store(self, history: Sequence[BaseMessage], runtime: Runtime[Any]) -> Conversation:
        # Without a thread, a conversation lasts as long as the caller passes its messages on.
        first = history[0].id if history else "default"
        chat = self._memory.chat(runtime, _thread_id() or str(first))
        self._memory.store(chat, history[len(_leading_system(history)) :])
        return chat

    def _tool(self, schema: Json) -> StructuredTool:
        def call(**arguments: Any) -> str:
            return self._memory.call(get_runtime(), _thread_id(), schema["name"], arguments)

        return StructuredTool(
            name=schema["name"],
            description=schema["description"],
            args_schema=schema["parameters"],
            func=call,
        )


def _thread_id() -> str | None:
    id = get_config().get("configurable", {}).get("thread_id")
    return None if id is None else str(id)


def _leading_system(history: Sequence[BaseMessage]) -> list[BaseMessage]:
    """A caller may send its prompt with every run, so it is used for the request and not stored."""
    return list(takewhile(lambda message: isinstance(message, SystemMessage), history))
