"""Showing a text that is too long by its outline, its start and its end, or a page at a time."""

import json
import re

import attrs

from lossless_memory.history.markup import ELLIPSIS
from lossless_memory.journal.records.base import Record
from lossless_memory.messages.tokens.estimate import clip
from lossless_memory.protocols import CountTokens
from lossless_memory.text import validation

_HEADING = re.compile(
    r"^(?:#{1,3} |(?:async )?def |class |diff --git |={3,} )\S.{0,60}", re.MULTILINE
)
_OUTLINE_ITEMS = 24


@attrs.frozen(kw_only=True)
class Page:
    """Part of a record's text. Read on from `next_offset` until that is None."""

    text: str
    offset: int
    next_offset: int | None
    characters: int


def page(record: Record, offset: int, tokens: int, count: CountTokens) -> Page:
    offset = validation.integer(offset, "offset", least=0, most=len(record.text))
    rest = record.text[offset:]
    text = clip(rest, validation.integer(tokens, "tokens"), count) or rest[:1]
    more = offset + len(text) if len(text) < len(rest) else None
    return Page(text=text, offset=offset, next_offset=more, characters=len(record.text))


def shorten(text: str, tokens: int, count: CountTokens) -> str:
    """Return `text` if it fits in `tokens`, and otherwise an excerpt of about that size."""
    if tokens <= 0:
        return ELLIPSIS
    if count(text) <= tokens:
        return text
    shape = clip(outline(text), tokens // 4, count)
    start = clip(text, tokens // 2, count)
    end = clip(text[: len(start) : -1], tokens // 5, lambda part: count(part[::-1]))[::-1]
    return "\n".join(filter(None, [shape, start, ELLIPSIS, end]))


def outline(text: str) -> str:
    """Describe a text's structure: a JSON value's keys, or else its lines and headings."""
    try:
        value = json.loads(text) if text.lstrip()[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        value = None
    if value:
        return f"Outline: JSON {_describe(value, depth=2)}"
    headings = _HEADING.findall(text)
    spread = headings[:: len(headings) // _OUTLINE_ITEMS + 1]
    lines = text.count("\n") + 1
    return "; ".join([f"Outline: {lines:,} lines", *spread]) if lines > 1 else ""


def _describe(value: object, depth: int) -> str:
    if isinstance(value, list):
        first = _describe(value[0], depth - 1) if value and depth else ""
        return f"[{len(value):,} items{first and ', the first ' + first}]"
    if isinstance(value, dict) and depth:
        keys = list(value)[:_OUTLINE_ITEMS]
        shown = (f"{key[:40]} {_describe(value[key], depth - 1)}".strip() for key in keys)
        return "{" + ", ".join([*shown, ELLIPSIS] if len(value) > len(keys) else shown) + "}"
    return ""
