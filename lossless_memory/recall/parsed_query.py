"""What a query asks for: its words, phrases, dates and speakers."""

import re
from collections.abc import Collection
from datetime import date

import attrs

from lossless_memory.messages import content
from lossless_memory.text import dates, words

_MAX_TERMS = 60  # Each is a bit of one machine word.
_MAX_PERIODS = 8
_LOOKUP_WORDS = 5
_QUOTED = re.compile(r'["“„«「]([^"“”„«»「」]{1,500})["”“»」]')
_INITIALS = re.compile(r"\b[A-Z]{2}\b")
_CAPITALISED = re.compile(r"(?<=\w )[A-Z]\w+")
_WANTS = {
    "time": re.compile(r"\b(?:when|how long|(?:what|which) (?:date|day|week|month|year|time))\b"),
    "number": re.compile(r"\bhow (?:many|much|long|old|often)\b"),
    "name": re.compile(r"\b(?:where|which|who|name|city|country)\b"),
}
_TO_ASSISTANT = re.compile(r"\b(?:did you|you (?:\w+ed|gave|said|told|wrote|sent|found))\b")
# The weight of a speaker's name or a date's words, which have signals of their own.
_COVERED_ELSEWHERE = 0.15
_VAGUE = 0.4


@attrs.frozen(kw_only=True)
class ParsedQuery:
    terms: dict[int, float]
    """The terms to look for, each with how much it counts."""
    emphasis: float
    """A factor on all the terms, which is small if they only spell a date."""
    names: frozenset[str]
    """The words that name a speaker."""
    phrases: tuple[str, ...]
    """Those in quotes, or else the whole query, unless it is one plain word or a question."""
    quoted: bool
    periods: tuple[dates.Period, ...]
    wants: tuple[str, ...]
    """What an answer would hold: a "time", a "number" or a "name"."""
    role: str
    """Who is likely to have said it, if no speaker is named."""
    lookup: bool
    """Whether it is bare keywords, and no sentence."""

    @property
    def date_terms(self) -> list[int]:
        return [words.term(period.keys()[1 if period.yearly else 0]) for period in self.periods]


def parse(
    text: str, analyzer: words.Analyzer, speakers: Collection[str], today: date
) -> ParsedQuery:
    """Read a query. Any text is one: nothing in it is syntax, but for quotes around a phrase."""
    text = content.without_base64(text)
    lowered = text.lower()
    all_words = dict.fromkeys(analyzer.words(text))
    quoted = _QUOTED.findall(text)
    # Capitals make a name of a stop word: the US, IT.
    kept = {*analyzer.words(" ".join(quoted)), *map(str.lower, _INITIALS.findall(text))}
    keywords = [word for word in all_words if word not in analyzer.stop_words or word in kept]
    capitalised = {word.lower() for word in _CAPITALISED.findall(text)}
    names = frozenset(w for w in all_words if w in speakers and (w in keywords or w in capitalised))
    found = list(dates.find(lowered, today))[:_MAX_PERIODS]
    dated = {word for (start, end), _ in found for word in words.words(lowered[start:end])}
    chosen = sorted(keywords or all_words, key=len, reverse=True)[:_MAX_TERMS]
    is_statement = "?" not in text
    phrases = quoted or ([text] if is_statement and (" " in text or found) else [])
    return ParsedQuery(
        terms={analyzer.term(word): _weight(word, names | dated, analyzer) for word in chosen},
        emphasis=_COVERED_ELSEWHERE if dated.issuperset(chosen) else 1.0,
        names=names,
        phrases=tuple(filter(None, map(flatten, phrases))),
        quoted=bool(quoted),
        periods=tuple(period for _, period in found),
        wants=tuple(want for want, pattern in _WANTS.items() if pattern.search(lowered)),
        role="assistant" if _TO_ASSISTANT.search(lowered) else "user",
        lookup=is_statement
        and len(keywords) == len(all_words)
        and len(text.split()) <= _LOOKUP_WORDS,
    )


def _weight(word: str, covered: Collection[str], analyzer: words.Analyzer) -> float:
    if word in covered:
        return _COVERED_ELSEWHERE
    return _VAGUE if analyzer.term(word) in analyzer.vague else 1.0


def flatten(text: str) -> str:
    """Return a text as phrases are compared: folded, with single spaces."""
    return " ".join(words.fold(text).split())
