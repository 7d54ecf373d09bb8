"""Choosing the lessons to show: the best that fit, each with what revised it."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, islice
from typing import NamedTuple

from lossless_memory.context.services import ScopeServices
from lossless_memory.facts.lessons import matching
from lossless_memory.facts.lessons.index import Entry, LessonIndex
from lossless_memory.facts.lessons.results import Kind, Lesson
from lossless_memory.facts.lessons.said import subject_of, words_of
from lossless_memory.facts.status import Facts
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages.tokens.budget import within
from lossless_memory.recall.results import Hit
from lossless_memory.text import passages
from lossless_memory.text.patterns import lazy_re

_LABEL_TOKENS = 25  # A record's id, day, branch and speaker.
_TEMPLATE_WORDS, _TEMPLATE_SHARE = 15, 0.75
_HITS = 30
_CHARS_COMPARED = 40
_MOST_MATCHES = 8
_MOST_STANDING = 80
_HALF_LIFE = 2_000  # Lessons. After this many more, one counts for half in a briefing.
# The least worth of a standing lesson, by its kind.
_LEAST_STANDING = {"rule": 0.4, "refusal": 0.0, "correction": 0.8, "decision": 0.6}
_AGENTS_LEAST_STANDING = 0.8
_AGENTS_SHARE = 0.7
_LONGEST_SHOWN = 700  # Characters of a note, or of what was typed in a refusal.
_PLAIN_RUN = lazy_re(r"[A-Za-z0-9 ,.;:()-]+")


class _Quote(NamedTuple):
    record: Record
    seq: int
    start: int
    end: int
    text: str
    kind: Kind


class _Thread(NamedTuple):
    """A lesson, and then those that revise it."""

    score: float
    quotes: list[_Quote]


def lessons(
    services: ScopeServices,
    query: str | None,
    *,
    kinds: Collection[str],
    budget: int,
    known: str,
    wait: int | None,
) -> list[Lesson]:
    """Do the work of `Memory.lessons`, whose arguments these are."""
    subject = None if query is None else subject_of(query)
    if subject == "":
        return []
    hits = services.recall(subject, k=_HITS, kinds=("message", "note")) if subject else ()
    subject = subject and _without_template(subject, hits)
    threads: list[_Thread] = []
    deadline = math.inf if wait is None else time.monotonic() + wait
    for journal in (services.journal, *services.shared):
        with LessonIndex.read(journal, deadline) as (view, index):
            facts = Facts(view, journal.now())
            if subject is None:
                scores = _standing(view, index, facts)
            else:
                scores = matching.scores(index, subject, _recalled(view, index, hits))
            threads += _threads(view, index, facts, scores, kinds, standing=subject is None)
    new: dict[str, list[_Quote]] = {}  # By its first lesson, so that a repeat is shown once.
    for thread in sorted(threads, key=lambda thread: -thread.score):
        if not _is_in(known, thread.quotes[-1].text):
            new.setdefault(thread.quotes[0].text, thread.quotes)

    def cost(quotes: list[_Quote]) -> int:
        return sum(services.count(quote.text) + _LABEL_TOKENS for quote in quotes)

    return _by_record(chain.from_iterable(within(new.values(), budget, cost)))


def _without_template(subject: str, hits: Iterable[Hit]) -> str:
    """Keep only the new words of a long prompt that the user has sent before with others in it."""
    words = subject.split()
    if len(words) < _TEMPLATE_WORDS:
        return subject
    prompts = (
        hit for hit in hits if isinstance(hit.record, Message) and hit.record.author == "user"
    )
    earlier = [set(hit.text.split()) for hit in prompts]
    alike = [each for each in earlier if len(each & {*words}) >= _TEMPLATE_SHARE * len({*words})]
    if len(alike) < 2:
        return subject
    return " ".join(word for word in words if not all(word in each for each in alike))


def _threads(
    view: View,
    index: LessonIndex,
    facts: Facts,
    scores: Mapping[int, float],
    kinds: Collection[str],
    *,
    standing: bool,
) -> list[_Thread]:
    """Return the best lessons of one scope that still hold."""

    def holds(place: int) -> bool:
        return facts.status(view.ids[index.entries[place].seq]) == "current"

    def is_wanted(place: int) -> bool:
        entry = index.entries[place]
        if kinds and entry.kind not in kinds:
            return False
        return holds(place) and not (standing and _is_headless(view.record(entry.seq)))

    most = _MOST_STANDING if standing else _MOST_MATCHES
    ranked = sorted(scores, key=lambda place: (scores[place], place), reverse=True)
    threads = []
    for place in islice(filter(is_wanted, ranked), most):
        thread = [place, *filter(holds, matching.revisions(index, place))]
        quotes = [_quote(view, index.entries[n]) for n in thread]
        threads.append(_Thread(scores[place], quotes))
    return threads


def _recalled(view: View, index: LessonIndex, hits: Iterable[Hit]) -> dict[int, float]:
    """Give each lesson in a hit's passage that hit's score."""
    found = {}
    for hit in hits:
        places = index.in_row(view.seq(hit.id)) if hit.id in view else ()
        words = words_of(hit.record) if places else ""
        for place in places:
            entry = index.entries[place]
            if words[entry.start : entry.end][:_CHARS_COMPARED] in hit.text:
                found[place] = hit.score
    return found


def _standing(view: View, index: LessonIndex, facts: Facts) -> dict[int, float]:
    """Score the lessons that any session should know: pinned notes, rules and decisions."""
    pinned = {view.seq(note.id) for note in facts.pinned_notes()}
    scores = {}
    for place, entry in enumerate(index.entries):
        freshness = 0.5 ** ((len(index.entries) - place) / _HALF_LIFE)
        if entry.seq in pinned:
            scores[place] = 1 + freshness
        elif entry.by_user and entry.worth >= _LEAST_STANDING.get(entry.kind, math.inf):
            scores[place] = entry.worth * freshness
        elif entry.kind == "decision" and entry.worth >= _AGENTS_LEAST_STANDING:
            scores[place] = _AGENTS_SHARE * entry.worth * freshness
    return scores


def _is_headless(record: Record) -> bool:
    return isinstance(record, Message) and bool(record.metadata.get("headless"))


def _quote(view: View, entry: Entry) -> _Quote:
    record = view.record(entry.seq)
    text = words_of(record)[entry.start : entry.end]
    shown = passages.opening(text, _LONGEST_SHOWN)
    return _Quote(record, entry.seq, entry.start, entry.end, shown, entry.kind)


def _is_in(known: str, text: str) -> bool:
    """Look for a text's plain runs, which any quoting or escaping has left as they are."""
    runs = sorted(map(str.strip, _PLAIN_RUN.findall(text)), key=len)[-3:]
    telling = runs if sum(map(len, runs)) >= len(text) / 3 else [text]
    return all(run in known for run in reversed(telling))


def _by_record(quotes: Iterable[_Quote]) -> list[Lesson]:
    """Return one lesson for each record's quotes, oldest first."""
    groups = defaultdict[str, list[_Quote]](list)
    distinct = {(quote.record.id, quote.start): quote for quote in quotes}.values()
    for quote in sorted(distinct, key=lambda quote: (quote.record.at, quote.seq, quote.start)):
        groups[quote.record.id].append(quote)
    found = []
    for first, *rest in groups.values():
        text, end = first.text, first.end
        for quote in rest:
            text += (" " if quote.start - end <= 1 else " … ") + quote.text
            end = quote.end
        found.append(Lesson(record=first.record, text=text, kind=first.kind))
    return found
