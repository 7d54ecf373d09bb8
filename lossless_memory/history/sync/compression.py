"""Keep active what a host left out of its history, beside what it wrote in its place.

A compressed history usually reads: its first turns, the host's summary, the last turns, new ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

from lossless_memory.history.index import MessageRef
from lossless_memory.history.matching import Matcher
from lossless_memory.history.strip_injected import Entry
from lossless_memory.history.sync.alignment import is_more_than_a_repeat
from lossless_memory.history.sync.branch import NewBranch

_MOST_DROPPED_AT_END = 16


class _Tail(NamedTuple):
    """The last turns that the host kept: where they start in `missing` and in `rest`."""

    stored: int
    sent: int
    length: int


def keep_both(
    branch: NewBranch, missing: list[MessageRef], rest: list[Entry], *, mark_dropped: bool
) -> None:
    """Put all of `missing` on the branch, with the new entries of `rest` where they belong.

    With `mark_dropped`, later histories are not expected to hold what this one lacks.
    """
    matcher = branch.matcher
    if mark_dropped:
        tail = _tail_near_end(matcher, missing, rest)
    else:
        tail = _tail_at_end(matcher, missing, rest)
    before_tail = missing[: tail.stored]
    dropped = {ref.id for ref in (*before_tail, *missing[tail.stored + tail.length :])}

    # Before the tail, the host's own text goes in front of the next message that it kept.
    written: list[Entry] = []
    done = 0
    for entry in rest[: tail.sent]:
        later = range(done, len(before_tail))
        kept = next((n for n in later if matcher.same(before_tail[n], entry)), None)
        if kept is None:
            written.append(entry)
            continue
        branch.keep(before_tail[done:kept])
        branch.extend(written)
        branch.keep([before_tail[kept]])
        dropped.remove(before_tail[kept].id)
        written = []
        done = kept + 1
    branch.keep(before_tail[done:])
    branch.extend(written)

    branch.keep(missing[tail.stored :])
    branch.extend(rest[tail.sent + tail.length :])
    if mark_dropped:
        branch.dropped |= dropped


def _tail_at_end(matcher: Matcher, missing: Sequence[MessageRef], rest: Sequence[Entry]) -> _Tail:
    """Find the longest end of `missing` among the entries. It may be empty."""
    longest, end = 0, 0
    for stop in range(1, len(rest) + 1):
        most, length = min(stop, len(missing)), 0
        while length < most and matcher.same(missing[-1 - length], rest[stop - 1 - length]):
            length += 1
        if length > longest:
            longest, end = length, stop
        if longest == len(missing):
            break
    return _Tail(len(missing) - longest, end - longest, longest)


def _tail_near_end(matcher: Matcher, missing: Sequence[MessageRef], rest: Sequence[Entry]) -> _Tail:
    """Like `_tail_at_end`, but the host may also have dropped or changed the last few messages."""
    at_end = _tail_at_end(matcher, missing, rest)
    if at_end.length:
        return at_end
    for cut in range(1, min(_MOST_DROPPED_AT_END, len(missing))):
        tail = _tail_at_end(matcher, missing[:-cut], rest)
        if tail.length and is_more_than_a_repeat(missing[tail.stored], tail.length):
            return tail
    return at_end
