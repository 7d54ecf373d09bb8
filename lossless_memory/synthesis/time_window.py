"""Turning the ways to name a window into a span of time."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from lossless_memory.errors import InvalidInput
from lossless_memory.text import times, validation

_LAST = re.compile(r"(?:last|past) ?(\d{1,6})? ?(minutes?|h|hours?|d|days?|weeks?)")
_HOURS = {"m": 1 / 60, "h": 1, "d": 24, "w": 7 * 24}
_DAY = timedelta(days=1)
_MOST_HOURS = 1_000_000


class Span(NamedTuple):
    """From `since` on, and before `until`. None leaves that end open."""

    since: datetime | None = None
    until: datetime | None = None

    def micros(self) -> range:
        first = times.to_micros(self.since) if self.since else -(2**63)
        return range(first, times.to_micros(self.until) if self.until else 2**63)


def between(since: times.When | None, until: times.When | None) -> Span:
    span = Span(times.optional_utc(since, "since"), times.optional_utc(until, "until"))
    if span.since and span.since == span.until:
        raise InvalidInput(times.empty_window(span.since))
    if span.since and span.until and span.since > span.until:
        raise InvalidInput(f"since ({span.since}) must be before until ({span.until}).")
    return span


def around(moment: datetime, hours: float) -> Span:
    """Return the span from `hours` before a moment to `hours` after it, both ends included."""
    if isinstance(hours, bool) or not isinstance(hours, int | float) or not 0 < hours < _MOST_HOURS:
        raise InvalidInput(
            f"hours must be above 0 and below {_MOST_HOURS:,}, not {validation.brief(hours)}."
        )
    reach = timedelta(hours=hours)
    return Span(_shifted(moment, -reach), _shifted(moment, reach + timedelta.resolution))


def period(name: str, now: datetime, zone: tzinfo) -> Span:
    """Return a named period. Days begin at the zone's midnight, and weeks on Monday."""
    spelled = " ".join(re.split(r"[\s_-]+", validation.text(name, "period").strip().lower()))
    today = now.astimezone(zone).date()
    monday, first = today - today.weekday() * _DAY, today.replace(day=1)
    days = {
        "today": (today, today + _DAY),
        "yesterday": (today - _DAY, today),
        "this week": (monday, monday + 7 * _DAY),
        "last week": (monday - 7 * _DAY, monday),
        "this month": (first, (first + 31 * _DAY).replace(day=1)),
        "last month": ((first - _DAY).replace(day=1), first),
    }
    if spelled not in days and (last := _LAST.fullmatch(spelled)):
        hours = int(last[1] or 1) * _HOURS[last[2][0]]
        return Span(_shifted(now, -timedelta(hours=hours)), now + timedelta.resolution)
    known = validation.choice(spelled, "period", [*days, "last 6 hours", "last 30 days"])
    return Span(*(_midnight(day, zone) for day in days[known]))


def _midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def _shifted(moment: datetime, by: timedelta) -> datetime | None:
    try:
        return moment + by
    except OverflowError:
        return None
