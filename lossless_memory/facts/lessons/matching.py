"""Which lessons bear on a prompt, and which later ones revise them."""

import functools
import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

from lossless_memory.facts.lessons.index import Entry, LessonIndex, terms_of
from lossless_memory.facts.lessons.reading import REVISES
from lossless_memory.text import english
from lossless_memory.text.classifier.vectors import word_vectors
from lossless_memory.text.patterns import lazy_re
from lossless_memory.text.words import analyzer

# Words that a prompt of any project may have. They can be rare in its lessons, and say little.
_EVERYDAY = """add again already always app back bad better bug build call change check clean code
commit continue create current delete error every exist explain fail feature file find fine finish
first fix function good handle here implement instead issue just last line look main make merge move
never new next now ok old open please problem proceed project push put read ready really remove repo
review right run same set show start still sure task test thanks update use way work write yes"""
_EVERYDAY_WORDS = frozenset(_EVERYDAY.split()) | english.VAGUE
_EVERYDAY_WEIGHT = 0.3
_FEWEST_LESSONS = 50  # A word's rarity is judged as if there were at least this many.
_COMMONEST, _RARE = 30, 8_000  # Ranks among the words of English.
_NAME_WEIGHT = 1.6  # A file's or a symbol's whole name says more than any word.
_PARTS_SHARE = 0.8
_SETTING_SHARE = 0.6
_WORDS_COUNTED = 6  # The most that a lesson is expected to share with a long prompt.
_USUAL_TERMS = 25  # In a lesson.

# `python -m benchmarks.quality.lessons` shows what these cost and save.
_RECALL_WEIGHT = 0.4
_LEAST_SCORE = 0.6
_LEAST_FURTHER_SCORE = 0.45
_SHARE_OF_BEST = 0.6

_MOST_ABOUT_FILES = 3
_SURE = 0.6
_MOST_REVISIONS = 2
_LESSONS_AHEAD = 6
_ROWS_AHEAD = 80
_BARE_TERMS = 12  # As in "I was wrong, it is the other way round".
_LEAST_SHARED_NEARBY = 0.6
_LEAST_SHARED_BY_SEQUEL = 1.2

_FILE_NAME = lazy_re(r"(?<![\w.-])\.?(\w[\w.-]{1,80}\.[A-Za-z]\w{0,7})\b")
_TOKEN = lazy_re(r"\w+(?:[-./:'’]\w+)*")


def scores(index: LessonIndex, subject: str, recalled: Mapping[int, float]) -> dict[int, float]:
    """Return a score for each lesson that bears on a subject, by its place in the index.

    It grows with the weight of the words that they share, and with that weight's share of the
    subject. So one rare word is enough in a short question, and not in a long request.
    `recalled` has the scores that recall gives, which see meaning too, but say yes too readily.
    """
    shared: defaultdict[int, float] = defaultdict(float)
    weights = []
    for weight, matches in _words_of(index, subject):
        weights.append(weight)
        for place, match in matches.items():
            shared[place] += match
    expected = math.sqrt(max(sum(sorted(weights)[-_WORDS_COUNTED:]), 1.0))
    found = {}
    for place in {*shared, *recalled}:
        match = shared[place] / expected + _RECALL_WEIGHT * recalled.get(place, 0.0)
        found[place] = match * _prior(index.entries[place])
    best = max(found.values(), default=0.0)
    least = max(_SHARE_OF_BEST * best, _LEAST_FURTHER_SCORE) if best >= _LEAST_SCORE else math.inf
    kept = {place: score for place, score in found.items() if score >= least}
    about_files = sorted(_about_files(index, subject), key=lambda place: found.get(place, 0.0))
    for place in about_files[-_MOST_ABOUT_FILES:]:
        kept[place] = max(found.get(place, 0.0), _SHARE_OF_BEST * best, _LEAST_SCORE)
    return kept


def _about_files(index: LessonIndex, subject: str) -> set[int]:
    """Return the sure lessons that name a file of the subject, or were learned at work on it."""
    names = _FILE_NAME.findall(subject)
    terms = [term for name in names for term in analyzer("english").terms(name)[:1]]
    places = {place for term in terms for place, _ in _holders(index, term)}
    return {place for place in places if index.entries[place].worth >= _SURE}


