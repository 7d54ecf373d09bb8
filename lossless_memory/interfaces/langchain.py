"""A middleware that gives a LangChain agent memory."""

import re
import threading
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import attrs
from cachetools import LRUCache, cached

from lossless_memory import AsyncMemory, Memory, MemoryThreads
from lossless_memory.adapter import Incoming, Json, subagent_conversation
from lossless_memory.errors import require
from lossless_memory.interfaces.agent_memory import AgentMemory, Run

require("langchain.agents", extra="langchain")

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse  # noqa: E402
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage  # noqa: E402
from langchain_core.tools import StructuredTool  # noqa: E402
from langgraph.config import get_config  # noqa: E402
from langgraph.runtime import Runtime, get_runtime  # noqa: E402

__all__ = ["LosslessMiddleware"]


class LosslessMiddleware(AgentMiddleware[AgentState[Any], Any]):
    """Memory for an agent: `create_agent(model, middleware=[LosslessMiddleware(memory)])`.

    It stores every message, sends the model a context of at most `budget` tokens in place of the
    whole history, and offers the memory's `tools`. The conversation is the run's `thread_id`.
    `scope` is given the `Runtime`, and returns the name of this user's scope. `timezone` is the
    name of the user's zone, or such a function that returns it.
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
        timezone: str | Callable[[Runtime[Any]], str | None] | None = None,
    ) -> None:
        self._threads = MemoryThreads(memory)
        self._memory = AgentMemory(
            memory=self._threads.memory,
            format="langchain",
            budget=budget,
            scope=scope,
            profile=profile,
            recall=recall,
            tools=tools,
            timezone=timezone,
        )
        self.tools = [self._tool(schema) for schema in self._memory.schemas()]

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        response = handler(self._with_context(request))
        self._store_calls(request, response)
        return response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        response = await handler(await self._threads.run(self._with_context, request))
        await self._threads.run(self._store_calls, request, response)
        return response

    def after_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        run = _current_run(runtime, state["messages"])
        self._memory.store(run, _incoming(run, state["messages"]))

    async def aafter_agent(self, state: AgentState[Any], runtime: Runtime[Any]) -> None:
        await self._threads.run(self.after_agent, state, runtime)

    def _with_context(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        history = request.state["messages"]
        run = _current_run(request.runtime, history)
        system = "\n\n".join(message.text for message in _leading_system(history))
        return request.override(messages=self._memory.context(run, _incoming(run, history), system))

    def _store_calls(self, request: ModelRequest[Any], response: ModelResponse[Any]) -> None:
        """Store a reply that calls tools at once, since one of them may fail the run."""
        for reply in response.result:
            if isinstance(reply, AIMessage) and reply.tool_calls and reply.id:
                state: AgentState[Any] = {"messages": [*request.state["messages"], reply]}
                self.after_agent(state, request.runtime)

    def _tool(self, schema: Json) -> StructuredTool:
        def call(**arguments: Any) -> str:
            run = _current_run(get_runtime(), (), in_own_tool=True)
            return self._memory.call(run, schema["name"], arguments)

        return StructuredTool(
            name=schema["name"],
            description=schema["description"],
            args_schema=schema["parameters"],
            func=call,
        )


def _current_run(
    runtime: Runtime[Any], history: Sequence[BaseMessage], *, in_own_tool: bool = False
) -> Run:
    config = get_config()
    thread = config.get("configurable", {}).get("thread_id")
    # The nodes around this agent, as in "tools:ID". An agent with a thread of its own has none.
    callers, _, _ = config.get("configurable", {}).get("checkpoint_ns", "").rpartition("|")
    if in_own_tool:  # There the metadata describes this very call.
        is_subagent = "tools" in _node_names(callers)
    else:
        is_subagent = "lc_tool_call_id" in config.get("metadata", {})
    if callers and (is_subagent or _GraphRun.of(runtime).is_subagent(callers, history)):
        name = subagent_conversation(thread, callers)
        return Run(handle=runtime, conversation=name, is_subagent=True)
    if thread is not None:
        return Run(handle=runtime, conversation=str(thread), is_subagent=is_subagent)
    first = history[0].id if history else "default"
    return Run(handle=runtime, conversation=str(first), is_named=False, is_subagent=is_subagent)


@attrs.define
class _GraphRun:
    """One run of a graph whose nodes start agents. The user speaks once in it, to the first."""

    _first: tuple[list[str], str] | None = None
    """The nodes around the first agent, and the `_word_hashes` of its request."""
    _briefed: set[str] = attrs.field(factory=set)

    @staticmethod
    @cached(LRUCache(1024), key=lambda runtime: runtime.control, lock=threading.Lock())
    def of(runtime: Runtime[Any]) -> "_GraphRun":
        """Return the graph's run, known by the `control` that it hands down to all within it."""
        return _GraphRun()

    def is_subagent(self, callers: str, history: Sequence[BaseMessage]) -> bool:
        """Tell whether a later node wrote this agent's one request itself.

        The first agent may have got the user's words inside a brief, as a router does.
        """
        requests = [each for each in history if isinstance(each, HumanMessage)]
        if self._first is None and requests:
            self._first = _node_names(callers), _word_hashes(requests[-1])
        elif self._first is not None and len(requests) == 1:
            first_nodes, first_request = self._first
            is_users_request = _word_hashes(requests[0]) in first_request
            if first_nodes != _node_names(callers) and not is_users_request:
                self._briefed.add(callers)
        return callers in self._briefed


def _word_hashes(message: BaseMessage) -> str:
    """Return a text in which a run of the message's words can be found, but not read."""
    return "".join(f"<{hash(word)}>" for word in re.findall(r"\w+", message.text))


def _node_names(callers: str) -> list[str]:
    return [node.partition(":")[0] for node in callers.split("|")]


def _incoming(run: Run, history: Sequence[BaseMessage]) -> list[Incoming]:
    """Return the messages to store, under the ids that the agent's state gives them."""
    said = history[len(_leading_system(history)) :]
    return [_to_store(run, message) for message in said]


def _to_store(run: Run, message: BaseMessage) -> Incoming:
    incoming = run.incoming(message, message.id, is_prompt=isinstance(message, HumanMessage))
    if message.additional_kwargs.get("lc_source") == "summarization":
        return attrs.evolve(incoming, metadata={**incoming.metadata, "origin": "summary"})
    return incoming


def _leading_system(history: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Return the system prompt. A caller may send it with every run, so it is not stored."""
    return list(takewhile(lambda message: isinstance(message, SystemMessage), history))
