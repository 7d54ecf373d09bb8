"""Recall for every scope of a store: asking the retrievers, and reporting what they did."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import attrs

from lossless_memory import validation
from lossless_memory.config import RecallConfig
from lossless_memory.errors import InvalidInput, LosslessMemoryError, ModelError
from lossless_memory.journal.journal import Journal
from lossless_memory.messages import content
from lossless_memory.protocols import CountTokens, Embedder, Query, Retriever, Store
from lossless_memory.recall import advice, parsed_query
from lossless_memory.recall.index.arrays import Floats
from lossless_memory.recall.index.embedding import CheckedEmbedder
from lossless_memory.recall.index.indexer import Indexer, Progress
from lossless_memory.recall.masks import eligible
from lossless_memory.recall.ranking import late_interaction
from lossless_memory.recall.request import Request, read_request
from lossless_memory.recall.results import Hit, Recall
from lossless_memory.recall.retrievers import builtin, registry
from lossless_memory.recall.retrievers.registry import FTS, VECTOR
from lossless_memory.recall.search import Search
from lossless_memory.recall.standing import StandingAt
from lossless_memory.text import words

_log = logging.getLogger(__name__)


@attrs.define
class _Report:
    found: dict[str, bool] = attrs.field(factory=dict)
    errors: dict[str, str] = attrs.field(factory=dict)
    suggestions: list[str] = attrs.field(factory=list)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Note a retriever's failure, so that the others still answer."""
        self.found[name] = False
        try:
            yield
        except Exception as error:  # noqa: BLE001 - It may be the user's code, and it is reported.
            self.errors[name] = registry.describe(error)

    def outcome(self, name: str) -> str:
        return "error" if name in self.errors else "ok" if self.found[name] else "empty"