def _prior(entry: Entry) -> float:
    """Favour a sure lesson, and a short one, as a long one shares words with anything."""
    brevity: float = min(_USUAL_TERMS / max(len(entry.terms), 1), 1.0) ** 0.25
    return brevity * (2 + entry.worth) / 3


def revisions(index: LessonIndex, place: int) -> list[int]:
    """Return the last lessons that seem to take one back, or to be the last word on its subject."""
    found = set(_revising(index, place))
    if found:
        found.update(_revising(index, max(found)))
    surest = sorted(found, key=lambda other: (index.entries[other].revises >= REVISES, other))
    return sorted(surest[-_MOST_REVISIONS:])


def _revising(index: LessonIndex, place: int) -> Iterator[int]:
    entry = index.entries[place]
    weights = {term: _weight(index, term) for term in entry.terms}
    total = max(sum(weights.values()), 1.0)
    ahead = range(place + 1, min(place + 1 + _LESSONS_AHEAD, len(index.entries)))
    following = next((n for n in ahead if index.entries[n].seq > entry.seq), None)
    for other in {*ahead, *index.revising[bisect_right(index.revising, place) :]}:
        later = index.entries[other]
        if later.seq == entry.seq or (entry.by_user and not later.by_user):
            continue
        shared = sum(weights[term] for term in weights.keys() & later.terms)
        in_session = later.conversation == entry.conversation
        if later.revises < REVISES:
            is_revision = in_session and shared >= max(_LEAST_SHARED_BY_SEQUEL, total / 3)
        elif later.revises == REVISES:  # It only reports a change, as so much work does.
            is_revision = shared >= max(_LEAST_SHARED_BY_SEQUEL, total / 6)
        elif in_session and later.seq - entry.seq <= _ROWS_AHEAD:
            is_bare = other == following and len(later.terms) <= _BARE_TERMS
            is_revision = is_bare or shared >= _LEAST_SHARED_NEARBY
        else:
            is_revision = shared >= max(_LEAST_SHARED_NEARBY, total / 5)
        if is_revision:
            yield other


def _words_of(index: LessonIndex, subject: str) -> Iterator[tuple[float, Mapping[int, float]]]:
    """Yield the weight of each word of a subject, and how much of it each lesson has."""
    spellings = {tuple(analyzer("english").terms(word)): word for word in _TOKEN.findall(subject)}
    spellings.pop((), None)
    for (whole, *parts), word in spellings.items():
        weight = _weight(index, whole) * (_NAME_WEIGHT if parts else _rarity_in_english(word))
        matches: defaultdict[int, float] = defaultdict(float)
        for part in parts:
            for place, share in _holders(index, part):
                matches[place] += share * _weight(index, part) * _PARTS_SHARE / len(parts)
        if weight:
            for place, share in _holders(index, whole):
                matches[place] = max(matches[place], share * weight)
        yield weight, matches


def _rarity_in_english(word: str) -> float:
    """Return from 0.4 for "since" to 1 for "voltage". Word pieces are numbered by frequency."""
    pieces = word_vectors().ids(word)
    if len(pieces) > 1:
        return 1.0
    return min(max(math.log(max(pieces[0], 1) / _COMMONEST) / math.log(_RARE / _COMMONEST), 0.4), 1)


def _holders(index: LessonIndex, term: int) -> Iterator[tuple[int, float]]:
    own = ((place, 1.0) for place in index.holding.get(term, ()))
    return chain(own, ((place, _SETTING_SHARE) for place in index.near.get(term, ())))


def _weight(index: LessonIndex, term: int) -> float:
    """Return how much a term tells, from 0 to 1: the most for one that no other lesson has."""
    if term in _terms(english.STOP_WORDS):
        return 0.0
    lessons = max(len(index.entries), _FEWEST_LESSONS)
    rarity = 1 - math.log(max(len(index.holding.get(term, ())), 1)) / math.log(lessons)
    return rarity * (_EVERYDAY_WEIGHT if term in _terms(_EVERYDAY_WORDS) else 1.0)


@functools.cache
def _terms(words: frozenset[str]) -> set[int]:
    return terms_of(" ".join(words))
