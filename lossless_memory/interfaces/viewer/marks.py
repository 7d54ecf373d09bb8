"""The stretches of a text that a search matched, and how an address carries them."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

Spans: TypeAlias = Sequence[tuple[int, int]]

_LEAD = 200
_MOST_IN_ADDRESS = 20


class Snippet(NamedTuple):
    """A part of a text. It has "…" wherever the text goes on."""

    text: str
    spans: Spans


def to_address(spans: Spans, start: int = 0) -> str:
    """Write the spans of a passage that begins at `start`. Without any, it is that place."""
    in_record = shifted(spans[:_MOST_IN_ADDRESS] or [(0, 0)], start)
    return ".".join(f"{begin}-{end}" for begin, end in in_record)


def from_address(written: str | None, text: str) -> Spans:
    """Read what `to_address` wrote, as far as it lies in the text."""
    pairs = re.findall(r"([0-9]{1,9})-([0-9]{1,9})", written or "")
    return sorted((int(begin), int(end)) for begin, end in pairs if int(begin) < len(text))


def shifted(spans: Spans, by: int) -> Spans:
    return [(begin + by, end + by) for begin, end in spans]


def start_before(spans: Spans) -> int:
    """Return where to begin reading, so that the first span comes soon."""
    return max(0, spans[0][0] - _LEAD) if spans else 0


def around(text: str, spans: Spans, length: int) -> Snippet:
    """Return up to `length` characters of a text, from a little before its first span."""
    start = start_before(spans)
    return part_of(text, start, text[start : start + length], shifted(spans, -start))


def part_of(text: str, start: int, part: str, spans: Spans) -> Snippet:
    """Return the `part` of a text that begins at `start`. The `spans` lie in that part."""
    before = "…" if start else ""
    after = "…" if start + len(part) < len(text) else ""
    return Snippet(before + part + after, shifted(spans, len(before)))


def stretches(text: str, spans: Spans) -> Iterator[tuple[str, bool]]:
    """Yield the stretches of a text, each with whether it lies in one of the spans."""
    done = 0
    for start, end in spans:
        if done <= start < min(end, len(text)):
            yield text[done:start], False
            yield text[start:end], True
            done = end
    yield text[done:], False
