"""Group messages into turns, so that a tool call is never parted from its results.

A step is one message, or a reply with the results of its calls. A turn is one step, or several
if a tool that started in one of them finishes in a later one. What the user types while a tool
runs belongs to its step, and is sent after the result.
"""

import copy
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, tee
from typing import Protocol, TypeVar

import attrs

from lossless_memory.messages import formats
from lossless_memory.messages.formats import call_ids
from lossless_memory.messages.formats.neutral import (
    SYSTEM_ROLES,
    Call,
    Instruction,
    Json,
    NeutralMessage,
    Opaque,
    Part,
    Result,
    Text,
    Thinking,
    without_blanks,
)

_LONGEST_WAIT = 128  # Messages. A tool that never finishes must not hold a turn open for good.
_MOST_INTERJECTED = 4  # Messages of the user between a call and its result.


class Stored(Protocol):
    @property
    def raw(self) -> Json: ...

    @property
    def parent(self) -> str | None: ...


_Message = TypeVar("_Message", bound=Stored)


class _Step:
    """Follows a step. Results pair with the calls of their own step, since hosts reuse ids."""

    def __init__(self) -> None:
        self._waiting: list[Call] = []
        self._last: NeutralMessage | None = None

    def take(self, message: NeutralMessage, upcoming: Iterable[NeutralMessage]) -> bool:
        """Follow a message, and tell whether it continues the step or starts the next."""
        is_work = self._waiting and (message.calls or self._leads_to_answer(message, upcoming))
        continues = bool(is_work) or self._same_reply(message)
        if not continues:
            self._waiting = []
        self._waiting += message.calls
        for result in message.results:
            call = _call_of(result, self._waiting)
            if call:
                self._waiting.remove(call)
        self._last = message
        return continues

    def _leads_to_answer(self, message: NeutralMessage, upcoming: Iterable[NeutralMessage]) -> bool:
        """Tell whether a message answers a waiting call, or was typed while the tool ran."""
        for each in islice(chain([message], upcoming), _MOST_INTERJECTED + 1):
            if each.results or each.role != "user":
                return any(_call_of(result, self._waiting) for result in each.results)
        return False

    def _same_reply(self, later: NeutralMessage) -> bool:
        """Tell whether one reply was split in two, as Claude Code's log does at every block."""
        earlier = self._last
        if not earlier or earlier.role != "assistant" or later.role != "assistant":
            return False
        if earlier.raw.get("id") is not None and earlier.raw["id"] == later.raw.get("id"):
            return True
        return later.fragment or (bool(earlier.parts) and isinstance(earlier.parts[-1], Thinking))


def read_stored(stored: Stored) -> NeutralMessage:
    """Read a message as part of the history, which is without its `embedded_prompt`."""
    message = formats.read(stored.raw)
    return message if stored.parent else attrs.evolve(message, parts=message.said)


def embedded_prompt(first: Stored) -> list[NeutralMessage]:
    """Return the system prompt that a conversation's first message holds besides its words."""
    message = formats.read(first.raw)
    if first.parent or len(message.said) == len(message.parts):
        return []
    prompt = tuple(part for part in message.parts if isinstance(part, Instruction))
    return [attrs.evolve(message, role="system", parts=prompt)]


def group_turns(messages: Iterable[_Message]) -> Iterator[list[_Message]]:
    """Split messages into turns, which a context shows or summarizes as a whole."""
    turn: list[_Message] = []
    step, running = _Step(), set[str]()
    for stored, upcoming in _with_upcoming(messages):
        message = formats.read(stored.raw)
        is_work = message.role == "assistant" or message.results
        waits = running and is_work and len(turn) < _LONGEST_WAIT
        if not step.take(message, upcoming) and not waits and turn:
            yield turn
            turn, running = [], set()
        turn.append(stored)
        _follow_running(message, running)
    if turn:
        yield turn


def _with_upcoming(
    messages: Iterable[_Message],
) -> Iterator[tuple[_Message, Iterator[NeutralMessage]]]:
    """Yield each message with those after it, which are read only if they are asked for."""
    [remaining] = tee(messages, 1)
    for stored in remaining:
        yield stored, (formats.read(each.raw) for each in copy.copy(remaining))


def _follow_running(message: NeutralMessage, running: set[str]) -> None:
    for part in message.parts:
        if isinstance(part, Opaque):
            running.discard(part.closes or "")
            if part.opens:
                running.add(part.opens)
        elif isinstance(part, Result) and part.running:
            running.add(part.call_id)
        elif isinstance(part, Result):
            running.discard(part.call_id)


