"""One record's supersessions in time. Times are microseconds."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

FOREVER = 2**63


class SupersessionEvent(NamedTuple):
    """A `Supersession` without its reason. Events sort in the order in which they apply."""

    at: int
    seq: int
    by: str | None
    restored: bool


def in_force(events: Sequence[SupersessionEvent], moment: int) -> SupersessionEvent | None:
    """Return the event by which a record is superseded at `moment`, if it is."""
    applied = bisect_right(events, (moment, FOREVER))
    return events[applied - 1] if applied and not events[applied - 1].restored else None


def end_of(events: Sequence[SupersessionEvent], moment: int) -> int:
    """Return when the first event after `moment` takes over."""
    return next((event.at for event in events if event.at > moment), FOREVER)


def leads_to(
    timelines: Mapping[str, Sequence[SupersessionEvent]],
    start: str,
    goal: str,
    since: int,
    until: int,
) -> bool:
    """Tell whether, at some moment of a period, replacements lead from `start` to `goal`."""
    stack, seen = [(start, since, until)], set()
    while stack:
        id, since, until = step = stack.pop()
        if id == goal:
            return True
        if step not in seen:
            seen.add(step)
            stack.extend(_replacements(timelines.get(id, ()), since, until))
    return False


def _replacements(
    events: Sequence[SupersessionEvent], since: int, until: int
) -> Iterator[tuple[str, int, int]]:
    for event in reversed(events):
        begin = max(event.at, since)
        if event.by and begin < until:
            yield event.by, begin, until
        until = min(until, event.at)
