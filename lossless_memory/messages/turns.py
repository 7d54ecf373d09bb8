"""Group messages into turns, so that a tool call is never parted from its results."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from lossless_memory import formats
from lossless_memory.formats.neutral import Call, Json, NeutralMessage, Part, Result, Text, Thinking


class _Stored(Protocol):
    @property
    def raw(self) -> Json: ...


_Message = TypeVar("_Message", bound=_Stored)


def group_turns(messages: Iterable[_Message]) -> Iterator[list[_Message]]:
    """Split messages into turns: one message, or the messages of a reply with their tool results.

    Results pair with the calls of their own turn, since hosts reuse call ids.
    """
    turn: list[_Message] = []
    waiting: list[str] = []
    previous = None
    for stored in messages:
        message = formats.read(stored.raw)
        belongs = waiting and (message.calls or any(id in waiting for id in message.results))
        if previous and not (belongs or _same_reply(previous, message)):
            yield turn
            turn, waiting = [], []
        turn.append(stored)
        previous = message
        waiting += message.calls
        for id in message.results:
            if id in waiting:
                waiting.remove(id)
    if turn:
        yield turn


def _same_reply(earlier: NeutralMessage, later: NeutralMessage) -> bool:
    """Tell whether a log split one reply in two, as Claude Code's does at every block."""
    if earlier.role != "assistant" or later.role != "assistant":
        return False
    if earlier.raw.get("id") is not None and earlier.raw["id"] == later.raw.get("id"):
        return True
    return bool(earlier.parts) and isinstance(earlier.parts[-1], Thinking)


def pair(turn: Sequence[NeutralMessage]) -> tuple[list[NeutralMessage], list[int]]:
    """Order a turn as providers require: the reply, then its results, then what came with them.

    Also returns the indexes of the messages that lost an orphaned call or result, or were empty.
    """
    if len(turn) == 1 and _is_only_text(turn[0]):  # Most turns, and there is nothing to order.
        return list(turn), []
    called = Counter(id for message in turn for id in message.calls)
    pairs = called & Counter(id for message in turn for id in message.results) if called else called
    calls, results = Counter(pairs), Counter(pairs)
    reply: list[Part] = []
    answers: list[Part] = []
    rest: list[Part] = []
    omitted = []
    for index, message in enumerate(turn):
        replying = message.role == "assistant"
        said = [part for part in message.parts if not _is_blank(part)]
        kept = [part for part in said if _take(part, calls if replying else results, replying)]
        if len(kept) < len(said) or (not kept and len(turn) == 1):
            omitted.append(index)
        for part in kept:
            (reply if replying else answers if isinstance(part, Result) else rest).append(part)
    while reply and isinstance(reply[-1], Thinking):  # Reasoning must lead to something.
        reply.pop()
        omitted = omitted if reply else list(range(len(turn)))
    first, plain = turn[0], all(message.plain for message in turn)
    other = turn[-1] if turn[-1].role != "tool" else NeutralMessage("user", ())
    ordered = [
        NeutralMessage("assistant", tuple(reply), first.name, plain),
        NeutralMessage("tool", tuple(answers)),
        NeutralMessage(other.role if len(turn) == 1 else "user", tuple(rest), other.name, plain),
    ]
    return [message for message in ordered if message.parts], omitted


def _is_blank(part: Part) -> bool:
    return isinstance(part, Text) and not part.text.strip()


def _take(part: Part, unpaired: Counter[str], replying: bool) -> bool:
    """Tell whether a part can be sent, and count a call or result that can as paired."""
    if not isinstance(part, Call | Result):
        return replying or not isinstance(part, Thinking)
    id = part.id if isinstance(part, Call) else part.call_id
    if isinstance(part, Call) != replying or not unpaired[id]:
        return False
    unpaired[id] -= 1
    return True


def _is_only_text(message: NeutralMessage) -> bool:
    parts = message.parts
    return bool(parts) and all(isinstance(part, Text) and not _is_blank(part) for part in parts)
