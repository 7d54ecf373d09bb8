"""Reading a phrase that asks for a time, such as "since Monday" or "from the 3rd to 5th of May".

A query and `period=` are read here. `dates` gives each date its meaning, as it does for the index.
"""

import re
from datetime import date, timedelta

from lossless_memory.text import dates, english
from lossless_memory.text.dates import Period
from lossless_memory.text.patterns import lazy_re

TO = r"(?: ?[-–] ?| (?:to|through|thru|until|till) )"
NTH = r"\d{1,4}(?:st|nd|rd|th)"

_MONTH, _WEEKDAY = "|".join(english.MONTHS), "|".join(english.WEEKDAYS)
_DAY, _DATE_NEXT = r"\d\d?(?:st|nd|rd|th)?", rf"(?:{_MONTH}|the \d|\d)"
_NUMBER_WORD = lazy_re(
    rf"\b(?:({'|'.join(english.TENS)})[- ])?({'|'.join([*english.NUMBERS, *english.ORDINALS])})\b"
)
_REWORDINGS = [
    (lazy_re(pattern), replacement)
    for pattern, replacement in {
        r"\b(may|march) 1\b(?!st|,| \d|[?.]|$)": r"\1 one",
        r"\bthis (afternoon|evening)\b": r"today \1",
        r"\b(?:this )?past (?=weekend|[a-z]+day\b)": "last ",
        r"\b(?:over|at|on|during) the weekend\b": "last weekend",
        rf"\b(before|after) ({_MONTH})\b(?!,? (?:the |of )?\d)": r"\1 in \2",
        rf"\b(?:(?<!last )(?<!this )(?<!next )|on )({_WEEKDAY})\b(?!,? {_DATE_NEXT})": r"on \1",
        rf"\b({_MONTH}) ({_DAY})({TO}| and )({_DAY})\b(?! (?:of )?(?:{_MONTH}))": r"\1 \2\3\1 \4",
        rf"\b({NTH})({TO}| and )(?:the )?({NTH} (?:of )?)({_MONTH})": r"\1 \4\2\3\4",
    }.items()
]
_JOINS_SPAN = lazy_re(rf"{TO}(?:the |on )?")
_SIDE = lazy_re(
    r"\b(?:(?P<before>before|prior to)|(?P<after>after)|(?P<until>until|till|up to)) (?:the )?"
)
_WEEK = timedelta(7)
_SUFFIXES = {1: "st", 2: "nd", 3: "rd"}


def respell(text: str) -> str:
    """Write a lower-case phrase as `read` takes it: numbers in digits, and each date in full."""
    spelled = _NUMBER_WORD.sub(_as_digits, " ".join(text.split()))
    for pattern, replacement in _REWORDINGS:
        spelled = pattern.sub(replacement, spelled)
    return spelled


def read(text: str, today: date) -> tuple[list[Period], str]:
    """Return the periods in a text, with "from A to B" as one, and the text without them."""
    periods: list[Period] = []
    rest, done, between = [], 0, False
    for (start, end), period in dates.find(text, today):
        gap = text[done:start]
        joins = _JOINS_SPAN.fullmatch(gap) or (between and gap in (" and ", " and the "))
        if periods and joins:
            ends = periods.pop(), period
            is_weekday = text.endswith(english.WEEKDAYS, start, end)
            periods.append(_span(*_in_one_week(*ends, today)) if is_weekday else _span(*ends))
            gap = ""
        elif re.search(r"\bsince (?:the |on )?$", gap[-12:]) or text.startswith("since ", start):
            periods.append(_span(period, Period(today, today)))
        else:
            periods.append(period)
        between = gap.endswith(("between ", "between the ", "between on "))
        rest.append(gap)
        done = end
    return periods, " ".join([*rest, text[done:]])


def side(text: str, today: date) -> str | None:
    """Return "before", "after" or "until", if such a word leads to a text's first date."""
    word = _SIDE.search(text)
    starts = (start for (start, _), _ in dates.find(text, today))
    return word.lastgroup if word and next(starts, None) == word.end() else None


def _in_one_week(start: Period, end: Period, today: date) -> tuple[Period, Period]:
    """Put Monday before Thursday, though the latest Monday came after the latest Thursday."""
    if start.yearly or start.first <= end.last:
        return start, end
    if (today - end.last) >= _WEEK:
        return start, Period(end.first + _WEEK, end.last + _WEEK)
    return Period(start.first - _WEEK, start.last - _WEEK), end


def _span(start: Period, end: Period) -> Period:
    """Join two periods. A start with no year takes the one that puts it just before the end."""
    first = start.first
    if start.yearly:
        year = end.last.year - ((first.month, first.day) > (end.last.month, end.last.day))
        first = Period(first, first).in_year(year).first
    return Period(min(first, end.first), max(first, end.last), start.yearly and end.yearly)


def _as_digits(found: re.Match[str]) -> str:
    tens, word = english.NUMBERS.get(found[1], 0), found[2]
    if word in english.NUMBERS:
        return str(tens + english.NUMBERS[word])
    ordinal = english.ORDINALS[word]
    return f"{tens + ordinal}{_SUFFIXES.get(ordinal, 'th')}"
