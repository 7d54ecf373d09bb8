"""Times: aware and in UTC everywhere, and whole microseconds in a store."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from lossless_memory.errors import InvalidInput

Clock: TypeAlias = Callable[[], datetime]
When: TypeAlias = datetime | date | str | float

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LONGEST = 100
_EPOCH_TEXT = re.compile(r"(?:\d{9,10}|\d{13}|\d{16}|\d{19})(?:\.\d+)?")
_NUMERIC_DATE = re.compile(r"(?<![\d:])(\d{1,4})([./-]) ?(\d{1,2})\2 ?(\d{1,4})(?!\d)")
_DOTTED_CLOCK = re.compile(r"(?<=\d[ T])\d\d?(?:\.\d\d){1,2}(?![\d.])")
_CLOCK = re.compile(r"(?<![\d:.+-])\d\d?(?::\d\d| ?[ap]\.?m)", re.IGNORECASE)
_MONTH = re.compile("jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_YEAR = re.compile(r"(?<![\d:+])(?<! -)(?<!:\d\d-)\d{4}")
# JavaScript writes "GMT+0100 (Central European Time)", and dateutil would reverse that sign.
_AROUND_OFFSET = re.compile(
    r"(?i:GMT|UTC) ?(?=[+-]\d)|(?<=[ TC][+-]\d{4}) (?:\([\w ]+\)|[A-Z]{3,5})$"
)
_DURATION = re.compile(r"([0-9]{1,6}) ?([a-z]+?)s?")
_UNITS = {
    "minute": timedelta(minutes=1),
    **dict.fromkeys(("h", "hour"), timedelta(hours=1)),
    **dict.fromkeys(("d", "day"), timedelta(days=1)),
    **dict.fromkeys(("w", "week"), timedelta(weeks=1)),
    **dict.fromkeys(("y", "year"), timedelta(days=365)),
}


class _Ambiguous(Exception):
    """A spelling with more than one meaning. The argument says which."""


def now() -> datetime:
    return datetime.now(UTC)


def duration(text: str) -> timedelta | None:
    """Read a length of time such as "90d" or "6 hours". Return None for any other text."""
    found = _DURATION.fullmatch(text.strip().lower())
    if found is None or found[2] not in _UNITS:
        return None
    return int(found[1]) * _UNITS[found[2]]


def empty_window(since: datetime, end: str = "until") -> str:
    """Say that nothing lies between `since` and an equal `end`, and what to ask instead."""
    day = since.date()
    following = day + timedelta(days=1) if day < date.max else day
    return (
        f"since and {end} are the same moment, and {end} is exclusive, so nothing can match. "
        f"For that whole day, give since={day} and {end}={following}."
    )


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND


def from_micros(micros: int) -> datetime:
    return _EPOCH + micros * _MICROSECOND


def zone(name: str | tzinfo) -> tzinfo:
    if isinstance(name, tzinfo):
        return name
    try:
        return UTC if str(name).upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise InvalidInput(
            f"Unknown time zone {name!r:.80}. Give an IANA name, such as Europe/Lisbon."
        ) from None


def local(moment: datetime, zone: tzinfo) -> datetime:
    """Return a time in a zone, except in the first and the last year, where that can overflow."""
    return moment.astimezone(zone) if 1 < moment.year < 9999 else moment


def to_utc(value: object, what: str) -> datetime:
    """Read a datetime, a date, an epoch time or a date as people write it. A naive time is UTC.

    A spelling that has two meanings, or lacks its year, month or day, is refused.
    """
    try:
        moment = _read(value)
        return moment.replace(tzinfo=UTC) if moment.utcoffset() is None else moment.astimezone(UTC)
    except _Ambiguous as error:
        problem = f"is ambiguous: {value!r} {error}"
    except (ValueError, ArithmeticError):
        # Python refuses to print an int of thousands of digits.
        huge = isinstance(value, int) and value.bit_length() > 256
        problem = "is out of range" if huge else f"is not a time: {value!r:.80}"
    raise InvalidInput(f"{what} {problem}. Write it as 2024-01-19 or 2024-01-19T14:30:00+01:00.")


def optional_utc(value: object, what: str) -> datetime | None:
    return None if value is None else to_utc(value, what)


def _read(value: object) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _from_epoch(value)
    if isinstance(value, str) and len(value) <= _LONGEST:
        return _from_text(" ".join(value.split()))
    raise ValueError


def _from_epoch(number: float) -> datetime:
    """Tell the unit by size: 1e11 is the year 5138 in seconds, and 1973 in milliseconds."""
    if isinstance(number, int) and re.fullmatch(r"20\d\d[01]\d[0-3]\d", f"{number:.0f}"):
        raise _Ambiguous("may be a date, or seconds since 1970")
    if isinstance(number, int) and 1900 <= number <= 2100:
        raise _Ambiguous("may be a year, or seconds since 1970")
    for per_second in (1, 10**3, 10**6, 10**9):
        if abs(number) < 1e11 * per_second:
            seconds, rest = divmod(number, per_second)
            return _EPOCH + timedelta(seconds=seconds, microseconds=rest * 10**6 / per_second)
    raise ValueError


def _from_text(text: str) -> datetime:
    if _EPOCH_TEXT.fullmatch(text):
        return _from_epoch(float(text) if "." in text else int(text))
    if text.isdigit() and len(text) > 8:  # fromisoformat would take the ninth digit for a "T".
        return datetime.fromisoformat(f"{text[:8]}T{text[8:]}")
    # fromisoformat would take the minutes in "14.30" for a fraction of a second.
    text = _DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), text)
    if not re.fullmatch(r"[\d-]{10}[+-][\d:]+", text):  # It takes "2024-01-19+01:00" for 1 a.m.
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    text, dates = _NUMERIC_DATE.subn(_iso_date, _AROUND_OFFSET.sub("", text))
    if dates > 1 or not (dates or (_MONTH.search(text) and _YEAR.search(text))):
        raise ValueError
    return _from_words(text)


def _iso_date(found: re.Match[str]) -> str:
    first, second, third = int(found[1]), int(found[3]), int(found[4])
    if len(found[1]) == 4:
        return date(first, second, third).isoformat()
    if len(found[4]) != 4:
        raise _Ambiguous("does not give the year in full")
    # Dots put the day first wherever they are in use. Slashes and dashes go either way.
    if found[2] == "." or first > 12 or first == second:
        return date(third, second, first).isoformat()
    if second > 12:
        return date(third, first, second).isoformat()
    raise _Ambiguous("may have the day or the month first")


def _from_words(text: str) -> datetime:
    from dateutil import parser  # Few times need it, and it is slow to import.

    # dateutil fills gaps from its default, so a gap shows as a difference between two readings.
    first, second = (
        parser.parse(text, default=datetime(year, month, day, tzinfo=UTC), tzinfos=_offset)
        for year, month, day in ((2000, 1, 1), (2004, 3, 15))
    )
    if first != second or len(_CLOCK.findall(text)) > 1:  # It lets a second clock time win.
        raise ValueError
    return first


def _offset(name: str | None, seconds: int | None) -> int:
    if name and seconds is None:  # CST is in America, China and Cuba.
        raise _Ambiguous(f"names the zone {name}, but not its offset from UTC")
    return seconds or 0
