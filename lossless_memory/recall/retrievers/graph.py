"""The `graph` retriever: from the entities that a query names to the records one link away.

It keeps no index. The word index says which few records hold a name, and only those are scanned.
"""

import re
from collections.abc import Iterable, Iterator, MutableMapping, Sequence
from itertools import islice

import cachetools

from lossless_memory.entities.index import ModelEntities
from lossless_memory.entities.rule_extraction import key_of, names_in
from lossless_memory.journal.journal import Journal
from lossless_memory.recall.request import Mode, RecallRequest
from lossless_memory.recall.retrievers.interface import Proposal, propose_records
from lossless_memory.recall.retrievers.scorers import records_with_all
from lossless_memory.recall.search import Search

_QUERY_CHARS = 500
_SEEDS, _LINKS, _SCANNED = 3, 4, 6
# A name in more records than this, such as a speaker's, says little about any of them.
_HUB = 24
# Names that share a longer record need have nothing to do with each other.
_LINKING_CHARS = 600
# Scores for naming the entity, one that a model related to it, or one that was named beside it.
_DIRECT, _STATED, _TOGETHER = 0.5, 0.4, 0.3
_CACHED = 4096
_WORD = re.compile(r"\w+")


class GraphRetriever:
    """Finds what a query implies: "where does Ana's employer sit?" needs a record without Ana."""

    name = "graph"
    modes: tuple[Mode, ...] = ("hybrid",)

    def prepare(self, journal: Journal, request: RecallRequest) -> None:
        """There is no slow work."""

    def propose(self, search: Search, prepared: None) -> Proposal:
        scores: dict[int, float] = {}
        for seqs, score in _Walk(search).around(search.request.query[:_QUERY_CHARS]):
            scores |= {seq: score for seq in seqs if scores.get(seq, 0) < score}
        return propose_records(search, self.name, dict(sorted(scores.items())))


class _LookupCache:
    """What earlier queries looked up. A `forget` drops it."""

    def __init__(self) -> None:
        self.hubs: MutableMapping[str, bool] = cachetools.FIFOCache(_CACHED)
        self.names: MutableMapping[int, tuple[str, ...]] = cachetools.FIFOCache(_CACHED)


class _Walk:
    """One query's steps through the graph, as it was at one moment."""

    def __init__(self, search: Search) -> None:
        self._view = view = search.view
        self._index = search.index
        self._facts = search.facts
        self._described = view.project(ModelEntities)
        self._cache = view.attach(_LookupCache, _LookupCache)

    def around(self, text: str) -> Iterator[tuple[list[int], float]]:
        """Yield the mentions of each entity in a text and next to one, with what they are worth."""
        seeds = self._seeds(text)
        for seed in seeds:
            direct = self._mentions(seed)
            yield direct, _DIRECT
            links = self._links(seed, direct)
            for key in islice((key for key in links if key not in seeds), _LINKS):
                yield self._mentions(key), links[key]

    def _seeds(self, text: str) -> list[str]:
        """Return the entities that a query names. Those that a model found need no capitals."""
        described, keys = self._described, []
        for found in names_in(text):
            key = key_of(found.name)
            # "Describe the trip" and "Lisbon?" begin alike. Only the records tell which is a name.
            if found.evidence or any(
                key in self._names(s) for s in self._mentions(key)[-_SCANNED:]
            ):
                keys.append(key)
        if described.names:
            words = _WORD.findall(key_of(text))
            runs = (" ".join(words[n : n + size]) for size in (3, 2, 1) for n in range(len(words)))
            keys += [run for run in runs if described.resolve(run) in described.names]
        return list(dict.fromkeys(map(described.resolve, keys)))[:_SEEDS]

    def _mentions(self, key: str) -> list[int]:
        """Return the records that name an entity, or none if it is a hub."""
        seqs: set[int] = set()
        for spelling in self._described.spellings(key):
            holders = self._holders(spelling)
            if holders is None:
                return []
            read = self._described.mentions.get(spelling, ())[: _HUB + 1]
            seqs.update(holders, map(self._view.seq, read))
        return sorted(seqs) if len(seqs) <= _HUB else []

    def _holders(self, spelling: str) -> Sequence[int] | None:
        """Return the records that hold a name's words, or None if it is a hub."""
        if spelling in self._cache.hubs:
            return None
        rows = records_with_all(self._index, self._index.analyzer.terms(spelling), _HUB)
        if rows is None:
            self._cache.hubs[spelling] = True
            return None
        return list(self._index.table.seq[rows].tolist())

    def _links(self, seed: str, direct: Sequence[int]) -> dict[str, float]:
        """Return the entities next to one, stated and then latest first, each with its worth."""
        links: dict[str, float] = {}
        for subject, object, relation in islice(self._described.relations_of(seed), _HUB):
            if self._valid(map(self._view.seq, relation.sources[-_HUB:])):
                links[subject] = links[object] = _STATED
        for seq in reversed(self._valid(direct)[-_SCANNED:]):
            for key in self._names(seq):
                links.setdefault(self._described.resolve(key), _TOGETHER)
        return links

    def _valid(self, seqs: Iterable[int]) -> list[int]:
        """Leave out what is retired or still to come: a former employer leads nowhere."""
        return [seq for seq in seqs if self._facts.status(self._view.ids[seq]) == "current"]

    def _names(self, seq: int) -> tuple[str, ...]:
        if seq not in self._cache.names:
            text = self._view.record(seq).text
            found = names_in(text) if len(text) <= _LINKING_CHARS else ()
            self._cache.names[seq] = tuple(key_of(each.name) for each in found if each.evidence)
        return self._cache.names[seq]
