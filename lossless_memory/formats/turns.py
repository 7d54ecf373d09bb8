"""Grouping messages into turns, so that a tool call is never parted from its results."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import attrs

from lossless_memory.messages import content
from lossless_memory.messages.content import Call, Part, Result, Text, Thinking
from lossless_memory.records.conversation import Message


@attrs.frozen
class Speech:
    """A message in neither provider's shape. `plain` says that its content was one string."""

    role: str
    parts: tuple[Part, ...]
    name: str | None = None
    plain: bool = True

    @classmethod
    def of(cls, message: Message) -> "Speech":
        raw = message.raw
        name = raw["name"] if isinstance(raw.get("name"), str) else None
        plain = not isinstance(raw.get("content"), list)
        return cls(message.role, tuple(content.parts(raw)), name, plain)

    @property
    def calls(self) -> list[str]:
        found = self.parts if self.role == "assistant" else ()
        return [part.id for part in found if isinstance(part, Call)]

    @property
    def results(self) -> list[str]:
        found = self.parts if self.role != "assistant" else ()
        return [part.call_id for part in found if isinstance(part, Result)]

    @property
    def only_talks(self) -> bool:
        return bool(self.parts) and all(
            isinstance(p, Text) and not _is_blank(p) for p in self.parts
        )


def group_turns(messages: Iterable[Message]) -> Iterator[list[Message]]:
    """Split messages into turns: one message, or a reply's pieces with their tool results.

    Results pair with the calls of their own turn, since hosts reuse call ids.
    """
    turn: list[Message] = []
    waiting: list[str] = []
    for message in messages:
        speech = Speech.of(message)
        belongs = waiting and (speech.calls or any(id in waiting for id in speech.results))
        if turn and not (belongs or _same_reply(turn[-1], message)):
            yield turn
            turn, waiting = [], []
        turn.append(message)
        waiting += speech.calls
        for id in speech.results:
            if id in waiting:
                waiting.remove(id)
    if turn:
        yield turn


def _same_reply(earlier: Message, later: Message) -> bool:
    """Tell whether a log split one reply in two, as Claude Code's does at every block."""
    if earlier.role != "assistant" or later.role != "assistant":
        return False
    if earlier.raw.get("id") is not None and earlier.raw["id"] == later.raw.get("id"):
        return True
    found = content.parts(earlier.raw)
    return bool(found) and isinstance(found[-1], Thinking)


def pair(turn: Sequence[Speech]) -> tuple[list[Speech], list[int]]:
    """Order a turn as providers require: the reply, then its results, then what came with them.

    Also returns the indexes of the messages that lost an orphaned call or result, or were empty.
    """
    if len(turn) == 1 and turn[0].only_talks:  # Most turns, and there is nothing to order.
        return list(turn), []
    called = Counter(id for speech in turn for id in speech.calls)
    pairs = called & Counter(id for speech in turn for id in speech.results) if called else called
    calls, results = Counter(pairs), Counter(pairs)
    reply: list[Part] = []
    answers: list[Part] = []
    rest: list[Part] = []
    omitted = []
    for index, speech in enumerate(turn):
        replying = speech.role == "assistant"
        said = [part for part in speech.parts if not _is_blank(part)]
        kept = [part for part in said if _take(part, calls if replying else results, replying)]
        if len(kept) < len(said) or (not kept and len(turn) == 1):
            omitted.append(index)
        for part in kept:
            (reply if replying else answers if isinstance(part, Result) else rest).append(part)
    while reply and isinstance(reply[-1], Thinking):  # Reasoning must lead to something.
        reply.pop()
        omitted = omitted if reply else list(range(len(turn)))
    opener, plain = turn[0], all(speech.plain for speech in turn)
    other = turn[-1] if turn[-1].role != "tool" else Speech("user", ())
    ordered = [
        Speech("assistant", tuple(reply), opener.name, plain),
        Speech("tool", tuple(answers)),
        Speech(other.role if len(turn) == 1 else "user", tuple(rest), other.name, plain),
    ]
    return [speech for speech in ordered if speech.parts], omitted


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
