"""Which parts of a message the user typed: no envelope, attachment, code, tag or quoted block."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lossless_memory.journal.records.conversation import Message
from lossless_memory.messages import content
from lossless_memory.messages.formats.neutral import Instruction, Text, part_text
from lossless_memory.text import envelopes
from lossless_memory.text.patterns import lazy_re

Span = tuple[int, int]

_OPENING_TAG = lazy_re(r"<([a-zA-Z][\w:-]*+)[^<>]*+>")
_CLOSING_TAG = lazy_re(r"</[\w:-]++>")
_SET_APART = lazy_re(r"(```|~~~|\"\"\").*?(?:\1|\Z)|^(?:>|    (?![-*•])|\t)[^\n]*", re.S | re.M)


class OwnWords(NamedTuple):
    """The stretches of `Message.text` that a person typed, and their name if it is known."""

    spans: list[Span]
    speaker: str | None


def own_words(message: Message) -> OwnWords:
    from lossless_memory.facts.statements.senders import named_sender  # It loads numpy.

    speaker = None if message.speaker == message.author else message.speaker
    spans: list[Span] = []
    for offset, text in _texts(message):
        typed = envelopes.unwrap(text)
        speaker = speaker or typed.sender
        skipped = 0
        if not speaker and not spans:
            speaker, skipped = named_sender(typed.text)
        offset, said = offset + typed.start + skipped, typed.text[skipped:]
        for start, end in _outside(list(_tagged(said)), len(said)):
            blocks = [found.span() for found in _SET_APART.finditer(said[start:end])]
            first = offset + start
            spans += [(first + a, first + b) for a, b in _outside(blocks, end - start)]
    return OwnWords(spans, speaker)


def _texts(message: Message) -> Iterator[tuple[int, str]]:
    """Yield each text part of a user's message, with its place in `Message.text`."""
    if message.author != "user":
        return
    position = 0
    for part in content.parts(message.raw):
        text = part_text(part)
        start = message.text.find(text, position)
        if start >= 0 and not isinstance(part, Instruction):
            position = start + len(text)
            if isinstance(part, Text):
                yield start, text


def _tagged(text: str) -> Iterator[Span]:
    """Yield what is between tags, such as a host's reminder.

    A tag that is never closed runs to the end if it begins a line. Otherwise it is `List<String>`.
    """
    position, closed = 0, set(_CLOSING_TAG.findall(text))
    while tag := _OPENING_TAG.search(text, position):
        position, closing = tag.end(), f"</{tag[1]}>"
        end = text.find(closing, position) if closing in closed else -1
        if end >= 0:
            position = end + len(closing)
            yield tag.start(), position
        elif tag.start() == 0 or text[tag.start() - 1] == "\n":
            yield tag.start(), len(text)
            return
        else:
            closed.discard(closing)


def _outside(spans: list[Span], length: int) -> list[Span]:
    edges = [0, *(edge for span in spans for edge in span), length]
    return [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
