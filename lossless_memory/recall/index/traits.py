"""What the ranker needs to know of a passage besides its words, worked out as it is indexed."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.messages import content
from lossless_memory.messages.formats.neutral import (
    SYSTEM_ROLES,
    Call,
    Part,
    Result,
    Thinking,
    part_text,
)
from lossless_memory.recall import own_tools
from lossless_memory.recall.index.arrays import Ints
from lossless_memory.text import english, sameness, words
from lossless_memory.text.patterns import lazy_re

_Keys = TypeVar("_Keys", int, Ints)


class PassageTrait:
    """Bits that say what a passage is like."""

    ASKS = 1
    PERSONAL = 2
    TIME = 4
    NUMBER = 8
    NAME = 16
    EMBEDDED = 32
    """It should have a vector."""
    TOOL_CALL = 64
    TOOL_RESULT = 128
    THINKING = 256
    OWN_TOOL = 512
    """Its record is mostly a call to one of this library's tools, or the result of one."""
    INSTRUCTION = 1024
    """Its record is a system or developer prompt, or other text that the host wrote."""
    ONLY_ASKS = 2048
    TASTE = 8192
    """The speaker says what they like or dislike."""
    MONEY = 16384
    FAILURE = 32768
    """It is a tool's result, and tells of an error."""


MACHINERY = PassageTrait.TOOL_CALL | PassageTrait.TOOL_RESULT | PassageTrait.THINKING
"""The traits of what an agent does on the way to its reply."""


_NUMBER = lazy_re(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twice)\b")
_NAME = lazy_re(r" [a-z]+ [A-Z]\w")
_STATEMENT_END = lazy_re(r"[.!;:](?:\s|$)|[。！\n]")
_MONEY = lazy_re(r"[$€£¥₹] ?\d|\d ?(?:[$€£]|dollar|euro|pound|buck|usd|eur\b)")
_FAILURE = lazy_re(r"error\b|exception\b|\b(?:fatal|traceback|failed|denied|exit code [1-9])")
_PART_TRAITS = {
    Call: PassageTrait.TOOL_CALL,
    Result: PassageTrait.TOOL_RESULT,
    Thinking: PassageTrait.THINKING,
}
_FURTHEST_CALL = 32  # Messages between a call and its result, which parallel calls put there.


def of_text(passage: str, text: str) -> int:
    """Return the traits that show in the characters of a passage and of its record's `text`."""
    lowered, stripped = passage.lower(), passage.strip()
    has = {
        PassageTrait.ONLY_ASKS: stripped.endswith(("?", "？"))
        and not _STATEMENT_END.search(stripped),
        PassageTrait.TASTE: english.TASTE.search(lowered),
        PassageTrait.MONEY: _MONEY.search(lowered),
        PassageTrait.ASKS: any(mark in text[-200:] for mark in "?？"),
        PassageTrait.NUMBER: _NUMBER.search(passage),
        PassageTrait.NAME: _NAME.search(passage),
    }
    return sum(trait for trait, present in has.items() if present)


def of_parts(
    record: Record, spans: Sequence[tuple[int, int]], find: Callable[[str], Record | None]
) -> list[int]:
    """Return, for each passage, the trait of the kind of message part that fills most of it."""
    if not isinstance(record, Message) or _is_plain_text(record):
        return [0] * len(spans)
    parts, ours, start = [], 0, 0
    for part in content.parts(record.raw):
        if text := part_text(part):
            parts.append((start, start + len(text), _PART_TRAITS.get(type(part), 0)))
            start += len(text) + 1
            ours += len(text) if _is_ours(part, text, record, find) else 0
    whole = PassageTrait.OWN_TOOL if 2 * ours > start else 0
    whole |= PassageTrait.INSTRUCTION if record.author in SYSTEM_ROLES else 0
    traits, first = [], 0
    for begin, end in spans:
        sizes, n = Counter({0: 0}), first
        while n < len(parts) and parts[n][0] < end:
            sizes[parts[n][2]] += min(end, parts[n][1]) - max(begin, parts[n][0])
            first, n = n, n + 1
        trait = sizes.most_common(1)[0][0]
        if trait == PassageTrait.TOOL_RESULT and _FAILURE.search(record.text[begin:end].lower()):
            trait |= PassageTrait.FAILURE
        traits.append(whole | trait)
    return traits


def has_only_our_results(message: Message, find: Callable[[str], Record | None]) -> bool:
    """Tell whether each part of a message is the result of one of this library's tools."""
    return all(
        isinstance(part, Result) and _is_ours(part, part_text(part), message, find)
        for part in content.parts(message.raw)
    )


def text_key(text: str) -> int:
    """Return a number that texts share if they differ only in case, spacing or punctuation."""
    digest = sameness.digest(sameness.ignoring_punctuation(text), 8)
    return int.from_bytes(digest, "little") >> 1


def key_term(key: _Keys) -> _Keys:
    """Return the term under which the word index files the records with this `text_key`."""
    return key >> (63 - words.TERM_BITS)


def _is_plain_text(message: Message) -> bool:
    return message.author in ("user", "assistant") and message.raw.get("content") == message.text


def _is_ours(part: Part, text: str, message: Message, find: Callable[[str], Record | None]) -> bool:
    if isinstance(part, Call):
        return own_tools.is_call(part.name)
    if isinstance(part, Result):
        name = message.raw.get("name") or _name_of_call(part.call_id, message, find)
        return own_tools.is_result(str(name), text)
    return False


def _name_of_call(id: str, message: Message, find: Callable[[str], Record | None]) -> str:
    for _ in range(_FURTHEST_CALL):
        earlier = find(message.parent or "")
        if not isinstance(earlier, Message):
            break
        message = earlier
        if message.role != "assistant":
            continue
        for part in content.parts(message.raw):
            if isinstance(part, Call) and part.id == id:
                return part.name
    return ""
