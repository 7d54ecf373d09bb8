"""Reading the times that a query refers to: days, spans of days, and sittings."""

import re
from datetime import date, timedelta
from typing import NamedTuple

import attrs

from lossless_memory.text import dates, english
from lossless_memory.text.dates import Period
from lossless_memory.text.patterns import lazy_re

_MAX_PERIODS = 8
_ENDS = ("first", "last")
_DAYS = {"day": 1, "week": 7, "month": 31, "year": 365}
_ROUGH_COUNTS = {"a": 1, "couple": 2, "couple of": 2, "few": 3, "several": 5}
_HOURS = {"morning": (0, 13), "afternoon": (12, 18), "evening": (17, 24), "night": (17, 24)}

_MONTH, _WEEKDAY = "|".join(english.MONTHS), "|".join(english.WEEKDAYS)
_UNIT = "day|week|month|year"
_SITTING = r"(?:session|sitting|discussion|talk|(?P<by_id>conversation|chat|thread))s?\b"
_TO = r"(?: ?[-–] ?| (?:to|through|thru|until|till) )"
_DAY, _DATE_NEXT = r"\d\d?(?:st|nd|rd|th)?", rf"(?:{_MONTH}|the \d|\d)"
_NTH = r"\d{1,4}(?:st|nd|rd|th)"
_COUNT = rf"\d{{1,4}}|{'|'.join(sorted(_ROUGH_COUNTS, reverse=True))}"
# "Our last chat about wine" need not be the last chat.
_NO_TOPIC = r"(?! (?:about|on|with|where|regarding) \w)"
_WE_TALKED = r" (?:that )?we (?:last )?(?:talked|spoke|chatted|met)\b"

# Most queries name no time, and this is far quicker than all the patterns below.
_HINT = lazy_re(
    r"\d|day|night|morning|noon|evening|morrow|week|month|year|time|earlier|session|sitting"
    rf"|discussion|talk|conversation|chat|thread|{'|'.join(m[:3] for m in english.MONTHS)}"
)
_NUMBER_WORD = lazy_re(
    rf"\b(?:({'|'.join(english.TENS)})[- ])?({'|'.join([*english.NUMBERS, *english.ORDINALS])})\b"
)
_REWORDINGS = [
    (lazy_re(pattern), replacement)
    for pattern, replacement in {
        r"\b(may|march) 1\b(?!st|,| \d|[?.]|$)": r"\1 one",
        r"\bthis (afternoon|evening)\b": r"today \1",
        r"\b(?:this )?past (?=weekend|[a-z]+day\b)": "last ",
        rf"\b(?:(?<!last )(?<!this )(?<!next )|on )({_WEEKDAY})\b(?!,? {_DATE_NEXT})": r"on \1",
        rf"\b({_MONTH}) ({_DAY})({_TO}| and )({_DAY})\b(?! (?:of )?(?:{_MONTH}))": r"\1 \2\3\1 \4",
        rf"\b({_NTH})({_TO}| and )(?:the )?({_NTH} (?:of )?)({_MONTH})": r"\1 \4\2\3\4",
    }.items()
]
_TRAILING = lazy_re(
    rf"\b(?:(?:the|this|these) (?:last|past|previous) |past |last (?=(?:{_COUNT}) ))"
    rf"(?:(?P<count>{_COUNT}) )?(?P<unit>{_UNIT})s?\b(?! (?:of|in|before)\b)"
)
_JOINS_SPAN = lazy_re(rf"{_TO}(?:the |on )?")
_PART_OF_DAY = lazy_re(rf"(?:this|last|day|earlier in the) ({'|'.join(_HOURS)})\b")
_SITTINGS = [
    lazy_re(pattern)
    for pattern in (
        rf"\b(?P<ago>{_COUNT}) {_SITTING} (?:ago|back)\b",
        rf"\b(?:(?P<before_last>2nd[- ](?:to[- ])?last |penultimate )|(?=\w+ before (?:the )?last))"
        rf"{_SITTING}(?: before (?:the )?last(?: 1)?)?",
        rf"\b(?:our|the|my) (?:very )?(?:(?P<earliest>1st)|last|past|previous|latest|most recent)"
        rf"(?: (?P<count>{_COUNT}))? {_SITTING}{_NO_TOPIC}",
        rf"\b(?P<first>{_NTH})(?:(?:{_TO}| and )(?:the |our )?(?P<last>{_NTH}))? {_SITTING}",
        rf"\b{_SITTING} (?:number |#)?(?P<first>\d{{1,4}})"
        rf"(?:(?:{_TO}| and )(?P<last>\d{{1,4}}))?\b",
        rf"\b(?:(?P<earliest>1st)|last|previous) time"
        rf"(?:{_WE_TALKED}|\b(?! (?:i|we|you|he|she|that)\b))",
        rf"\b(?:last|previous) {_SITTING}{_NO_TOPIC}",
    )
]


