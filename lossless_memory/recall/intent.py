"""What kind of answer an English query is after, as far as its wording tells."""

from typing import NamedTuple

from lossless_memory.recall.time.references import TimeReference
from lossless_memory.text.patterns import lazy_re

_WANTS = {
    "time": lazy_re(r"\b(?:when|how long|(?:what|which) (?:date|day|week|month|year|time))\b"),
    "number": lazy_re(r"\bhow (?:many|much|long|old|often)\b"),
    "name": lazy_re(r"\b(?:where|which|who|name)\b"),
    "money": lazy_re(r"\b(?:spen[dt]|cost|pay|paid|price|budget|money|earn|save)"),
    "error": lazy_re(r"\b(?:errors?|exception|traceback|stack trace|complain\w*|warning)\b"),
    "command": lazy_re(r"\b(?:commands?|tool calls?)\b"),
}
_ASKS_WHAT_HAPPENED = lazy_re(r"\b(?:did|have|has|had|was|were)\b")
_ADVICE = lazy_re(
    r"\b(?:(?:recommend|suggest)(?:ations?|ions?)?|advice|tips|ideas|should i|best ways?"
    r"|how (?:can|could|do) i|what are some|help me|looking for)\b"
)
_WRITING = lazy_re(r"\b(?:write|draft|compose|prepare|summari[sz]e|summary|recap)\b")
_TO_ASSISTANT = lazy_re(
    r"\b(?:did (?:you|u)\b|(?:you|u) (?:\w+ly )?(?:\w+ed|gave|said|told|wrote|sent|found|made)"
    r"|(?:previous|last|earlier) (?:conversation|chat|discussion))\b"
)
_WHAT_WAS_SAID = lazy_re(r"\b(?:mention|discuss|talk|said|told|spoke|did \w+ (?:say|tell|ask))")
_I, _WE = lazy_re(r"\b(?:i|my|me|mine)\b"), lazy_re(r"\b(?:we|our|us)\b")
_PRESENT = lazy_re(r"\b(?:now|nowadays|current|currently|latest|still|these days|most recent)")
_PAST = lazy_re(
    r"\b(?:original|originally|initial|initially|at first|first|earliest|before|used to|use to"
    r"|formerly|previous(?! (?:conversation|chat|discussion))|previously|back then|in the past"
    r"|(?:my|our|the) old)\b"
)


class Intent(NamedTuple):
    wants: tuple[str, ...]
    """What an answer would hold, such as a "time", a "name" or an "error"."""
    advice: bool
    writing: bool
    """Whether it asks for a text to be written, which takes a whole thread."""
    about_talk: bool
    """Whether it asks what was said. A date is then that of the talk, and not of an event."""
    looks_ahead: bool
    """Whether its time is today or later, and it asks of no past event: "am I free tonight?"."""
    role: str
    """Who is likely to have said the answer, if no speaker is named."""
    role_certainty: float
    recency: int
    """Which of two statements of one thing it wants: the later (1), the earlier (-1) or either."""


def read_intent(lowered: str, time: TimeReference) -> Intent:
    to_assistant = bool(_TO_ASSISTANT.search(lowered))
    advice = not to_assistant and bool(_ADVICE.search(lowered))
    wants = tuple(want for want, pattern in _WANTS.items() if pattern.search(lowered))
    writing = bool(_WRITING.search(lowered)) and not _ASKS_WHAT_HAPPENED.search(lowered)
    about_talk = bool(_WHAT_WAS_SAID.search(lowered))
    looks_back = not time.from_today or about_talk or _ASKS_WHAT_HAPPENED.search(lowered)
    if to_assistant or advice or _I.search(lowered):
        certainty = 1.0
    else:  # What "we" did, either of us may have said.
        certainty = 0 if _WE.search(lowered) else 0.5 if writing else 0.25
    return Intent(
        wants=("taste",) if advice else wants,
        advice=advice,
        writing=writing,
        about_talk=about_talk,
        looks_ahead=not looks_back,
        role="assistant" if to_assistant else "user",
        role_certainty=0 if writing and _WE.search(lowered) else certainty,
        recency=_recency(lowered, time),
    )


def _recency(lowered: str, time: TimeReference) -> int:
    if _PRESENT.search(lowered):
        return 1
    if (time and not time.reaches_today) or "when did" in lowered:
        return 0
    return -1 if _PAST.search(time.other_words) else 1
