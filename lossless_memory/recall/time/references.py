"""Reading the times that a query refers to: days, spans of days, and sittings."""

import re
from datetime import date
from typing import NamedTuple

import attrs

from lossless_memory.text import date_phrases, dates, english
from lossless_memory.text.date_phrases import NTH, TO
from lossless_memory.text.dates import COUNT, Period
from lossless_memory.text.patterns import lazy_re

_MAX_PERIODS = 8
_ENDS = ("first", "last")
_HOURS = {"morning": (0, 13), "afternoon": (12, 18), "evening": (17, 24), "night": (17, 24)}

_SITTING = r"(?:session|sitting|discussion|talk|(?P<by_id>conversation|chat|thread))s?\b"
# "Our last chat about wine" need not be the last chat.
_NO_TOPIC = r"(?! (?:about|on|with|where|regarding) \w)"
_WE_TALKED = r" (?:that )?we (?:last )?(?:talked|spoke|chatted|met)\b"

# Most queries name no time, and this is far quicker than all the patterns below.
_HINT = lazy_re(
    r"\d|last |next |day|night|morning|noon|evening|morrow|week|month|year|time|earlier|session"
    rf"|sitting|discussion|talk|conversation|chat|thread|{'|'.join(m[:3] for m in english.MONTHS)}"
)
_PART_OF_DAY = lazy_re(rf"(?:this|last|day|earlier in the) ({'|'.join(_HOURS)})\b")
_SITTINGS = [
    lazy_re(pattern)
    for pattern in (
        rf"\b(?P<ago>{COUNT}) {_SITTING} (?:ago|back)\b",
        rf"\b(?:(?P<before_last>2nd[- ](?:to[- ])?last |penultimate )|(?=\w+ before (?:the )?last))"
        rf"{_SITTING}(?: before (?:the )?last(?: 1)?)?",
        rf"\b(?:our|the|my) (?:very )?(?:(?P<earliest>1st)|last|past|previous|latest|most recent)"
        rf"(?: (?P<count>{COUNT}))? {_SITTING}{_NO_TOPIC}",
        rf"\b(?P<first>{NTH})(?:(?:{TO}| and )(?:the |our )?(?P<last>{NTH}))? {_SITTING}",
        rf"\b{_SITTING} (?:number |#)?(?P<first>\d{{1,4}})"
        rf"(?:(?:{TO}| and )(?P<last>\d{{1,4}}))?\b",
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
    side: str | None = None
    """Set if it asks for what came "before" or "after" its period, or "until" its end."""
    rough: bool = False
    """Whether it counts back from now, as in "38 days ago", which people get wrong by one."""
    weekday: bool = False
    """Whether it names a day of the week."""
    reaches_today: bool = False
    from_today: bool = False
    """Whether none of it lies before today."""
    other_words: str
    """The query without the words that name the time."""

    def __bool__(self) -> bool:
        return bool(self.periods or self.sittings)


def read(text: str, today: date) -> TimeReference:
    """Find the times in a lower-case query that was asked `today`."""
    if not _HINT.search(text):
        return TimeReference(other_words=text)
    spelled = date_phrases.respell(text)
    sittings, rest = _sittings(spelled)
    periods, rest = date_phrases.read(rest, today)
    if not (periods or sittings):
        earlier = (Period(today, today),) if re.search(r"\bearlier\W*$", text) else ()
        return TimeReference(periods=earlier, other_words=text)
    part = _PART_OF_DAY.search(spelled)
    current = [period for period in periods if period.last >= today and not period.yearly]
    return TimeReference(
        periods=tuple(periods)[:_MAX_PERIODS],
        sittings=sittings,
        hours=_HOURS[part[1]] if part else None,
        side=date_phrases.side(spelled, today),
        rough=" ago" in spelled,
        weekday=any(day in spelled for day in english.WEEKDAYS),
        reaches_today=bool(current),
        from_today=bool(current) and all(period.first >= today for period in periods),
        other_words=rest,
    )


def _sittings(text: str) -> tuple[Sittings | None, str]:
    """Return the sittings that a text names, and the text without those words."""
    found = next(filter(None, (each.search(text) for each in _SITTINGS)), None)
    if not found:
        return None, text
    named = found.groupdict()
    if named.get("ago"):
        first = last = -dates.count(named["ago"])
    elif "before_last" in named:
        first = last = -2
    elif named.get("first"):
        first, last = sorted(int(re.sub(r"\D", "", named[n] or named["first"])) for n in _ENDS)
    else:
        count = dates.count(named.get("count"))
        first, last = (1, count) if named.get("earliest") else (-count, -1)
    rest = f"{text[: found.start()]} {text[found.end() :]}"
    return Sittings(first, last, bool(named.get("by_id"))), rest
