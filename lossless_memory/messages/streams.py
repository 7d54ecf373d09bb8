"""A reply that Gemini streamed is a message for each chunk, cut even in a word or a key."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from lossless_memory.messages import formats, redaction
from lossless_memory.messages.formats.neutral import Json, Opaque, Text, Thinking
from lossless_memory.messages.redaction.values import MARKER_START, Secret
from lossless_memory.messages.turns import Stored
from lossless_memory.text.patterns import lazy_re

WORD_START = "word_start"
"""The metadata of a chunk that finishes a word. It has the word's start, for search."""

LONGEST_WORD = 40
LONGEST_SECRET = 4_000

_LAST_WORD = lazy_re(r"\w+\Z")
_LAST_MARKER = lazy_re(re.escape(MARKER_START) + r"([^\]]+)\]\Z")
_REST_OF_SECRET = lazy_re(r"""[^\s"'`,;()\[\]]*[\w=]""")


def is_chunk(raw: Json) -> bool:
    return raw.get("role") == "model"


def text_of(chunk: Json) -> str:
    """Return what a chunk adds to the reply's text. A call or an image is a line break."""
    return "".join(_texts(chunk))


def text_before(parent: str | None, find: Callable[[str], Stored | None], characters: int) -> str:
    """Return the end of the text that was streamed up to the message `parent`."""
    text = ""
    while parent is not None and len(text) < characters:
        message = find(parent)
        if message is None or not is_chunk(message.raw):
            break
        text, parent = text_of(message.raw) + text, message.parent
    return text[-characters:]


def word_start(before: str, chunk: Json) -> Json:
    """Return the metadata for a chunk that follows the text `before`."""
    word = _LAST_WORD.search(before[-LONGEST_WORD:])
    return {WORD_START: word[0]} if word and text_of(chunk)[:1].isalnum() else {}


def without_secrets(messages: Sequence[Json], before: str = "") -> list[Json]:
    """Redact each run of chunks as one text. A message that has no part of a secret is not copied.

    `before` is the text that was stored just before the first, and cannot be changed any more.
    """
    redacted: list[Json] = []
    for is_stream, group in groupby(messages, is_chunk):
        run = list(group)
        redacted += _redacted_run(run, before) if is_stream else run
        before = ""
    return redacted


def _texts(chunk: Json) -> Iterator[str]:
    """Yield a text for each of a chunk's parts."""
    for part in formats.read(chunk).parts:
        if isinstance(part, Text):
            yield part.text
        elif isinstance(part, Thinking) or (isinstance(part, Opaque) and not part.text):
            yield ""
        else:
            yield "\n"


def _redacted_run(chunks: Sequence[Json], before: str) -> Iterator[Json]:
    texts = [list(_texts(chunk)) for chunk in chunks]
    pieces = [text for each in texts for text in each if text.strip()]
    is_cut = len(pieces) + bool(before) > 1
    secrets = _secrets(before, "".join(map("".join, texts))) if is_cut else []
    start = 0
    for chunk, own in zip(chunks, texts, strict=True):
        for n, text in enumerate(own):
            redacted = _with_markers(text, start, secrets) if text.strip() else text
            start += len(text)
            if redacted != text:
                parts = list(chunk["parts"])
                parts[n] = redacted if isinstance(parts[n], str) else parts[n] | {"text": redacted}
                chunk = chunk | {"parts": parts}
        yield chunk


def _secrets(before: str, text: str) -> list[Secret]:
    """Return the secrets that reach into `text`. One that begins `before` it starts below 0."""
    found = redaction.find_secrets(before + text)
    secrets = [Secret(start - len(before), stop - len(before), kind) for start, stop, kind in found]
    marker, rest = _LAST_MARKER.search(before), _REST_OF_SECRET.match(text)
    if marker and rest:  # The start alone was enough to be redacted.
        secrets.append(Secret(-1, rest.end(), marker[1]))
    return secrets


def _with_markers(text: str, offset: int, secrets: Sequence[Secret]) -> str:
    """Redact a piece of a text that starts at `offset`."""
    own = [
        Secret(max(start - offset, 0), stop - offset, kind)
        for start, stop, kind in secrets
        if start < offset + len(text) and stop > offset
    ]
    return redaction.with_markers(text, own)
