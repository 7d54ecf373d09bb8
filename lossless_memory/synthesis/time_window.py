"""Turning the ways to name a window into a span of time."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from lossless_memory.errors import InvalidInput
from lossless_memory.text import date_phrases, times, validation
from lossless_memory.text.dates import Period

_CLOCK_TIME = re.compile(r"(?:the )?(?:last|past) ?(\d{1,6})? ?(minutes?|h|hours?|d|day)")
_LINKING_WORDS = {"from", "between", "since", "in", "on", "during", "over", "the"}
_DAY = timedelta(days=1)
_MOST_HOURS = 1_000_000


class Span(NamedTuple):
    """From `since` on, and before `until`. None leaves that end open."""

    since: datetime | None = None
    until: datetime | None = None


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
    typed = validation.text(name, "period", most=validation.MAX_NAME_CHARS).lower()
    spelled = date_phrases.respell(re.sub(r"_|(?<=[a-z])-|-(?=[a-z])", " ", typed))
    recent = _CLOCK_TIME.fullmatch(spelled)
    length = times.duration(f"{recent[1] or 1} {recent[2]}") if recent else None
    if length is not None:
        return Span(_shifted(now, -length), now + timedelta.resolution)
    days = _days(name, spelled, now.astimezone(zone).date())
    return Span(_midnight(days.first, zone), _midnight(days.last + _DAY, zone))


def _days(name: str, spelled: str, today: date) -> Period:
    """Return the one period that a phrase names, with no word left over."""
    periods, rest = date_phrases.read(f"in {spelled}", today)  # "in" makes a bare "march" a date.
    if len(periods) != 1 or not _LINKING_WORDS.issuperset(rest.split()):
        raise InvalidInput(
            f"The period {validation.brief(name)} does not name one span of time. Write it as "
            '"yesterday", "last week", "last 6 hours", "last 2 months" or "since 3 March 2026".'
        )
    [days] = periods
    if days.yearly and days.first > today:  # With no year, a window lies in the past.
        return days.in_year(days.last.year - 1)
    return days


def _midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone if day.year > 1 else UTC).astimezone(UTC)


def _shifted(moment: datetime, by: timedelta) -> datetime | None:
    try:
        return moment + by
    except OverflowError:
        return None
