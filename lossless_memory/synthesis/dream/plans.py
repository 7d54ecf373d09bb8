"""Keeping a note's days right as time passes."""

import re
from collections.abc import Iterator
from datetime import date

from lossless_memory.journal.records.notes import Note
from lossless_memory.text import dates

PLANNED_FOR = "planned_for"
"""The key in a note's metadata that has the last day of the plan which it states."""

KINDS = ("goal", "event")

_RELATIVE = re.compile(
    r"^(?:next|last|this)|(?:next|last|this) (?:week|year)|to(?:day|night|morrow)|yesterday|ago|now"
)
_WEEKDAY = re.compile(r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b")
_PAST_TENSE = re.compile(
    r"\b(?:\w{2,}[^e\W]ed|was|were|had|did|went|got|made|took|came|saw|ran|met|won|lost|left|sold"
    r"|bought|began|broke|fell|flew|gave|paid|quit|spent|wrote)\b"
)
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def relative_days(text: str, said_on: date) -> dict[str, dates.Period]:
    """Return the phrases such as "next friday" in a text, in lower case, with what they mean."""
    return {phrase: period for phrase, period in _days(text, said_on) if _RELATIVE.search(phrase)}


def names_a_day(text: str, said_on: date) -> bool:
    lowered = text.lower()
    return any(dates.find(lowered, said_on)) or bool(_WEEKDAY.search(lowered))


def with_dates(text: str, said_on: date) -> str:
    """Put the date after each relative day, unless the model has given one."""
    phrases = relative_days(text, said_on)
    if not phrases or _ISO_DAY.search(text):
        return text

    def dated(found: re.Match[str]) -> str:
        period = phrases.get(found[0].lower())
        if period is None:
            return found[0]
        days = " to ".join(map(str, dict.fromkeys([period.first, period.last])))
        return f"{found[0]} ({days})"

    longest_first = sorted(map(re.escape, phrases), key=len, reverse=True)
    return re.sub(rf"\b(?:{'|'.join(longest_first)})\b", dated, text, flags=re.IGNORECASE)


def last_day(text: str, said_on: date) -> date | None:
    """Return the last day that a text names, if that was still to come when it was said."""
    is_past = _PAST_TENSE.search(text.lower())  # "Moved this year" is no plan for December.
    periods = [period for _, period in _days(text, said_on)]
    coming = [each.last for each in periods if (each.first if is_past else each.last) > said_on]
    return max(coming, default=None)


def in_the_past(note: Note, today: date) -> str | None:
    """Return a plan's text as it should read once its day has passed, or None until then."""
    day = str(note.metadata.get(PLANNED_FOR))
    if _ISO_DAY.fullmatch(day) and day < today.isoformat():
        return f"A past plan, whose date ({day}) has gone by: {note.text}"
    return None


def _days(text: str, said_on: date) -> Iterator[tuple[str, dates.Period]]:
    """Yield each date in a text, but no coming one that may mean the one which has passed."""
    lowered = text.lower()
    for (start, end), period in dates.find(lowered, said_on):
        phrase = lowered[start:end]
        goes_either_way = period.yearly or phrase.startswith("this ")
        if not (goes_either_way and period.first > said_on and _PAST_TENSE.search(lowered)):
            yield phrase, period
