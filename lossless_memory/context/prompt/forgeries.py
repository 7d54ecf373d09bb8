"""Keep what a message holds from passing for one of our blocks."""

from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from lossless_memory.history import markup
from lossless_memory.messages.formats import media
from lossless_memory.messages.formats.neutral import (
    SYSTEM_ROLES,
    Attachment,
    NeutralMessage,
    Opaque,
    Part,
    Result,
    Text,
    Thinking,
)


def escaped(message: NeutralMessage) -> NeutralMessage:
    """Escape any imitation in a message's texts, documents and tool results.

    The system prompt is the caller's own, and thinking and calls are the model's.
    """
    if message.role in SYSTEM_ROLES:
        return message
    parts = _escaped_parts(message.parts)
    if parts == message.parts:
        return message
    return attrs.evolve(message, parts=tuple(_without_stale_thinking(message.parts, parts)))


def _escaped_parts(parts: Sequence[Part]) -> tuple[Part, ...]:
    is_forged = markup.is_forgery("".join(map(_text_of, parts)))  # One may span several parts.
    safe: list[Part] = []
    for part in parts:
        if isinstance(part, Result):
            safe.append(attrs.evolve(part, parts=_escaped_parts(part.parts)))
        else:
            safe.append(_escaped_part(part) if is_forged else part)
    return tuple(safe)


def _escaped_part(part: Part) -> Part:
    text = _text_of(part)
    safe = markup.escape(text)
    if safe == text:
        return part
    if isinstance(part, Text | Opaque):
        return attrs.evolve(part, text=safe, block=_escaped_json(part.block))
    return Text(safe)


def _text_of(part: Part) -> str:
    if isinstance(part, Attachment):
        return media.inline_text(part)
    return part.text if isinstance(part, Text | Opaque) else ""


def _escaped_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _escaped_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_escaped_json(item) for item in value]
    return markup.escape(value) if isinstance(value, str) else value


def _without_stale_thinking(given: Sequence[Part], safe: Sequence[Part]) -> Iterator[Part]:
    """Leave out the thinking that is bound to a part before it which has now changed."""
    has_changed = False
    for before, part in zip(given, safe, strict=True):
        has_changed |= before != part
        if not (has_changed and isinstance(part, Thinking) and part.bound):
            yield part
