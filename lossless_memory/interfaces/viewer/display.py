"""Turn records into plain values for the templates, which do all the escaping."""

import json
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from lossless_memory import Message, Note, Record
from lossless_memory.adapter import Call, Result, Thinking, formats, part_text

_SIGNALS = {
    "fts": "same words",
    "vector": "similar meaning",
    "graph": "same people or things",
    "phrase": "same phrase",
    "context": "nearby messages",
    "speaker": "who said it",
    "date": "when it was said",
    "answer": "kind of answer",
    "form": "length and form",
}


class ShownPart(NamedTuple):
    """A part of a message. One with a `label` is folded under it."""

    label: str | None
    text: str


def parts(message: Message | dict[str, Any]) -> Iterator[ShownPart]:
    """Split a stored message, or one of a context, into its text, thinking, calls and results."""
    raw = message.raw if isinstance(message, Message) else message
    for part in formats.read(raw).parts:
        match part:
            case Call(name=name, arguments=arguments):
                yield ShownPart(f"Calls {name}", arguments)
            case Result():
                yield ShownPart("Tool result", part_text(part))
            case Thinking() if text := part_text(part):
                yield ShownPart("Thinking", text)
            case _ if text := part_text(part):
                yield ShownPart(None, text)


def marked(text: str, spans: Sequence[tuple[int, int]]) -> Iterator[tuple[str, bool]]:
    """Yield the stretches of a text, each with whether it lies in one of the spans."""
    done = 0
    for start, end in spans:
        if done <= start < len(text):
            yield from ((text[done:start], False), (text[start:end], True))
            done = end
    yield text[done:], False


def author(record: Record) -> str:
    if isinstance(record, Message):
        return record.speaker
    return f"{record.kind} note" if isinstance(record, Note) else record.type


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}"


def counted(count: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


FILTERS: dict[str, Callable[..., object]] = {
    "author": author,
    "counted": counted,
    "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    "marked": marked,
    "number": "{:,}".format,
    "parts": parts,
    "signal": lambda name: _SIGNALS.get(name, name.replace("_", " ")),
    "when": when,
}
