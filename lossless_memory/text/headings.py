"""Finding a text's headings, and those under which any place in it stands."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from lossless_memory.text.patterns import lazy_re

MARKDOWN_LEVELS = 6

# Fenced code is matched only so that the comments in it are passed over.
_CANDIDATE = lazy_re(
    r"(?ms)^ {0,3}(?P<fence>```|~~~).*?(?:^ {0,3}(?P=fence)|\Z)"
    r"|^(?P<marks>#{1,6}) (?P<marked>[^\n]{1,160})$"
    r"|^(?P<underlined>\w[^\n]{0,160})\n(?P<line>={3,}|-{3,})\r?$"
    r"|(?:\A|(?<=\n\n)|(?<=\n\r\n))(?P<alone>[\w*][^\n]{1,70})$(?=\n)"
)
_BOLD = lazy_re(r"\*\*[^*]+\*\*:?")
_NUMBERED = lazy_re(r"(\d+(?:\.\d+)*)\.? +[^\W\d_]")
# A line that only looks like a heading ranks below all of Markdown's.
_IN_CAPITALS, _PLAIN = 7, 20
_MOST_WORDS = 8


class Heading(NamedTuple):
    """A heading's place in the text. Level 1 is the outermost."""

    start: int
    end: int
    level: int
    title: str


class Outline:
    """A text's headings: Markdown's, and short lines that stand alone, as plain text has them."""

    def __init__(self, text: str) -> None:
        self.headings = list(_headings(text))
        self._starts = [heading.start for heading in self.headings]
        self._paths: list[tuple[Heading, ...]] = [()]
        for heading in self.headings:
            outer = (each for each in self._paths[-1] if each.level < heading.level)
            self._paths.append((*outer, heading))

    def above(self, position: int) -> tuple[str, ...]:
        """Return the earlier headings under which a place stands, outermost first."""
        path = self._paths[bisect_right(self._starts, position)]
        return tuple(heading.title for heading in path if heading.start < position)

    def within(self, start: int, end: int) -> list[Heading]:
        """Return the headings that begin in `[start, end)`."""
        first, stop = (bisect_right(self._starts, edge - 1) for edge in (start, end))
        return self.headings[first:stop]


def _headings(text: str) -> Iterator[Heading]:
    for found in _CANDIDATE.finditer(text):
        level = _level(found)
        if level:
            title = found["marked"] or found["underlined"] or found["alone"]
            yield Heading(found.start(), found.end(), level, title.strip().strip("*:").strip())


def _level(found: re.Match[str]) -> int | None:
    if found["marks"]:
        return len(found["marks"])
    if found["line"]:
        return 1 if found["line"].startswith("=") else 2
    if found["alone"]:
        followed_by_gap = found.string.startswith(("\n\n", "\n\r\n"), found.end())
        return _level_of_lone_line(found["alone"].strip(), followed_by_gap=followed_by_gap)
    return None


def _level_of_lone_line(line: str, *, followed_by_gap: bool) -> int | None:
    if _BOLD.fullmatch(line):
        return _PLAIN
    if len(line.split()) > _MOST_WORDS or not (line[-1].isalnum() or line[-1] == ")"):
        return None
    numbered = _NUMBERED.match(line)
    if numbered and (followed_by_gap or "." in numbered[1]):  # Otherwise it begins a list.
        return _IN_CAPITALS + 1 + numbered[1].count(".")
    if line.isupper():
        return _IN_CAPITALS
    return _PLAIN if followed_by_gap and line[0].isupper() else None
