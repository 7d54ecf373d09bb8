"""What the frameworks' adapters share: store a run's messages, and build a context."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast
from weakref import WeakValueDictionary

import attrs

from lossless_memory import Conversation, Memory, Toolset
from lossless_memory.adapter import (
    Incoming,
    Json,
    formats,
    subagent_conversation,
    times,
    validation,
)
from lossless_memory.errors import InvalidInput


@attrs.frozen(kw_only=True)
class Run:
    """A framework's run. `handle` is the framework's own object for it, which options are given."""

    handle: object
    conversation: str
    is_named: bool = True
    """Whether the caller chose the id. If not, a conversation that the messages repeat is used."""
    is_subagent: bool = False

    def incoming(self, message: object, id: str | None, *, is_prompt: bool) -> Incoming:
        """Return a framework's message under its id. A sub-agent's prompt is not the user's."""
        metadata: Json = {"subagent": True} if self.is_subagent else {}
        if self.is_subagent and is_prompt:
            metadata["origin"] = "delegation"
        return Incoming(cast("Json", message), id, metadata=metadata)


def _is_main_conversation(chat: Conversation) -> bool:
    """Tell whether its last message is no sub-agent's. A tool may hand its sub-agent that id."""
    return any("subagent" not in message.metadata for message in chat.messages(last=1))


def _tool_names(tools: bool | str | Iterable[str]) -> bool | Sequence[str]:
    return tools if isinstance(tools, bool) else validation.strings(tools, "tools")


@attrs.frozen(kw_only=True)
class AgentMemory:
    """The options of an adapter, and what it does with them."""

    memory: Memory
    format: formats.Format
    budget: int
    scope: Callable[[Any], str] | None
    profile: bool | int
    recall: Mapping[str, Any] | None
    timezone: str | Callable[[Any], str | None] | None
    tools: bool | Sequence[str] = attrs.field(converter=_tool_names)
    _locks: WeakValueDictionary[tuple[str | None, str], threading.Semaphore] = attrs.field(
        init=False, factory=WeakValueDictionary
    )
    _locks_guard: threading.Lock = attrs.field(init=False, factory=threading.Lock)

    def __attrs_post_init__(self) -> None:
        validation.integer(self.budget, "budget")
        if self.scope is not None and not callable(self.scope):
            raise InvalidInput(
                f"scope must be a function, not {validation.brief(self.scope)}. "
                "For one fixed scope, pass memory.scope(name) as the memory."
            )
        if self.timezone is not None and not callable(self.timezone):
            times.zone(self.timezone)

    def store(self, run: Run, messages: Sequence[Incoming]) -> None:
        with self._conversation(run, messages) as chat:
            chat.follow(messages)

    def context(self, run: Run, messages: Sequence[Incoming], system: str) -> list[Any]:
        """Store the run's messages, and return those to send to the model in their place."""
        zone = self.timezone(run.handle) if callable(self.timezone) else self.timezone
        with self._conversation(run, messages) as chat:
            chat.follow(messages)
            context = chat.context(
                self.budget,
                query=not run.is_subagent,  # Its parent has said what it needs to know.
                recall=self.recall,
                profile=False if run.is_subagent else self.profile,
                system=system or None,
                format=self.format,
                timezone=zone,
            )
        return context.messages

    def schemas(self) -> list[Json]:
        """Return each tool's `name`, `description` and `parameters`."""
        offered = self._toolset(self.memory, None).schemas() if self.tools else []
        return [schema["function"] for schema in offered]

    def call(self, run: Run, name: str, arguments: Json) -> str:
        _, memory = self._scoped(run)
        toolset = self._toolset(memory, run.conversation if run.is_named else None)
        return json.dumps(toolset.call(name, arguments), ensure_ascii=False)

    @contextmanager
    def _conversation(self, run: Run, messages: Sequence[Incoming]) -> Iterator[Conversation]:
        """Hold a run's conversation, so that a parallel run cannot switch its branch meanwhile."""
        scope, memory = self._scoped(run)
        name = run.conversation
        if not run.is_named and not memory.conversation(name).messages(last=1):
            name = memory.conversation_of(messages) or name
        if run.is_subagent and _is_main_conversation(memory.conversation(name)):
            name = subagent_conversation(name, str(messages[0].external_id))
        with self._locks_guard:
            lock = self._locks.setdefault((scope, name), threading.Semaphore())
        with lock:
            yield memory.conversation(name)

    def _scoped(self, run: Run) -> tuple[str | None, Memory]:
        if self.scope is None:
            return None, self.memory
        name = self.scope(run.handle)
        return name, self.memory.scope(name)

    def _toolset(self, memory: Memory, conversation: str | None) -> Toolset:
        names = None if isinstance(self.tools, bool) else self.tools
        return memory.tools(
            names,
            starter=names is None,
            forget=names is not None and "forget" in names,
            conversation=conversation,
            budget=self.budget,
        )
