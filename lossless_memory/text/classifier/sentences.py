"""Cutting typed text into sentences."""

import re
from collections.abc import Iterator

from lossless_memory.text.patterns import lazy_re

_LONGEST = 400  # Characters. Dictation has no full stops.
_SENTENCE = lazy_re(
    r"""(?=[^\s*•#-]|\*\w)(?:
        \b(?:dr|mrs?|ms|prof|st|mt|vs|e\.g|i\.e|approx)\. | \bno\.(?=\ \d) | (?<![^\n])\d\d?\.
        | "[^"\n]{1,400}[^"\n.!?]" | “[^”\n]{1,400}[^”\n.!?]”
        | [^.!?\n。！？"“] | [.!?](?=[^\s"”)]) | ["“](?![^"”\n]{1,400}[.!?]["”])
    )*+(?:["“][^"”\n]{1,400}[.!?]["”] | [.!?。！？]+["”)]*)?""",
    re.IGNORECASE | re.VERBOSE,
)


def split(text: str) -> Iterator[tuple[int, int]]:
    """Yield the `[start, end)` of each sentence. A quotation stays with the words before it."""
    for found in _SENTENCE.finditer(text):
        start = found.start()
        end = start + len(found[0].rstrip())
        while end - start > _LONGEST:
            cut = _last_break(text, start + _LONGEST // 2, start + _LONGEST)
            yield start, cut
            start = cut + text[cut].isspace()
        if start < end:
            yield start, end


def _last_break(text: str, first: int, last: int) -> int:
    for mark in (", ", " "):
        found = text.rfind(mark, first, last)
        if found >= 0:
            return found + len(mark) - 1
    return last