class RecallEngine:
    def __init__(
        self,
        config: RecallConfig,
        embedder: Embedder | None,
        wanted: Sequence[str | Retriever] | None,
        count: CountTokens,
        standing_at: StandingAt,
        extra: registry.Extra,
    ) -> None:
        self._chosen = registry.choose(config.retrievers if wanted is None else wanted, extra)
        self._embedding = CheckedEmbedder(embedder) if embedder is not None else None
        self._kept = self._embedding if self._runs(VECTOR) else None
        self._indexer = Indexer(words.analyzer(config.language), self._kept)
        self._count = count
        self._standing_at = standing_at

    def accept(self, store: Store) -> None:
        """Refuse a store that a chosen retriever cannot work with."""
        for make in self._chosen.stored.values():
            make(store)

    def recall(self, journal: Journal, query: str, **options: Any) -> Recall:
        request, report = read_request(query, **options), _Report()
        hits = self._search(journal, request, report)
        if request.deep and hits:
            with report.attempt(late_interaction.DEEP):
                hits = late_interaction.rerank(
                    self._embedding and self._embedding.embedder, query, hits
                )
                report.found[late_interaction.DEEP] = True
        del hits[request.k :]
        kept = self._fitting([h for h in hits if h.score >= request.min_score], request.budget)
        if hits and not kept:
            report.suggestions.append(advice.on_cut(hits, request))
        names = [
            name for name in (*self._chosen.names, late_interaction.DEEP) if name in report.found
        ]
        cuts = {"min_score": request.min_score, "budget": request.budget}
        return Recall(
            query=query,
            hits=tuple(kept),
            best_score=hits[0].score if hits else 0.0,
            attempted={name: report.outcome(name) for name in names},
            errors=report.errors,
            filters=request.filters.given() | {name: cut for name, cut in cuts.items() if cut},
            suggestions=tuple(report.suggestions),
        )

    def holding(self, journal: Journal, text: str, most: int) -> Sequence[int] | None:
        """Return the `seq` of each record with all of a text's words, or None if over `most`."""
        with self._indexer.read(journal) as (_, index):
            first_rows = builtin.holding(index, index.analyzer.terms(text), most)
            return None if first_rows is None else list(map(int, index.table.seq[first_rows]))

    def after_write(self, journal: Journal, progress: Progress = None) -> None:
        """Index what was just written. The write has succeeded, so this never fails it."""
        try:
            with suppress(ModelError):  # It was logged, and each recall reports it.
                self._indexer.fill(journal, progress)
            self._indexer.save(journal)
        except LosslessMemoryError as error:
            _log.warning("The index will catch up at the next recall: %s", error)

    def save(self, journal: Journal) -> None:
        try:
            self._indexer.save(journal, closing=True)
        except LosslessMemoryError as error:
            _log.warning("The index could not be saved, and will be rebuilt: %s", error)

    def pending(self, journal: Journal) -> int:
        """Return how many records lack their vectors."""
        return self._indexer.pending(journal)

    def check(self, journal: Journal) -> list[str]:
        return self._indexer.check(journal)

    def rebuild(self, journal: Journal) -> None:
        self._indexer.rebuild(journal)

    def _runs(self, name: str) -> bool:
        return name in self._chosen.names and name not in self._chosen.given

    def _search(self, journal: Journal, request: Request, report: _Report) -> list[Hit]:
        # Models and others' code run first, since no lock may be held for them.
        vector = self._embed(request, report)
        asked = self._query(journal, request)
        proposed = {}
        for name, given in self._chosen.given.items() if request.mode == "hybrid" else ():
            with report.attempt(name):
                proposed[name] = registry.collect(given.retrieve(asked), asked.limit)
        # A backend's index knows nothing of the filters, so it is asked for plenty.
        plenty = attrs.evolve(asked, limit=validation.MAX_K) if request.filters.given() else asked
        for name, stored in self._chosen.stored.items():
            with report.attempt(name):
                answer = registry.search(journal, self._indexer, stored, self._embedding, plenty)
                proposed[name] = registry.collect(answer, plenty.limit)
        with self._indexer.read(journal, filled=vector is not None) as (view, index):
            for name, make in self._chosen.extra.items() if request.mode == "hybrid" else ():
                with report.attempt(name):
                    proposed[name] = registry.collect(make(journal).retrieve(asked), asked.limit)
            moment = request.filters.as_of or journal.now()
            standing = self._standing_at(view, moment)
            parsed = parsed_query.parse(
                request.query, index.analyzer, index.table.speakers_by_word, moment.date()
            )
            search = Search(view, index, parsed, eligible(view, index, standing, request.filters))
            by_words = self._runs(FTS) and (request.mode != "semantic" or vector is None)
            found = search.gather(
                request.candidates,
                by_words=by_words,
                weigh_words=by_words or bool(self._chosen.stored),
                vector=vector,
                proposed=proposed,
            )
            report.found |= found.yields
            if vector is not None and index.pending:
                report.suggestions.append(self._indexer.lacking(index.pending))
            if not len(found.first_rows):
                report.suggestions += advice.on_no_match(view, index, standing, request)
                return []
            return search.hits(
                found, max(request.k, late_interaction.CANDIDATES * request.deep), standing
            )

    def _embed(self, request: Request, report: _Report) -> Floats | None:
        if self._kept and request.mode != "full_text":
            with report.attempt(VECTOR):
                self._kept.identify()
                if text := content.without_base64(request.query).strip():
                    return self._kept.embed([text]).ravel()
        elif request.mode == "semantic" and not self._chosen.stored:
            raise InvalidInput('mode="semantic" needs vectors. Open the memory with an embedder.')
        return None

    def _query(self, journal: Journal, request: Request) -> Query:
        filters = request.filters.given()
        filters.pop("role", None)
        return Query(text=request.query, scope=journal.scope, limit=request.candidates, **filters)

    def _fitting(self, hits: Iterable[Hit], budget: int | None) -> list[Hit]:
        """Take hits from the best down, passing over those that are too long for what is left."""
        if budget is None:
            return list(hits)
        kept = []
        for hit in hits:
            if (tokens := self._count(hit.text)) <= budget:
                kept.append(hit)
                budget -= tokens
        return kept
