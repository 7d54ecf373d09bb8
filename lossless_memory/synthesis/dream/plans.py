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
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def with_dates(text: str, said_on: date) -> str:
    """Put the date after words such as "next Friday", unless the model has given one."""
    lowered = text.lower()
    if _ISO_DAY.search(text) or len(lowered) != len(text):
        return text
    for (start, end), period in reversed(list(dates.find(lowered, said_on))):
        if _RELATIVE.match(lowered[start:end]):
            days = " to ".join(map(str, dict.fromkeys([period.first, period.last])))
            text = f"{text[:end]} ({days}){text[end:]}"
    return text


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
