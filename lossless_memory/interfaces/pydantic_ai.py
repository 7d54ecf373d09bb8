"""A capability that gives a Pydantic AI agent memory."""

import contextvars
import copy
import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from lossless_memory import AsyncMemory, Memory, MemoryThreads
from lossless_memory.adapter import Incoming, Json, subagent_conversation
from lossless_memory.errors import require
from lossless_memory.interfaces.agent_memory import AgentMemory, Run

require("pydantic_ai", extra="pydantic-ai")

from pydantic_ai import AgentRunResult, FunctionToolset, RunContext, Tool  # noqa: E402
from pydantic_ai.capabilities import AbstractCapability, WrapModelRequestHandler  # noqa: E402
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, SystemPromptPart  # noqa: E402
from pydantic_ai.models import ModelRequestContext  # noqa: E402

__all__ = ["LosslessCapability"]

_UUID7 = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7\w{3}-\w{4}-\w{12}")  # It opens with its time.
_SAME_MOMENT = 1_000  # Milliseconds.


class LosslessCapability(AbstractCapability[Any]):
    """Memory for an agent: `Agent(model, capabilities=[LosslessCapability(memory)])`.

    It stores every message, sends the model a context of at most `budget` tokens in place of the
    whole history, and offers the memory's `tools`. The conversation is the run's
    `conversation_id`. `scope` is given the `RunContext`, and returns the name of this user's scope.
    `timezone` is the name of the user's zone, or such a function that returns it.
    """

    def __init__(
        self,
        memory: Memory | AsyncMemory,
        *,
        budget: int = 32_000,
        scope: Callable[[RunContext[Any]], str] | None = None,
        profile: bool | int = True,
        recall: Mapping[str, Any] | None = None,
        tools: bool | str | Iterable[str] = True,
        timezone: str | Callable[[RunContext[Any]], str | None] | None = None,
    ) -> None:
        super().__init__()
        self._threads = MemoryThreads(memory)
        self._memory = AgentMemory(
            memory=self._threads.memory,
            format="pydantic_ai",
            budget=budget,
            scope=scope,
            profile=profile,
            recall=recall,
            tools=tools,
            timezone=timezone,
        )
        self._schemas = self._memory.schemas()
        self._tools = self._toolset()
        self._callers: set[str | None] = set()
        """In a sub-agent's run, the conversations of the runs around it."""

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds an open memory, so an agent's spec cannot name it."""

    def get_toolset(self) -> FunctionToolset[Any]:
        return self._tools

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        callers = _calling_conversations()
        if not callers:
            return self
        delegated = copy.copy(self)
        delegated._callers = callers
        delegated._tools = delegated._toolset()
        return delegated

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Change this request alone, so that the run's `all_messages()` stays whole."""
        run = self._run(ctx)
        prompt, said = _split_prompt(ctx.messages)
        sent = await self._threads.run(self._memory.context, run, _incoming(run, said), prompt)
        return dataclasses.replace(request_context, messages=sent)

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        """Store the reply at once. A tool may fail the run, or the reader may leave a stream."""
        response = await handler(request_context)  # With the edits of other capabilities.
        # The framework adds these ids only afterwards.
        reply = dataclasses.replace(
            response, run_id=ctx.run_id, conversation_id=ctx.conversation_id
        )
        await self._store(ctx, [*ctx.messages, reply])
        return response

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        await self._store(ctx, result.all_messages())
        return result

    async def _store(self, ctx: RunContext[Any], history: Sequence[ModelMessage]) -> None:
        run = self._run(ctx)
        _, said = _split_prompt(history)
        await self._threads.run(self._memory.store, run, _incoming(run, said))

    def _run(self, ctx: RunContext[Any]) -> Run:
        name = ctx.conversation_id or "default"
        if self._callers:
            if name in self._callers:  # It was given its parent's id or messages.
                name = subagent_conversation(name, str(ctx.run_id))
            return Run(handle=ctx, conversation=name, is_subagent=True)
        is_fork = any(message.conversation_id not in (None, name) for message in ctx.messages)
        is_named = is_fork or not _is_made_up(name, ctx)
        return Run(handle=ctx, conversation=name, is_named=is_named)

    def _toolset(self) -> FunctionToolset[Any]:
        return FunctionToolset[Any]([self._tool(schema) for schema in self._schemas])

    def _tool(self, schema: Json) -> Tool[Any]:
        def call(ctx: RunContext[Any], /, **arguments: Any) -> str:
            return self._memory.call(self._run(ctx), schema["name"], arguments)

        described = schema["name"], schema["description"], schema["parameters"]
        return Tool.from_schema(call, *described, takes_ctx=True)


def _is_made_up(conversation: str, ctx: RunContext[Any]) -> bool:
    """Tell whether the framework chose an id. It makes a UUID7 as the first run starts."""
    first_run = next((message.run_id for message in ctx.messages if message.run_id), ctx.run_id)
    named_at, started_at = _time_in(conversation), _time_in(first_run or "")
    if named_at is None:
        return False
    return started_at is None or abs(started_at - named_at) <= _SAME_MOMENT


def _time_in(id: str) -> int | None:
    found = _UUID7.fullmatch(id)
    return int(found[1] + found[2], 16) if found else None


def _calling_conversations() -> set[str | None]:
    """Return the conversations of the runs whose tool or output function is executing this code.

    The framework keeps each such run's context in a context variable, which has no public name.
    """
    held = contextvars.copy_context().values()
    runs = [value for value in held if isinstance(value, RunContext)]
    # A program's own code inside `async with agent.iter()` has a context too, at step 0.
    return {run.conversation_id for run in runs if run.tool_name is not None or run.run_step}


def _incoming(run: Run, history: Sequence[ModelMessage]) -> list[Incoming]:
    """Give each message an id made of its run's id and its time. A rebuilt one gets none."""
    seen = Counter[str]()
    incoming = []
    for message in history:
        # A request is stamped again when it is sent again, but its parts are not.
        stamped = message.parts[0] if message.kind == "request" and message.parts else message
        time = getattr(stamped, "timestamp", None)
        key = f"{message.run_id}/{message.kind}/{time.timestamp() if time else ''}"
        seen[key] += 1
        id = f"{key}/{seen[key]}" if message.run_id else None
        is_prompt = any(part.part_kind == "user-prompt" for part in message.parts)
        incoming.append(run.incoming(message, id, is_prompt=is_prompt))
    return incoming


def _split_prompt(history: Sequence[ModelMessage]) -> tuple[str, Sequence[ModelMessage]]:
    """Take the system prompt off. Each run without a history has it anew, so it is not stored."""
    first = history[0] if history else None
    if not isinstance(first, ModelRequest):
        return "", history
    prompt = "\n\n".join(p.content for p in first.parts if isinstance(p, SystemPromptPart))
    rest = [part for part in first.parts if not isinstance(part, SystemPromptPart)]
    opening = [dataclasses.replace(first, parts=rest)] if rest else []
    return prompt, [*opening, *history[1:]]
