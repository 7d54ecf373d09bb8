"""Finding the dates in a text, however they are spelled. No other module gives them a meaning."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from lossless_memory.text.english import MONTHS, NUMBERS, WEEKDAYS

_MONTHS = tuple(month[:3] for month in MONTHS)
_WEEKDAYS = tuple(day[:3] for day in WEEKDAYS)
_COUNTS = {"a": 1, "an": 1, "couple of": 2, "couple": 2, "few": 3, "several": 5} | NUMBERS
_DAYS_IN = {"day": 1, "week": 7, "month": 31, "year": 365}
_NEARBY = {"day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0}
_NEARBY |= {"tonight": 0, "this morning": 0, "tomorrow": 1, "day after tomorrow": 2}
_STEPS = {"last": -1, "past": -1, "this": 0, "next": 1}

COUNT = rf"\d{{1,4}}|{'|'.join(sorted(_COUNTS, key=len, reverse=True))}"
"""The pattern of what `count` reads."""

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_WEEKDAY = rf"(?:{'|'.join(WEEKDAYS)}|mon|tues?|weds?|thu(?:rs?)?|fri|sat|sun)\b"
_OF_YEAR = r"(?:,?\ (?:of\ )?(?:last|this|next)\ year\b)"
_SPACED_COUNT = COUNT.replace(" ", "[ ]")
_YEAR = r"(?:19|20)\d\d(?!\d)"
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?\b"
_LEADING_WORDS = ("in", "in-", "during", "of", "of-", "since", "early", "late", "mid", "the", "on")
# How a date can begin. Checking this first spares most words all the patterns below.
_OPENINGS = sorted(
    {f"{word} "[:3] for word in (*MONTHS, *WEEKDAYS, *_COUNTS, *_NEARBY, *_STEPS, *_LEADING_WORDS)}
)
_DATE = re.compile(
    rf"""(?<![\w.])(?=\d|{"|".join(map(re.escape, _OPENINGS))})(?:
      (?P<iso>{_YEAR}[-/.]\d\d?[-/.]\d\d?)(?!\d)
    | (?P<numeric>\d\d?[-/.]\d\d?[-/.]{_YEAR}|\d\d?/\d\d?/\d\d\b|\d\d\.\d\d\.\d\d\b(?!\.\d))
    | (?P<day_first>{_DAY}(?:\.?\ (?:of\ )?|-){_MONTH}(?:(?:,\ ?|[ -]){_YEAR}|{_OF_YEAR})?)
    | (?P<month_first>{_MONTH}\.?\ (?:the\ )?{_DAY}(?:(?:,\ ?|\ ){_YEAR}|{_OF_YEAR})?)
    | (?P<month>{_MONTH}(?:,?\ (?:of\ )?{_YEAR}|{_OF_YEAR})
        |(?:in|during|of|since|early|late|mid|(?P<month_step>last|next))[ -]{_MONTH}
        (?!\.?,?\ (?:the\ |of\ )?\d){_OF_YEAR}?)
    | (?P<day_of_week>(?:on\ )?{_WEEKDAY}\ (?:of\ )?(?:last|this|next)\ week\b
        |(?:last|this|next)\ week\ (?:on\ )?{_WEEKDAY})
    | (?P<distance>{_SPACED_COUNT})\ (?P<measure>day|week|month|year)s?
        \ (?P<from_today>ago\ today|from\ today|from\ now)\b
    | (?P<iso_month>{_YEAR}-(?:0\d|1[012]))\b
    | (?:in|during|of)\ (?P<year>{_YEAR})(?![-/.]\d)
    | (?P<nearby>{"|".join(map(re.escape, _NEARBY))})\b
    | (?:(?:the|this|these)\ (?:last|past|previous)\ |past\ |last\ (?=(?:{_SPACED_COUNT})\ ))
        (?:(?P<length>{_SPACED_COUNT})\ )?(?P<trailing>day|week|month|year)s?\b
        (?!\ (?:of|in|before)\b)
    | (?P<step>last|past|this|next|on)\ (?P<unit>weekend|week|month|year|{_WEEKDAY})\b
    | (?P<count>{_SPACED_COUNT})\ (?P<ago>day|week|month|year)s?\ ago\b
    )| (?P<cjk>(?:{_YEAR}年)?\d\d?月\d\d?[日号])""",
    re.VERBOSE | re.ASCII,
)
# Most texts have none of these, and this is far quicker than the pattern above.
_HINTS = (*"0123456789", "day", "night", "morning", "morrow", "week", "month", "year", *_MONTHS)
_HINTS += ("last ", "next ")


class Period(NamedTuple):
    """The days from `first` to `last`. If the text gave no year, `yearly` is set."""

    first: date
    last: date
    yearly: bool = False

    def in_year(self, year: int) -> "Period":
        """Return the same days, ending in another year. 29 February becomes 1 March."""

        def moved(day: date) -> date:
            month = date(max(year + day.year - self.last.year, 1), day.month, 1)
            return month + timedelta(day.day - 1)

        return Period(moved(self.first), moved(self.last))

    def keys(self) -> list[str]:
        """Return the index words of a text that mentions this period, the most exact first."""
        day, month = self.first.isoformat(), self.first.isoformat()[:7]
        if self.first == self.last:
            names = [day, day[5:], month, month[5:]]
        else:
            names = [month, month[5:]] if (self.last - self.first).days < 31 else [day[:4]]
        return [f"\0{name}" for name in names]


def find(text: str, today: date) -> Iterator[tuple[tuple[int, int], Period]]:
    """Yield the span and meaning of each date in a lower-case text that was written `today`.

    One that can be read in two ways, such as 03/04/2024, comes twice.
    """
    if any(hint in text for hint in _HINTS):
        for found in _DATE.finditer(text):
            with suppress(ValueError, OverflowError):  # It only looked like a date.
                yield from ((found.span(), period) for period in _read(found, today))


def count(spelled: str | None) -> int:
    """Read "3", "three" or "few". Where no count is given, as in "the past week", it is one."""
    if spelled is None:
        return 1
    return _COUNTS.get(spelled) or int(spelled)


def _read(found: re.Match[str], today: date) -> list[Period]:
    if found["nearby"]:
        return [_around(today, "day", _NEARBY[found["nearby"]])]
    if found["ago"]:
        return [_around(today, found["ago"], -count(found["count"]))]
    if found["trailing"]:
        days = count(found["length"]) * _DAYS_IN[found["trailing"]]
        return [Period(today - timedelta(min(days, today.toordinal() - 1)), today)]
    if found["step"]:
        return [_stepped(today, found["step"], found["unit"])]
    if found["from_today"]:
        sign = -1 if found["from_today"].startswith("ago") else 1
        return [_same_day(today, found["measure"], sign * count(found["distance"]))]
    if found["day_of_week"]:
        [weekday] = re.findall(_WEEKDAY, found[0])
        monday = _around(today, "week", _step_in(found[0], "week") or 0).first
        return [_around(monday, "day", _WEEKDAYS.index(weekday[:3]))]
    return _on_the_calendar(found, today)


def _on_the_calendar(found: re.Match[str], today: date) -> list[Period]:
    numbers = [int(digits) for digits in re.findall(r"\d+", found[0])]
    if found["numeric"]:
        return _numeric(*numbers, dotted="." in found[0])
    if found["year"]:
        return [_around(date(numbers[0], 1, 1), "year", 0)]
    year = next((number for number in numbers if number > 99), None)
    rest = [number for number in numbers if number <= 99]
    named = re.search(_MONTH, found[0])
    if named:
        rest.insert(0, _MONTHS.index(named[0][:3]) + 1)
    if (years_on := _step_in(found[0], "year")) is not None:
        year = today.year + years_on
    elif found["month_step"]:
        step = _STEPS[found["month_step"]]
        year = today.year + (step if (rest[0] - today.month) * step <= 0 else 0)
    # With no year given, the nearest is the likeliest.
    start = date(year or today.year + round((today.month - rest[0]) / 12), *[*rest, 1][:2])
    return [_around(start, "day" if len(rest) > 1 else "month", 0)._replace(yearly=not year)]


def _step_in(phrase: str, unit: str) -> int | None:
    """Return -1 if a phrase has "last week" for this unit, 0 for "this", and 1 for "next"."""
    return next((step for word, step in _STEPS.items() if f"{word} {unit}" in phrase), None)


def _numeric(one: int, other: int, year: int, *, dotted: bool) -> list[Period]:
    year += 2000 if year < 100 else 0
    orders = [(month, day) for month, day in ((other, one), (one, other)) if month <= 12]
    days = [date(year, month, day) for month, day in orders[: 1 if dotted else 2]]
    return [Period(day, day) for day in dict.fromkeys(days)]


def _stepped(today: date, step: str, unit: str) -> Period:
    if unit in _DAYS_IN:
        return _around(today, unit, _STEPS.get(step, 0))
    weekend = unit == "weekend"
    ahead = ((6 if weekend else _WEEKDAYS.index(unit[:3])) - today.weekday()) % 7
    shift = {"this": ahead, "next": ahead or 7}.get(step, ahead - 7)
    return Period(today + timedelta(shift - 1 if weekend else shift), today + timedelta(shift))


def _same_day(day: date, unit: str, steps: int) -> Period:
    """Return the day that lies exactly `steps` weeks, months or years from `day`."""
    if unit == "year":
        return _same_day(day, "month", 12 * steps)
    into, other = day - _around(day, unit, 0).first, _around(day, unit, steps)
    return _around(min(other.first + into, other.last), "day", 0)


def _around(day: date, unit: str, steps: int) -> Period:
    """Return the whole day, week, month or year that lies `steps` of them from `day`."""
    if unit == "day":
        return Period(day + timedelta(steps), day + timedelta(steps))
    if unit == "week":
        monday = day + timedelta(7 * steps - day.weekday())
        return Period(monday, monday + timedelta(6))
    if unit == "year":
        return Period(date(day.year + steps, 1, 1), date(day.year + steps, 12, 31))
    year, month = divmod(12 * day.year + day.month - 1 + steps, 12)
    first = date(year, month + 1, 1)
    return Period(first, first.replace(day=calendar.monthrange(year, month + 1)[1]))
