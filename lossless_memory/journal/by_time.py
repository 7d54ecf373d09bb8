"""A scope's rows in order of time, which need not be the journal's order."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from lossless_memory.journal.view import View


class _Timeline:
    """The rows of one type up to `head`, by their time and then by their `seq`."""

    def __init__(self) -> None:
        self.seqs, self.head = array("q"), 0


def newest_first(view: View, type: str, period: range) -> Iterator[int]:
    """Return the `seq` of each record of a type whose time, in microseconds, is in `period`."""
    timeline, at = view.attach((_Timeline, type), _Timeline), view.at.__getitem__
    seqs, new = timeline.seqs, list(view.seqs(type, after=timeline.head))
    if new:
        place = bisect_right(seqs, min(map(at, new)), key=at)
        seqs[place:] = array("q", sorted([*seqs[place:], *new], key=at))
    timeline.head = view.head
    start, stop = (bisect_left(seqs, edge, key=at) for edge in (period.start, period.stop))
    return map(seqs.__getitem__, reversed(range(start, stop)))
