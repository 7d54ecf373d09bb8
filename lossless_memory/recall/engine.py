"""Recall for every scope of a store: asking the retrievers, and reporting what they did."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import attrs

from lossless_memory.config import RecallConfig
from lossless_memory.errors import InvalidInput, LosslessMemoryError
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.view import View
from lossless_memory.protocols import CountTokens, Embedder, Reranker, Retriever, Store
from lossless_memory.recall import masks, parsed_query, suggestions
from lossless_memory.recall.index.embedding import CheckedEmbedder
from lossless_memory.recall.index.indexer import Indexer, Progress
from lossless_memory.recall.ranking import reranking
from lossless_memory.recall.ranking.candidates import gather
from lossless_memory.recall.ranking.hits import best_hits
from lossless_memory.recall.ranking.late_interaction import LateInteraction
from lossless_memory.recall.request import Mode, RecallRequest, read_request
from lossless_memory.recall.results import Hit, Recall
from lossless_memory.recall.retrievers import registry
from lossless_memory.recall.retrievers.builtin import VectorRetriever
from lossless_memory.recall.retrievers.external import StoreIndexRetriever
from lossless_memory.recall.retrievers.interface import RetrieverAdapter
from lossless_memory.recall.search import Search
from lossless_memory.text import words

_log = logging.getLogger(__name__)


@attrs.define
class _Attempts:
    """How each retriever and the reranker fared in one recall."""

    outcomes: dict[str, str] = attrs.field(factory=dict)
    errors: dict[str, str] = attrs.field(factory=dict)
    suggestions: list[str] = attrs.field(factory=list)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Note a failure in place of raising it, so that the others still answer."""
        self.outcomes[name] = "ok"
        try:
            yield
        except Exception as error:  # noqa: BLE001 - It may be the user's code, and it is reported.
            ours = isinstance(error, LosslessMemoryError)
            self.errors[name] = str(error) if ours else f"{type(error).__name__}: {error!s:.200}"
            self.outcomes[name] = "error"


class RecallEngine:
    """`validity_at` and `extra_retrievers` come from the layers above: notes and entities."""

    def __init__(
        self,
        config: RecallConfig,
        *,
        embedder: Embedder | None,
        retrievers: Sequence[str | Retriever] | None,
        reranker: Reranker | None,
        count: CountTokens,
        validity_at: Callable[[View, datetime], masks.Validity],
        extra_retrievers: Iterable[RetrieverAdapter],
    ) -> None:
        wanted = registry.as_list(config.retrievers if retrievers is None else retrievers)
        checked = CheckedEmbedder(embedder) if embedder is not None else None
        analyzer = words.analyzer(config.language)
        kept = checked if VectorRetriever.name in wanted else None
        self._indexer = Indexer(analyzer, kept, config.wait)
        self._retrievers = registry.adapters(wanted, extra_retrievers, self._indexer, checked)
        self._second_pass: reranking.SecondPass = (
            LateInteraction(embedder) if reranker is None else reranking.UserReranker(reranker)
        )
        if reranker is not None and any(reranker.name == each.name for each in self._retrievers):
            raise InvalidInput(f"The reranker and a retriever are both named {reranker.name!r}.")
        self._count = count
        self._validity_at = validity_at

    def accept(self, store: Store) -> None:
        """Refuse a store that a chosen retriever cannot work with."""
        for retriever in self._retrievers:
            if isinstance(retriever, StoreIndexRetriever):
                retriever.attach(store)

    def recall(self, journal: Journal, query: str, **options: Any) -> Recall:
        """Do the work of `Memory.recall`, whose arguments these are."""
        request, report = read_request(query, **options), _Attempts()
        hits = self._search(journal, request, report)[: request.k]
        kept = self._fitting([h for h in hits if h.score >= request.min_score], request.budget)
        if hits and not kept:
            report.suggestions.append(suggestions.on_cut(hits, request))
        cuts = {"min_score": request.min_score, "budget": request.budget}
        return Recall(
            query=query,
            hits=tuple(kept),
            best_score=hits[0].score if hits else 0.0,
            attempted=report.outcomes,
            errors=report.errors,
            filters=request.filters.given() | {name: cut for name, cut in cuts.items() if cut},
            suggestions=tuple(report.suggestions),
        )

    def after_write(self, journal: Journal, progress: Progress = None) -> None:
        """Index what was just written. The write has succeeded, so this never fails it."""
        try:
            self._indexer.after_write(journal)
            if progress:
                self.embed_pending(journal, progress)
        except LosslessMemoryError as error:
            _log.warning("The index will catch up at the next recall: %s", error)

    def embed_pending(self, journal: Journal, progress: Progress = None) -> int:
        return self._indexer.embed_all(journal, progress)

    def close(self, journals: Iterable[Journal]) -> None:
        try:
            self._indexer.close(journals)
        except LosslessMemoryError as error:
            _log.warning("The index could not be saved, and will be rebuilt: %s", error)

    def pending(self, journal: Journal) -> int:
        """Return how many records lack their vectors."""
        return self._indexer.pending(journal)

    def check(self, journal: Journal) -> list[str]:
        return self._indexer.check(journal)

    def rebuild(self, journal: Journal) -> None:
        self._indexer.rebuild(journal)

    def _search(self, journal: Journal, request: RecallRequest, report: _Attempts) -> list[Hit]:
        """The retrievers propose, the ranker orders, and with `deep` a second pass reorders."""
        prepared = self._prepare(journal, request, request.mode, report)
        with_vectors = any(isinstance(retriever, VectorRetriever) for retriever in prepared)
        with self._indexer.read(journal, filled=with_vectors) as (view, index):
            moment = request.filters.as_of or journal.now()
            validity = self._validity_at(view, moment)
            speakers = index.table.speakers_by_word
            query = parsed_query.parse(request.query, index.analyzer, speakers, moment.date())
            allowed = masks.eligible(view, index, validity, request.filters)
            search, proposals = Search(view, index, request, query, validity, allowed), []
            for retriever, work in prepared.items():
                with report.attempt(retriever.name):
                    proposals.append(retriever.propose(search, work))
                    if not len(proposals[-1].rows):
                        report.outcomes[retriever.name] = "empty"
            if with_vectors and len(index.embedded.missing()):
                report.suggestions.append(self._indexer.lacking(index))
            if not (candidates := gather(search, proposals)):
                report.suggestions += suggestions.on_no_match(search)
                return []
            count = max(request.k, reranking.CANDIDATES) if request.deep else request.k
            hits, ranking = best_hits(search, candidates, count)
        if request.deep and hits:
            with report.attempt(self._second_pass.name):
                hits = reranking.rerank(self._second_pass, request.query, hits, ranking)
        return hits

    def _prepare(
        self, journal: Journal, request: RecallRequest, mode: Mode, report: _Attempts
    ) -> dict[RetrieverAdapter, Any]:
        """Run the first step of a mode's retrievers. If all vectors fail, words stand in."""
        chosen = [retriever for retriever in self._retrievers if mode in retriever.modes]
        if mode == "semantic" and not chosen:
            raise InvalidInput('mode="semantic" needs vectors. Open the memory with an embedder.')
        prepared = {}
        for retriever in chosen:
            with report.attempt(retriever.name):
                prepared[retriever] = retriever.prepare(journal, request)
        if mode == "semantic" and not prepared:
            return self._prepare(journal, request, "full_text", report)
        return prepared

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
