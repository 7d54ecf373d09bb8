"""How a record looks in a terminal: a line about it, then its text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from lossless_memory import Message, Note, Record, Source, Summary, Supersession
from lossless_memory.interfaces.cli.terminal import Span, count, say, when

_SPACES = re.compile(r"\s+")

ShownText: TypeAlias = tuple[Record, str]


def heading(record: Record, flags: Iterable[str] = ()) -> list[Span]:
    """Say who said it or what it is, when, where, and under which id."""
    what, details = record.type, []
    if isinstance(record, Message):
        what, details = record.speaker, [record.conversation, record.external_id or ""]
    elif isinstance(record, Summary):
        what = f"summary of {count(record.messages, 'message')}"
        details = [f"since {when(record.since)}"]
    elif isinstance(record, Note):
        what, details = record.kind, [f"#{tag}" for tag in record.tags]
        details.append("pinned" if record.pinned else "")
    elif isinstance(record, Supersession):
        what = "reinstated" if record.restored else "superseded"
        details = [record.target, f"by {record.by}" if record.by else ""]
    elif isinstance(record, Source):
        details = [record.path or ""]
    marks = dict.fromkeys([*flags, *getattr(record, "flags", ())])
    parts = [
        (what, "bold"),
        (when(record.at), ""),
        (record.id, "cyan"),
        *((detail, "dim") for detail in details if detail),
        *((f"[{mark.replace('_', ' ')}]", "yellow") for mark in marks),
    ]
    # On one line whatever they hold, so that a name cannot pose as another record.
    return [span for text, style in parts for span in ("  ", (" ".join(text.split()), style))][1:]


def show(record: Record, text: str | None = None) -> None:
    say(*heading(record))
    text = record.text if text is None else text
    if text:
        say(text, indent=2)


def show_all(passages: Iterable[ShownText]) -> None:
    for n, (record, text) in enumerate(passages):
        if n:
            say()
        show(record, text)


def excerpt(text: str, marked: Sequence[tuple[int, int]], most: int) -> list[Span]:
    """Return about `most` characters on one line, from near the first marked span."""
    first = marked[0][0] if marked else 0
    start = max(0, min(first - most // 4, len(text) - most))
    if start:  # Begin at a word, if one starts before the span.
        start = max(start, text.find(" ", start, first) + 1)
    stop = start + most
    if stop < len(text):
        stop = max(text.rfind(" ", stop - most // 8, stop), 0) or stop
    spans: list[tuple[str, str]] = [("…" if start else "", "dim")]
    for begin, end in marked:
        if start <= begin < stop:
            spans += [(text[start:begin], ""), (text[begin : min(end, stop)], "bold magenta")]
            start = min(end, stop)
    spans += [(text[start:stop], ""), ("…" if stop < len(text) else "", "dim")]
    return [(_SPACES.sub(" ", part), style) for part, style in spans]


def pages(records: Iterable[Record], size: int) -> Iterator[list[ShownText]]:
    """Group records into pages of `size` characters. Only one larger than a page is split."""
    page: list[ShownText] = []
    left = size
    for record in records:
        for start in range(0, len(record.text) or 1, size):
            text = record.text[start : start + size]
            if page and len(text) > left:
                yield page
                page, left = [], size
            page.append((record, text))
            left -= len(text)
    yield page
