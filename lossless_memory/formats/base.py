"""What a format must do, and the token counting that all formats share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from lossless_memory.formats.neutral import (
    Attachment,
    Call,
    Json,
    NeutralMessage,
    Part,
    Result,
    Text,
    Thinking,
)
from lossless_memory.protocols import CountTokens

_FRAMING_TOKENS = 4  # What a chat template puts around a message, a call or a result.
_IMAGE_TOKENS = 1_600  # The most that Anthropic bills for an image, and above OpenAI's usual.
_FILE_CHARS_PER_TOKEN = 40  # A guess that is high for PDFs and sound; providers decode these.


class MessageFormat(ABC):
    """Reads one provider's messages, and renders any message for that provider."""

    name: str
    opener: str | None = None
    """What to say for the user when the assistant spoke first, if the provider refuses that."""
    id_suffix = ""
    """The longest text that `request` may add to a call's id."""

    @abstractmethod
    def matches(self, raw: Json) -> bool: ...

    @abstractmethod
    def check(self, raw: Json, where: str) -> None:
        """Raise `InvalidInput` unless `read` can take the message. `where` names it."""

    @abstractmethod
    def read(self, raw: Json) -> NeutralMessage: ...

    @abstractmethod
    def render(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        """Return one turn, as `pair` has ordered it, as request messages."""

    def request(
        self, system: Sequence[NeutralMessage], messages: list[Json]
    ) -> tuple[str | None, list[Any]]:
        """Return a context's `system` and `messages`, given its prompt and its rendered turns."""
        return None, [*self.render(system), *messages]

    def system_cost(self, system: Sequence[NeutralMessage], count: CountTokens) -> int:
        return self.cost(self.render(system), count)

    def cost(self, rendered: Iterable[Json], count: CountTokens) -> int:
        """Return the tokens that rendered messages take, erring high."""
        return sum(
            _FRAMING_TOKENS
            + (count(message.name) + 1 if message.name else 0)
            + sum(self.part_cost(part, count) for part in message.parts)
            for message in map(self.read, rendered)
        )

    def part_cost(self, part: Part, count: CountTokens) -> int:
        match part:
            case Text(text):
                return count(text)
            case Thinking(text):
                return count(text or str(part.block.get("data")))
            case Call(id, name, arguments):
                return _FRAMING_TOKENS + count(id + self.id_suffix) + count(name) + count(arguments)
            case Result(id, parts):
                inner = sum(self.part_cost(part, count) for part in parts)
                return _FRAMING_TOKENS + count(id + self.id_suffix) + inner
            case Attachment("image"):
                return _IMAGE_TOKENS
        written = json.dumps(part.block, ensure_ascii=False)
        if isinstance(part, Attachment) and part.kind:
            return max(_IMAGE_TOKENS, len(written) // _FILE_CHARS_PER_TOKEN)
        return count(written)


def original_ids(text: str) -> str:
    """Take off the numbers that `request` gave to call ids that were used again."""
    return re.sub(r"_dup\d+\b", "", text)
