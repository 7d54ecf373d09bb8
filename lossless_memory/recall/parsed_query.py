"""What a query asks for: its words, phrases, dates and speakers."""

import re
from collections.abc import Collection, Set
from datetime import date

import attrs

from lossless_memory.messages import content
from lossless_memory.recall.index import traits
from lossless_memory.recall.intent import Intent, read_intent
from lossless_memory.recall.time import references
from lossless_memory.text import english, languages, sameness, words

_MAX_TERMS = 60  # Each is a bit of one machine word.
_MAX_PHRASES = 4  # More are pasted JSON or dialogue, and no phrases that someone looks for.
_LOOKUP_WORDS, _USUAL_TERMS, _PAGE_TERMS = 5, 16, 40
_QUOTED = re.compile(r'["“„«「]([^"“”„«»「」]{1,500})["”“»」]')
_INITIALS = re.compile(r"\b[A-Z]{2}\b")
_CAPITALISED = re.compile(r"(?<=\w )[A-Z]\w+")
_WHAT_WENT_ON = re.compile(r"\bwhat (?:did|was|were|have|had)\b")
_NO_SUBJECT = english.STOP_WORDS | english.TALKING | english.AROUND_TALKING
# The weight of a speaker's name or a date's words, which have signals of their own.
_COVERED_ELSEWHERE = 0.15
_VAGUE = 0.4


@attrs.frozen(kw_only=True)
class ParsedQuery:
    terms: dict[int, float]
    """The terms to look for, each with how much it counts."""
    words: tuple[str, ...]
    """The word that each term was made from."""
    language: str
    emphasis: float
    """A factor on all the terms, which is small if they only spell a date."""
    vector_emphasis: float
    """The same for its vector: to an embedder, a bare date is like any text with numbers."""
    identifiers: frozenset[int]
    """The terms that are names or codes, which pick out one thing among like ones."""
    names: frozenset[str]
    """The words that name a speaker."""
    phrases: tuple[str, ...]
    """Those in quotes, or else the whole query, unless it is one plain word or a question."""
    quoted: bool
    time: references.TimeReference
    about_time: bool
    """Whether it asks what was said at that time, and has no other subject."""
    text_key: int
    intent: Intent
    length: float
    """From 0 for a question of usual length to 1 for a pasted page."""
    lookup: bool
    """Whether it is bare keywords, and no sentence."""

    @property
    def date_terms(self) -> list[int]:
        return [
            words.term(period.keys()[1 if period.yearly else 0]) for period in self.time.periods
        ]


def parse(
    text: str, analyzer: words.Analyzer, speakers: Collection[str], today: date
) -> ParsedQuery:
    """Read a query. Any text is one: nothing in it is syntax, but for quotes around a phrase."""
    text = content.without_base64(text)
    lowered = text.lower()
    all_words = dict.fromkeys(analyzer.words(text))
    quoted = _QUOTED.findall(text)
    quoted = quoted if len(quoted) <= _MAX_PHRASES else []
    # Capitals make a name of a stop word: the US, IT.
    kept = {*analyzer.words(" ".join(quoted)), *map(str.lower, _INITIALS.findall(text))}
    language = languages.guess(text)
    stop_words = languages.stop_words(language) or analyzer.stop_words
    keywords = [word for word in all_words if word not in stop_words or word in kept]
    capitalised = {word.lower() for word in _CAPITALISED.findall(text)}
    names = frozenset(w for w in all_words if w in speakers and (w in keywords or w in capitalised))
    time = references.read(lowered, today)
    other_words = set(words.words(time.other_words)) if time else all_words.keys()
    dated = set(words.words(lowered)) - other_words if time else set()
    chosen = sorted(keywords or all_words, key=len, reverse=True)[:_MAX_TERMS]
    by_term = {analyzer.term(word): word for word in chosen}
    covered = names | dated
    is_statement = "?" not in text
    phrases = quoted or ([text] if is_statement and (" " in text or time) else [])
    return ParsedQuery(
        terms={term: _weight(word, covered, analyzer) for term, word in by_term.items()},
        words=tuple(by_term.values()),
        language=language,
        emphasis=_COVERED_ELSEWHERE if dated.issuperset(chosen) else 1.0,
        vector_emphasis=_COVERED_ELSEWHERE if time and not other_words else 1.0,
        identifiers=frozenset(
            analyzer.term(word)
            for word in chosen
            if (word in capitalised or not word.isalpha()) and word not in covered
        ),
        names=names,
        phrases=tuple(filter(None, map(sameness.ignoring_case, phrases))),
        quoted=bool(quoted),
        time=time,
        about_time=bool(time) and not quoted and _has_no_subject(lowered, other_words - names),
        text_key=traits.text_key(text),
        intent=read_intent(lowered, time),
        length=min(max((len(chosen) - _USUAL_TERMS) / (_PAGE_TERMS - _USUAL_TERMS), 0), 1),
        lookup=is_statement
        and len(keywords) == len(all_words)
        and len(text.split()) <= _LOOKUP_WORDS,
    )


def _has_no_subject(lowered: str, other_words: Set[str]) -> bool:
    asks = not english.TALKING.isdisjoint(other_words) or _WHAT_WENT_ON.search(lowered)
    return bool(asks) and not other_words - _NO_SUBJECT


def _weight(word: str, covered: Collection[str], analyzer: words.Analyzer) -> float:
    if word in covered:
        return _COVERED_ELSEWHERE
    return _VAGUE if analyzer.term(word) in analyzer.vague else 1.0
