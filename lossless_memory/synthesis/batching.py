"""Laying records out for a model, in batches that fit one call."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from lossless_memory.history.markup import day, indent
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.display import with_warning
from lossless_memory.journal.records.notes import Note
from lossless_memory.messages import content
from lossless_memory.messages.tokens.budget import batched
from lossless_memory.messages.tokens.estimate import clip
from lossless_memory.protocols import CountTokens
from lossless_memory.text.english import WEEKDAYS
from lossless_memory.text.times import local

_INSTRUCTIONS = 350  # Tokens, for the longest of our prompts.
_LONGEST_LABEL = 64


class PromptItem(NamedTuple):
    """One record as a model sees it, or a part of one. A whole record is its own `last` part."""

    id: str
    label: str
    text: str
    last: bool = True

    @classmethod
    def of(cls, record: Record, text: str | None = None, zone: tzinfo = UTC) -> "PromptItem":
        what = record.kind if isinstance(record, Note) else record.type
        what = record.speaker if isinstance(record, Message) else what
        return cls.dated(record.id, record.at, what, with_warning(record, text), zone)

    @classmethod
    def dated(cls, id: str, at: datetime, what: str, text: str, zone: tzinfo = UTC) -> "PromptItem":
        return cls._labelled(id, f"{local(at, zone):%Y-%m-%d %H:%M}", what, text)

    @classmethod
    def of_day(cls, id: str, at: datetime, what: str, text: str, zone: tzinfo) -> "PromptItem":
        """Like `dated`, with the weekday in place of the time, to tell "next Friday" by."""
        return cls._labelled(id, day(local(at, zone).date()), what, text)

    @classmethod
    def _labelled(cls, id: str, when: str, what: str, text: str) -> "PromptItem":
        return cls(id, f"[{id}] {when} {label(what)}: ", content.without_base64(text))

    def cost(self, count: CountTokens) -> int:
        """Return its tokens in a listing, with the end of its line."""
        return count(str(self)) + 1

    def __str__(self) -> str:
        return self.label + indent(self.text)


def label(name: str) -> str:
    """Return a speaker's or a kind's name, short and on one line."""
    return " ".join(name[:_LONGEST_LABEL].split())


def today_line(now: datetime, zone: tzinfo) -> str:
    today = now.astimezone(zone).date()
    return f"Today is {WEEKDAYS[today.weekday()].title()}, {today}."


def listing(items: Iterable[PromptItem]) -> str:
    return "\n".join(map(str, items))


def record_tokens(prompt_tokens: int) -> int:
    """Return how many tokens of records go into a prompt of this size."""
    return max(prompt_tokens - _INSTRUCTIONS, prompt_tokens // 2)


def batches(
    items: Iterable[PromptItem], tokens: int, count: CountTokens
) -> Iterator[list[PromptItem]]:
    """Yield runs of items that fit `tokens`. An item that is too long goes in parts, all of it."""
    parts = (part for item in items for part in _parts(item, tokens, count))
    return batched(parts, tokens, lambda part: part.cost(count))


def _parts(item: PromptItem, tokens: int, count: CountTokens) -> Iterator[PromptItem]:
    rest = item.text
    while True:
        text = clip(rest, tokens, lambda part: item._replace(text=part).cost(count))
        text = text or rest[:tokens]
        rest = rest[len(text) :]
        yield item._replace(text=text, last=not rest)
        if not rest:
            return
