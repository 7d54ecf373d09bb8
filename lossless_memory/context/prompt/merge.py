"""Join our own text to the user's messages beside it.

Some chat templates, such as Mistral's and Gemma's, refuse two user messages in a row.
"""

from collections.abc import Iterable

import attrs

from lossless_memory.context.prompt.render import RenderedItem
from lossless_memory.messages.formats.neutral import NeutralMessage


@attrs.frozen
class Turn:
    """Messages that are rendered together. `item` is the stored turn among them, if any."""

    messages: list[NeutralMessage]
    item: RenderedItem | None = None
    starts_injected: bool = False
    ends_injected: bool = False

    @classmethod
    def of(cls, item: RenderedItem) -> "Turn":
        return cls.injected(item.messages[0]) if item.summary else cls(item.messages, item)

    @classmethod
    def injected(cls, message: NeutralMessage) -> "Turn":
        return cls([message], starts_injected=True, ends_injected=True)

    @property
    def is_verbatim(self) -> bool:
        stored = self.item and self.item.is_whole and self.item.messages is self.messages
        return bool(stored)


def merged(turns: Iterable[Turn]) -> list[Turn]:
    result: list[Turn] = []
    for turn in turns:
        if result and must_join(result[-1], turn):
            result[-1] = _joined(result[-1], turn)
        else:
            result.append(turn)
    return result


def prefixed(message: NeutralMessage, turn: Turn) -> Turn:
    """Put our text before a user's turn, without joining that to a user's turn before it."""
    return attrs.evolve(_joined(Turn.injected(message), turn), starts_injected=turn.starts_injected)


def must_join(earlier: Turn, later: Turn) -> bool:
    """Tell whether our text would make two user messages in a row between these turns."""
    last, first = earlier.messages[-1], later.messages[0]
    if first.role != "user" or last.role not in ("user", "tool"):
        return False
    two_speakers = earlier.item and later.item and last.name != first.name
    return (earlier.ends_injected or later.starts_injected) and not two_speakers


def _joined(earlier: Turn, later: Turn) -> Turn:
    *before, last = earlier.messages
    first, *after = later.messages
    if last.role == "tool":  # Results and what follows them are rendered as one turn.
        middle = [last, first]
    else:
        stored = last if earlier.item else first
        parts, plain = last.parts + first.parts, last.plain and first.plain
        middle = [attrs.evolve(stored, parts=parts, plain=plain)]
    messages = [*before, *middle, *after]
    return Turn(messages, earlier.item or later.item, earlier.starts_injected, later.ends_injected)
