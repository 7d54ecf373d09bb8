"""Read the text that JSON holds behind escapes, such as `J\\u00fcrgen` in a tool's result."""

import json
import re
from bisect import bisect_right

import attrs

_ESCAPE = re.compile(
    r"\\u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}|\\u[\da-fA-F]{4}|\\[\"\\/nrt]",
    re.ASCII,
)


@attrs.frozen
class Unescaped:
    """A text with one level of escapes read, and the way back to places in the original."""

    text: str
    _ends: list[int]
    """Where in `text` each character that was an escape ends, after a leading 0."""
    _original_ends: list[int]

    def original(self, position: int) -> int:
        """Return the place in the original text that `position` in this one stands for."""
        n = bisect_right(self._ends, position) - 1
        return self._original_ends[n] + position - self._ends[n]


def unescape(text: str) -> Unescaped | None:
    """Return `text` with its JSON escapes read, or None if it has none."""
    if "\\" not in text:
        return None
    parts, ends, original_ends = [], [0], [0]
    for found in _ESCAPE.finditer(text):
        parts += [text[original_ends[-1] : found.start()], json.loads(f'"{found[0]}"')]
        ends.append(ends[-1] + found.start() - original_ends[-1] + 1)
        original_ends.append(found.end())
    if not parts:
        return None
    return Unescaped("".join([*parts, text[original_ends[-1] :]]), ends, original_ends)