def pair(turn: Sequence[NeutralMessage]) -> tuple[list[NeutralMessage], list[int]]:
    """Order each step as providers require: the reply, its results, then what came with them.

    Also returns the indexes of the messages that lost an orphaned call or result, or were empty.
    """
    if len(turn) == 1 and _is_only_text(turn[0]):  # Most turns, and there is nothing to order.
        return list(turn), []
    if len(turn) == 1 and turn[0].role == "user" and all(map(_is_blank, turn[0].parts)):
        # Providers refuse a blank text, and some a request that ends with the assistant.
        return [attrs.evolve(turn[0], parts=(Text("[empty message]"),))], []
    step = _Step()
    starts = [n for n, message in enumerate(turn) if not step.take(message, turn[n + 1 :])]
    ordered, omitted, running = [], [], set[str]()
    for start, stop in zip(starts, [*starts[1:], len(turn)], strict=True):
        messages, lost = _pair_step(turn[start:stop], running)
        ordered += messages
        omitted += [start + n for n in lost]
        for message in turn[start:stop]:
            _follow_running(message, running)
    return ordered, omitted


def _pair_step(
    step: Sequence[NeutralMessage], running: set[str]
) -> tuple[list[NeutralMessage], list[int]]:
    paired = _paired_parts(step, running)
    paired |= _orphaned_thinking(step, paired)
    groups: dict[str, list[Part]] = {"assistant": [], "tool": [], "system": [], "user": []}
    omitted = []
    for index, message in enumerate(step):
        said = [part for part in message.parts if not _is_blank(part) or _is_piece(part)]
        kept = [
            paired.get(id(part), part)
            for part in said
            if id(part) in paired or _stands_alone(part, message.role)
        ]
        if len(kept) < len(said) or (not kept and len(step) == 1):
            omitted.append(index)
        for part in kept:
            groups[_group(part, message.role)].append(part)
    reply = without_blanks(groups["assistant"])
    if groups["assistant"] and not reply:
        omitted = list(range(len(step)))
    while reply and isinstance(reply[-1], Thinking):  # Reasoning must lead to something.
        reply.pop()
        omitted = omitted if reply else list(range(len(step)))
    first, last, plain = step[0], step[-1], all(message.plain for message in step)
    role = last.role if len(step) == 1 and last.role != "tool" else "user"
    name = last.name if last.role != "tool" else None
    ordered = [
        attrs.evolve(first, parts=tuple(reply), plain=plain),
        attrs.evolve(last, role="tool", parts=tuple(groups["tool"]), name=None),
        attrs.evolve(last, role="system", parts=tuple(groups["system"]), name=None),
        attrs.evolve(last, role=role, parts=tuple(groups["user"]), name=name, plain=plain),
    ]
    return [message for message in ordered if message.parts], omitted


def _paired_parts(step: Sequence[NeutralMessage], running: set[str]) -> dict[int, Part]:
    """Return the calls and results that can be sent, by their `id()`. Each pair has its own id."""
    waiting = [call for message in step for call in message.calls]
    uses: Counter[str] = Counter()
    paired: dict[int, Part] = {}
    for result in (result for message in step for result in message.results):
        call = _call_of(result, waiting)
        if call:
            waiting = [other for other in waiting if other is not call]
            uses[call.id] += 1
            shared = call_ids.numbered(call.id or "call", uses[call.id])
            paired[id(call)] = attrs.evolve(call, id=shared)
            paired[id(result)] = attrs.evolve(result, call_id=shared, name=call.name, late=False)
        elif result.late or result.call_id in running:
            paired[id(result)] = attrs.evolve(result, late=True)
    return paired


def _orphaned_thinking(step: Sequence[NeutralMessage], paired: dict[int, Part]) -> dict[int, Part]:
    """Mark the reasoning that led to a call which cannot be sent. The keys are its `id()`."""
    parts = (part for message in step if message.role == "assistant" for part in message.parts)
    return {
        id(part): attrs.evolve(part, orphaned=True)
        for part, following in pairwise(parts)
        if isinstance(part, Thinking) and isinstance(following, Call)
        if id(following) not in paired
    }


def _call_of(result: Result, calls: Iterable[Call]) -> Call | None:
    """Find a result's call: by its id, or by the tool's name where either has no id."""
    for call in calls:
        by_name = result.name and not (call.id and result.call_id)
        answers = call.name == result.name if by_name else call.id == result.call_id
        if answers:
            return call
    return None


def _stands_alone(part: Part, role: str) -> bool:
    """Tell whether a part can be sent without a partner. Only the assistant can reason."""
    if isinstance(part, Thinking):
        return role == "assistant"
    return not isinstance(part, Call | Result)


def _group(part: Part, role: str) -> str:
    if role == "assistant":
        return role
    if isinstance(part, Result) and not part.late:
        return "tool"
    return "system" if isinstance(part, Instruction) and role not in SYSTEM_ROLES else "user"


def _is_blank(part: Part) -> bool:
    return isinstance(part, Text) and not part.text.strip()


def _is_piece(part: Part) -> bool:
    """Tell whether a part is a piece of a longer text, where even a blank one parts two words."""
    return isinstance(part, Text) and part.runs_on


def _is_only_text(message: NeutralMessage) -> bool:
    parts = message.parts
    return bool(parts) and all(type(part) is Text and not _is_blank(part) for part in parts)
