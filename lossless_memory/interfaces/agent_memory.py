"""What the LangChain and Pydantic AI integrations share: store the turns, and build a context."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import attrs

from lossless_memory import Context, Conversation, Memory, Toolset
from lossless_memory.adapter import Json, formats, validation
from lossless_memory.errors import InvalidInput
from lossless_memory.messages.validate import admit


def _tool_names(tools: bool | str | Iterable[str]) -> bool | Sequence[str]:
    return tools if isinstance(tools, bool) else validation.strings(tools, "tools")


@attrs.frozen(kw_only=True)
class AgentMemory:
    """The options of an integration. `key` tells a message from others with the same words.

    A `run` is the framework's own object for a run, which `scope` is called with.
    """

    memory: Memory
    format: formats.Format
    key: Callable[[Json], object]
    budget: int
    scope: Callable[[Any], str] | None
    profile: bool | int
    recall: Mapping[str, Any] | None
    tools: bool | Sequence[str] = attrs.field(converter=_tool_names)

    def __attrs_post_init__(self) -> None:
        validation.integer(self.budget, "budget")
        if self.scope is not None and not callable(self.scope):
            raise InvalidInput(
                f"scope must be a function, not {validation.brief(self.scope)}. "
                "For one fixed scope, pass memory.scope(name) as the memory."
            )

    def chat(self, run: object, conversation: str) -> Conversation:
        return self._scoped(run).conversation(conversation)

    def store(self, chat: Conversation, history: Sequence[object]) -> None:
        """Store what is new. The framework may hold the whole conversation, or only this run."""
        last = [self.key(message.raw) for message in chat.messages(active=True, last=1)]
        new: list[Json] = []
        for n in reversed(range(len(history))):
            raw = admit(history[n], f"messages[{n}]").raw
            if self.key(raw) in last:
                break
            new.append(raw)
        new.reverse()
        if len(new) < len(history) or all(formats.role(raw) != "assistant" for raw in new):
            chat.extend(new)
        else:  # The history was edited or built anew, with other ids: match it by its content.
            chat.sync([*(raw | {"id": None} if "id" in raw else raw for raw in new[:-1]), new[-1]])

    def context(self, chat: Conversation, system: str | None) -> Context:
        return chat.context(
            self.budget,
            query=True,
            recall=self.recall,
            profile=self.profile,
            system=system or None,
            format=self.format,
        )

    def schemas(self) -> list[Json]:
        """Return each tool's `name`, `description` and `parameters`."""
        offered = self._toolset(self.memory, None).schemas() if self.tools else []
        return [schema["function"] for schema in offered]

    def call(self, run: object, conversation: str | None, name: str, arguments: Json) -> str:
        result = self._toolset(self._scoped(run), conversation).call(name, arguments)
        return json.dumps(result, ensure_ascii=False)

    def _scoped(self, run: object) -> Memory:
        return self.memory.scope(self.scope(run)) if self.scope else self.memory

    def _toolset(self, memory: Memory, conversation: str | None) -> Toolset:
        names = None if isinstance(self.tools, bool) else self.tools
        return memory.tools(
            names, starter=names is None, conversation=conversation, budget=self.budget
        )
