"""Keeping a note's days right as time passes."""

import re
from datetime import date

from lossless_memory.journal.records.notes import Note
from lossless_memory.text import dates

PLANNED_FOR = "planned_for"
"""The key in a note's metadata that has the last day of the plan which it states."""

KINDS = ("goal", "event")

_RELATIVE = re.compile(
    r"next|last|this|today|tonight|tomorrow|yesterday|day (?:before|after)|.* ago"
)
_WEEKDAY = re.compile(r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def relative_days(text: str, said_on: date) -> dict[str, dates.Period]:
    """Return the phrases such as "next friday" in a text, in lower case, with what they mean."""
    lowered = text.lower()
    found = ((lowered[start:end], period) for (start, end), period in dates.find(lowered, said_on))
    return {phrase: period for phrase, period in found if _RELATIVE.match(phrase)}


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
    ends = [period.last for _, period in dates.find(text.lower(), said_on)]
    return max(ends) if ends and max(ends) > said_on else None


def in_the_past(note: Note, today: date) -> str | None:
    """Return a plan's text as it should read once its day has passed, or None until then."""
    day = str(note.metadata.get(PLANNED_FOR))
    if _ISO_DAY.fullmatch(day) and day < today.isoformat():
        return f"A past plan, whose date ({day}) has gone by: {note.text}"
    return None
