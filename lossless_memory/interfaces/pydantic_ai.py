"""A capability that gives a Pydantic AI agent memory."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from lossless_memory import AsyncMemory, Conversation, Memory
from lossless_memory.adapter import Json
from lossless_memory.async_memory import as_async
from lossless_memory.errors import require
from lossless_memory.interfaces.agent_memory import AgentMemory
from lossless_memory.messages import content

require("pydantic_ai", extra="pydantic-ai")

from pydantic_ai import AgentRunResult, FunctionToolset, RunContext, Tool  # noqa: E402
from pydantic_ai.capabilities import AbstractCapability  # noqa: E402
from pydantic_ai.messages import ModelMessage, ModelRequest, SystemPromptPart  # noqa: E402
from pydantic_ai.models import ModelRequestContext  # noqa: E402

__all__ = ["LosslessCapability"]


class LosslessCapability(AbstractCapability[Any]):
    """Memory for an agent: `Agent(model, capabilities=[LosslessCapability(memory)])`.

    It stores every message, sends the model a context of at most `budget` tokens in place of the
    whole history, and offers the memory's `tools`. The conversation is the run's
    `conversation_id`. `scope` is given the `RunContext`, and returns the name of this user's scope.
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
    ) -> None:
        super().__init__()
        self._async = as_async(memory)
        self._memory = AgentMemory(
            memory=self._async._plain(),
            format="pydantic_ai",
            key=_key,
            budget=budget,
            scope=scope,
            profile=profile,
            recall=recall,
            tools=tools,
        )
        self._tools = FunctionToolset[Any]([self._tool(each) for each in self._memory.schemas()])

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds an open memory, so an agent's spec cannot name it."""

    def get_toolset(self) -> FunctionToolset[Any]:
        return self._tools

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Change this request alone, so that the run's `all_messages()` stays whole."""

        def build(_: Memory) -> list[ModelMessage]:
            chat = self._store(ctx, ctx.messages)
            prompt = _split_prompt(ctx.messages)[0]
            return self._memory.context(chat, prompt).messages

        return dataclasses.replace(request_context, messages=await self._async._run(build))

    async def after_run(
        self, ctx: RunContext[Any], *, result: AgentRunResult[Any]
    ) -> AgentRunResult[Any]:
        await self._async._run(lambda _: self._store(ctx, result.all_messages()))
        return result

    def _store(self, ctx: RunContext[Any], history: Sequence[ModelMessage]) -> Conversation:
        chat = self._memory.chat(ctx, ctx.conversation_id or "default")
        self._memory.store(chat, _split_prompt(history)[1])
        return chat

    def _tool(self, schema: Json) -> Tool[Any]:
        def call(ctx: RunContext[Any], /, **arguments: Any) -> str:
            return self._memory.call(ctx, ctx.conversation_id, schema["name"], arguments)

        described = schema["name"], schema["description"], schema["parameters"]
        return Tool.from_schema(call, *described, takes_ctx=True)


def _key(raw: Json) -> object:
    """Messages have no id, but their runs have, and the parts of a request have times."""
    times = [part.get("timestamp") for part in raw.get("parts", ())]
    stamp = raw.get("timestamp") if raw.get("kind") == "response" else None
    return raw.get("run_id"), stamp, times, content.signature(raw)


def _split_prompt(history: Sequence[ModelMessage]) -> tuple[str, Sequence[ModelMessage]]:
    """Take the system prompt off. Each run without a history has it anew, so it is not stored."""
    if not history or not isinstance(first := history[0], ModelRequest):
        return "", history
    prompt = "\n\n".join(p.content for p in first.parts if isinstance(p, SystemPromptPart))
    rest = [part for part in first.parts if not isinstance(part, SystemPromptPart)]
    return prompt, [dataclasses.replace(first, parts=rest), *history[1:]] if rest else history[1:]