class Sittings(NamedTuple):
    """The sittings from `first` to `last`: 1 is the earliest, and -1 the last one that has ended.

    `by_id` is set if the query spoke of conversations or chats, which may have ids of their own.
    """

    first: int
    last: int
    by_id: bool


@attrs.frozen(kw_only=True)
class TimeReference:
    periods: tuple[Period, ...] = ()
    sittings: Sittings | None = None
    hours: tuple[int, int] | None = None
    """The part of the day, as hours from and to."""
    rough: bool = False
    """Whether it counts back from now, as in "38 days ago", which people get wrong by one."""
    weekday: bool = False
    """Whether it names a day of the week."""
    reaches_today: bool = False
    other_words: str
    """The query without the words that name the time."""

    def __bool__(self) -> bool:
        return bool(self.periods or self.sittings)


def read(text: str, today: date) -> TimeReference:
    """Find the times in a lower-case query that was asked `today`."""
    if not _HINT.search(text):
        return TimeReference(other_words=text)
    spelled = _NUMBER_WORD.sub(_as_digits, " ".join(text.split()))
    for pattern, replacement in _REWORDINGS:
        spelled = pattern.sub(replacement, spelled)
    sittings, rest = _sittings(spelled)
    periods = [_trailing(found, today) for found in _TRAILING.finditer(rest)]
    dated, rest = _dates(_TRAILING.sub(" ", rest), today)
    if not (periods or dated or sittings):
        earlier = (Period(today, today),) if re.search(r"\bearlier\W*$", text) else ()
        return TimeReference(periods=earlier, other_words=text)
    part = _PART_OF_DAY.search(spelled)
    return TimeReference(
        periods=tuple(periods + dated)[:_MAX_PERIODS],
        sittings=sittings,
        hours=_HOURS[part[1]] if part else None,
        rough=" ago" in spelled,
        weekday=any(day in spelled for day in english.WEEKDAYS),
        reaches_today=any(period.last >= today and not period.yearly for period in periods + dated),
        other_words=rest,
    )


def _as_digits(found: re.Match[str]) -> str:
    tens, word = english.NUMBERS.get(found[1], 0), found[2]
    if word in english.NUMBERS:
        return str(tens + english.NUMBERS[word])
    number = tens + english.ORDINALS[word]
    return f"{number}{ {1: 'st', 2: 'nd', 3: 'rd'}.get(english.ORDINALS[word], 'th') }"


def _count(spelled: str | None) -> int:
    return _ROUGH_COUNTS.get(spelled or "a") or int(spelled or 1)


def _trailing(found: re.Match[str], today: date) -> Period:
    days = min(_count(found["count"]) * _DAYS[found["unit"]], today.toordinal() - 1)
    return Period(today - timedelta(days), today)


def _sittings(text: str) -> tuple[Sittings | None, str]:
    if not (found := next(filter(None, (each.search(text) for each in _SITTINGS)), None)):
        return None, text
    named = found.groupdict()
    if named.get("ago"):
        first = last = -_count(named["ago"])
    elif "before_last" in named:
        first = last = -2
    elif named.get("first"):
        first, last = sorted(int(re.sub(r"\D", "", named[n] or named["first"])) for n in _ENDS)
    else:
        count = _count(named.get("count"))
        first, last = (1, count) if named.get("earliest") else (-count, -1)
    rest = f"{text[: found.start()]} {text[found.end() :]}"
    return Sittings(first, last, bool(named.get("by_id"))), rest


def _dates(text: str, today: date) -> tuple[list[Period], str]:
    """Return the periods in a text, with "from A to B" as one, and the text without them."""
    periods: list[Period] = []
    rest, done, between = [], 0, False
    for (start, end), period in dates.find(text, today):
        gap = text[done:start]
        if periods and (_JOINS_SPAN.fullmatch(gap) or (between and gap in (" and ", " and the "))):
            periods.append(_span(periods.pop(), period))
        elif re.search(r"\bsince (?:the |on )?$", gap[-12:]) or text.startswith("since ", start):
            periods.append(_span(period, Period(today, today)))
        else:
            periods.append(period)
        between = gap.endswith(("between ", "between the ", "between on "))
        rest.append(gap)
        done = end
    return periods, " ".join([*rest, text[done:]])


def _span(start: Period, end: Period) -> Period:
    """Join two periods. A start with no year takes the one that puts it just before the end."""
    first = start.first
    if start.yearly:
        year = end.last.year - ((first.month, first.day) > (end.last.month, end.last.day))
        first = date(max(year, 1), first.month, 1) + timedelta(first.day - 1)
    return Period(min(first, end.first), max(first, end.last), start.yearly and end.yearly)
