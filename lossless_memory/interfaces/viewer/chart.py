"""The bars of the activity chart, from counts by day."""

from collections.abc import Mapping
from datetime import date, timedelta

import attrs

_MOST_BARS = 60
_FEWEST_BARS = 14


@attrs.frozen
class Bar:
    """`count` things happened from the day `since` and before `until`."""

    since: date
    until: date
    count: int

    @property
    def last(self) -> date:
        return self.until - timedelta(days=1)


def bars(by_day: Mapping[date, int]) -> list[Bar]:
    """Return bars of equal length that cover the days, with empty ones for the gaps."""
    if not by_day:
        return []
    last = min(max(by_day).toordinal(), date.max.toordinal() - 1)
    first = max(1, min(min(by_day).toordinal(), last - _FEWEST_BARS + 1))
    days = -(-(last - first + 1) // _MOST_BARS)
    counts = [0] * ((last - first) // days + 1)
    for day, count in by_day.items():
        counts[(min(day.toordinal(), last) - first) // days] += count
    starts = [date.fromordinal(first + n * days) for n in range(len(counts))]
    ends = [*starts[1:], date.fromordinal(last) + timedelta(days=1)]
    return list(map(Bar, starts, ends, counts))
