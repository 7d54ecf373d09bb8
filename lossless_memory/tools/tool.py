"""A tool is one annotated function. Its schema and argument checks derive from that."""

import copy
import heapq
import inspect
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import attrs

from lossless_memory.adapter import Json, Scope, times, validation
from lossless_memory.errors import InvalidInput, NotFound
from lossless_memory.tools.arguments import Arg, Parameter, read_arguments
from lossless_memory.tools.paging import Pager, Scoped

_T = TypeVar("_T")
Effect: TypeAlias = Literal["reads", "writes", "erases"]
Format: TypeAlias = Literal["openai", "anthropic", "mcp"]

Limit = Annotated[int, Arg("At most.", ("k",), least=1, most=200, clamp=True)]
Offset = Annotated[int, Arg("From next_offset.", least=0)]
Since = Annotated[datetime | None, Arg("ISO 8601 time.", ("after",))]
Before = Annotated[datetime | None, Arg("ISO 8601 time.", ("until",))]
Metadata = Annotated[Mapping[str, Any] | None, Arg("Metadata to match.")]
ConversationId = Annotated[str | None, Arg("Default: this one.", ("conversation",))]
AllConversations = Annotated[bool, Arg("Look in all.")]


@attrs.frozen(kw_only=True)
class Binding:
    """The memory and limits that the host gave its tools. No argument can change them."""

    memory: Scope
    scopes: Mapping[str, Scope]
    """Each scope that `memory` reads, alone and by its name. Its own comes first."""
    pager: Pager
    offered: tuple[str, ...]
    conversation: str | None
    budget: int

    def conversation_for(self, conversation: str | None, everywhere: bool = False) -> str | None:
        """Return the conversation that a call is about, or None for the whole scope."""
        if conversation in (None, self.conversation):
            return None if everywhere and conversation is None else self.conversation
        own_last = list(self.scopes.values())[::-1]
        known = [id for memory in own_last for id in memory.conversations()]
        if conversation not in known:
            raise NotFound(
                f"There is no conversation {validation.brief(conversation)}. Leave conversationId "
                f"out, or choose one of the latest: {validation.brief(known[:-7:-1])}."
            )
        return conversation

    def gather(
        self, read: Callable[[Scope], Iterable[_T]], order: Callable[[_T], float]
    ) -> list[Scoped[_T]]:
        """Return what `read` lists in each scope, merged by the `order` that the lists are in."""
        lists = ([Scoped(name, x) for x in read(memory)] for name, memory in self.scopes.items())
        return list(heapq.merge(*lists, key=lambda each: order(each.item)))


@attrs.frozen
class Tool:
    name: str
    description: str
    effect: Effect
    parameters: tuple[Parameter, ...]
    _function: Callable[..., Json]

    def schema(self, format: Format) -> Json:
        named = {"name": self.name, "description": self.description}
        inputs = {
            "type": "object",
            "properties": {each.name: copy.deepcopy(each.schema()) for each in self.parameters},
            "required": [each.name for each in self.parameters if each.required],
            "additionalProperties": False,
        }
        if format == "openai":
            return {"type": "function", "function": {**named, "parameters": inputs}}
        if format == "anthropic":
            return {**named, "input_schema": inputs}
        hints = {
            "readOnlyHint": self.effect == "reads",
            "destructiveHint": self.effect == "erases",
            "openWorldHint": False,
        }
        return {**named, "inputSchema": inputs, "annotations": hints}

    def run(self, bound: Binding, arguments: object) -> Json:
        values = read_arguments(self.parameters, arguments)
        if "since" in values and values["since"] == values.get("before"):
            raise InvalidInput(times.empty_window(values["since"], "before"))
        return self._function(bound, **values)


class ToolGroup(list[Tool]):
    """The tools of one module, in the order in which they are offered."""

    def add(self, effect: Effect) -> Callable[[Callable[..., Json]], None]:
        """Add a function of a `Binding` and annotated arguments. Models read its docstring."""

        def declare(function: Callable[..., Json]) -> None:
            _, *declared = inspect.signature(function).parameters.values()
            description = " ".join((function.__doc__ or "").split())
            parameters = tuple(map(Parameter.of, declared))
            self.append(Tool(function.__name__, description, effect, parameters, function))

        return declare
