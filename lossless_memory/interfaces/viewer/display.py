"""The filters that turn values into words for the templates, which do all the escaping."""

import json
from collections.abc import Callable
from datetime import datetime

from lossless_memory import Message, Note, Record
from lossless_memory.interfaces.viewer import marks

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
    "hop": "tied to a top match",
    "related": "related words",
    "replaced": "replaces a matching note",
    "summary": "only a summary",
}
_FLAGS = {
    "note_superseded": "its note was replaced",
    "superseded": "retired",
    "stale": "its source was replaced",
    "instruction": "a system prompt",
    "memory_tool": "the memory's own tool",
    "abandoned": "on another branch",
}


def author(record: Record) -> str:
    if isinstance(record, Message):
        return record.speaker
    return f"{record.kind} note" if isinstance(record, Note) else record.type.replace("_", " ")


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M}"


def counted(count: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


FILTERS: dict[str, Callable[..., object]] = {
    "around": marks.around,
    "as_mark": marks.to_address,
    "as_spans": marks.from_address,
    "author": author,
    "clipped": clipped,
    "counted": counted,
    "flag": lambda name: _FLAGS.get(name, name.replace("_", " ")),
    "json": lambda value: json.dumps(value, indent=2, ensure_ascii=False),
    "number": "{:,}".format,
    "part_of": marks.part_of,
    "signal": lambda name: _SIGNALS.get(name, name.replace("_", " ")),
    "stretches": marks.stretches,
    "when": when,
}
