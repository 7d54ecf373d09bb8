"""Turning the days and sittings of a query into ranges of time, in one scope and one zone."""

from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo

import numpy as np

from lossless_memory.recall.index.arrays import Floats, Ints, Mask, distinct
from lossless_memory.recall.index.passage_table import DAY, MESSAGE, SITTING_PAUSE, PassageTable
from lossless_memory.recall.time.references import Sittings, TimeReference
from lossless_memory.text import times
from lossless_memory.text.dates import Period

_MOST_YEARS = 30


class TimeRanges:
    """Ranges of microseconds, each `[start, end)`."""

    def __init__(self, ranges: Iterable[tuple[int, int]]) -> None:
        self._starts, ends = np.array(sorted(ranges), np.int64).reshape(-1, 2).T
        self._ends = np.maximum.accumulate(ends)

    def __bool__(self) -> bool:
        return bool(len(self._starts))

    def contains(self, at: Ints) -> Mask:
        return np.asarray(
            self._starts.searchsorted(at, "right") > self._ends.searchsorted(at, "right")
        )

    def days_late(self, at: Ints) -> Floats:
        """Return how many days after the nearest range each time lies: below 0 if it is before."""
        late = at[:, None] - at[:, None].clip(self._starts, self._ends - 1)
        return np.asarray(late[np.arange(len(at)), np.abs(late).argmin(axis=1)] / DAY)


def of_reference(
    reference: TimeReference, table: PassageTable, allowed: Mask, now: datetime
) -> TimeRanges:
    """Return all the times that a query may mean. `now` is in the zone whose days they are."""
    if reference.periods or not reference.sittings:
        years = years_of(table) if any(each.yearly for each in reference.periods) else range(0)
        periods = (each for period in reference.periods for each in occurrences(period, years))
        return TimeRanges(of_period(period, now.tzinfo) for period in periods)
    at = table.at[in_sittings(reference.sittings, table, allowed, now)]
    return TimeRanges([(int(at.min()), int(at.max()) + 1)] if len(at) else [])


def of_period(
    period: Period, zone: tzinfo | None, hours: tuple[int, int] = (0, 24)
) -> tuple[int, int]:
    return _moment(period.first, hours[0], zone), _moment(period.last, hours[1], zone)


def years_of(table: PassageTable) -> range:
    """Return the years in which a scope has records, and one more on each side, latest first."""
    at = table.at[1 : table.size] if table.size > 1 else table.at[:1]
    first, last = (times.from_micros(int(each)).year for each in (at.min(), at.max()))
    return range(min(last + 1, 9998), max(first - 2, last - _MOST_YEARS, 1), -1)


def occurrences(period: Period, years: Iterable[int]) -> Iterator[Period]:
    """Yield a period, or if it has no year, its place in each of these."""
    if not period.yearly:
        yield period
        return
    for year in years:
        yield period.in_year(year)


def number_sittings(table: PassageTable, rows: Ints, *, by_id: bool = False) -> Ints:
    """Number the sittings of some messages from 0, in the order in which they began.

    A sitting ends with its conversation or, unless `by_id` is set, at a pause.
    """
    at, conversation = table.at[rows], table.conversation[rows]
    order = np.lexsort((at, conversation))
    begins = np.diff(conversation[order], prepend=-1) != 0
    if not by_id:
        begins |= np.diff(at[order], prepend=0) > SITTING_PAUSE
    openers = order[begins]
    numbers = np.empty(len(rows), np.intp)
    numbers[order] = np.lexsort((openers, at[openers])).argsort()[begins.cumsum() - 1]
    return numbers


def messages(table: PassageTable, allowed: Mask) -> Ints:
    """Return the first row of each allowed message."""
    size = table.size
    return np.flatnonzero(allowed & (table.category[:size] == MESSAGE) & (table.start[:size] == 0))


def in_current_sitting(table: PassageTable, rows: Ints, numbers: Ints, now: datetime) -> Mask:
    """Return which messages belong to the sitting in which a question is asked, if one is on."""
    at = table.at[rows]
    latest = len(at) - 1 - int(at[::-1].argmax())
    is_on = times.to_micros(now) - at[latest] <= SITTING_PAUSE
    return np.asarray((numbers == numbers[latest]) & is_on)


def in_sittings(wanted: Sittings, table: PassageTable, allowed: Mask, now: datetime) -> Ints:
    """Return the first rows of the messages in some sittings."""
    rows = messages(table, allowed)
    if not len(rows):
        return rows
    numbers = number_sittings(table, rows)
    ended = ~in_current_sitting(table, rows, numbers, now)
    # One endless conversation is common, and there "our last chat" can only mean a sitting.
    if wanted.by_id and len(distinct(table.conversation[rows[ended]])) > 1:
        numbers = number_sittings(table, rows, by_id=True)
        ended = ~in_current_sitting(table, rows, numbers, now)
    if wanted.first > 0:
        return rows[(numbers >= wanted.first - 1) & (numbers < wanted.last)]
    # Counting back goes by when each ended, since an old conversation can be taken up again.
    ends = np.full(numbers.max() + 1, np.iinfo(np.int64).min)
    np.maximum.at(ends, numbers, table.at[rows])
    past = distinct(numbers[ended] if ended.any() else numbers)
    latest_first = past[ends[past].argsort(kind="stable")][::-1]
    return rows[np.isin(numbers, latest_first[max(-wanted.last - 1, 0) : -wanted.first])]


def _moment(day: date, hour: int, zone: tzinfo | None) -> int:
    # Zones overflow in the first and the last year that a date can have.
    midnight = datetime(day.year, day.month, day.day, tzinfo=zone if 1 < day.year < 9999 else UTC)
    if not hour:
        return times.to_micros(midnight)
    # The end of the very last day is no `datetime`, but the microsecond before it is.
    return times.to_micros(midnight + timedelta(hours=hour, microseconds=-1)) + 1
