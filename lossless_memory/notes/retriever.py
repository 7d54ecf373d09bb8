"""The `graph` retriever: from the entities that a query names to the records one link away.

It keeps no index. The word index says which few records hold a name, and only those are scanned.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TypeAlias

from lossless_memory.journal.journal import Journal
from lossless_memory.journal.view import View
from lossless_memory.notes.catalog import Described
from lossless_memory.notes.names import key_of, names_in
from lossless_memory.protocols import Query

Holding: TypeAlias = Callable[[Journal, str, int], Sequence[int]]
"""Returns the `seq` of each record with all of a text's words, or none if there are too many."""

_QUERY_CHARS = 500
_SEEDS, _LINKS, _SCANNED = 3, 4, 6
# A name in more records than this, such as a speaker's, says little about any of them.
_HUB = 24
# Names that share a longer record need have nothing to do with each other.
_LINKING_CHARS = 600
_DIRECT, _STATED, _TOGETHER = 0.5, 0.4, 0.3
_CACHED = 4096
_WORD = re.compile(r"\w+")


class _Scans(dict[int, tuple[str, ...]]):
    """The keys of the names in some records. A forgotten record's are never asked for again."""


class GraphRetriever:
    """Finds what a query implies: "where does Ana's employer sit?" needs a record without Ana."""

    name = "graph"

    def __init__(self, journal: Journal, holding: Holding = lambda *_: ()) -> None:
        self._journal = journal
        self._holding = holding

    def retrieve(self, query: Query) -> list[tuple[str, float]]:
        scores: dict[int, float] = {}
        with self._journal.read() as view:
            described = view.project(Described)
            seeds = _seeds(query.text[:_QUERY_CHARS], described)
            for seed in seeds:
                direct = self._mentions(view, described, seed)
                _raise(scores, direct, _DIRECT)
                links = _links(view, described, seed, direct)
                for key in islice((key for key in links if key not in seeds), _LINKS):
                    _raise(scores, self._mentions(view, described, key), links[key])
            best = sorted(scores, key=lambda seq: (-scores[seq], seq))[: query.limit]
            return [(view.ids[seq], scores[seq]) for seq in best]

    def _mentions(self, view: View, described: Described, key: str) -> list[int]:
        seqs: set[int] = set()
        for spelling in described.spellings(key):
            seqs.update(self._holding(self._journal, spelling, _HUB))
            seqs.update(map(view.seq, described.mentions.get(spelling, ())[: _HUB + 1]))
        return sorted(seqs) if len(seqs) <= _HUB else []


def _seeds(text: str, described: Described) -> list[str]:
    """Return the entities that a query names. Those that a model found need no capitals."""
    keys = [key_of(found.name) for found in names_in(text)]
    if described.names:
        words = _WORD.findall(key_of(text))
        runs = (" ".join(words[n : n + size]) for size in (3, 2, 1) for n in range(len(words)))
        keys += [run for run in runs if described.resolve(run) in described.names]
    return list(dict.fromkeys(map(described.resolve, keys)))[:_SEEDS]


def _links(view: View, described: Described, seed: str, direct: Sequence[int]) -> dict[str, float]:
    """Return the entities next to one, the latest first, with what a mention of each is worth."""
    stated = islice(described.relations_of(seed), _HUB)
    links = {end: _STATED for subject, object, _ in stated for end in (subject, object)}
    for seq in reversed(direct[-_SCANNED:]):
        for key in _scan(view, seq):
            links.setdefault(described.resolve(key), _TOGETHER)
    return links


def _scan(view: View, seq: int) -> tuple[str, ...]:
    scans = view.attach(_Scans, _Scans)
    if seq not in scans:
        if len(scans) >= _CACHED:
            scans.clear()
        text = view.record(seq).text
        found = names_in(text) if len(text) <= _LINKING_CHARS else ()
        scans[seq] = tuple(key_of(each.name) for each in found if each.type)
    return scans[seq]


def _raise(scores: dict[int, float], seqs: Iterable[int], score: float) -> None:
    for seq in seqs:
        scores[seq] = max(scores.get(seq, 0.0), score)
