"""Recall for every scope of a store: asking the retrievers, and reporting what they did."""

import heapq
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime
from typing import Any

import attrs
import numpy as np

from lossless_memory import tracing
from lossless_memory.config import RecallConfig
from lossless_memory.errors import InvalidInput, LosslessMemoryError
from lossless_memory.facts.status import Facts
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.view import View
from lossless_memory.messages.tokens.budget import within
from lossless_memory.protocols import CountTokens, Embedder, Reranker, Retriever, Store
from lossless_memory.recall import masks, parsed_query, suggestions
from lossless_memory.recall.demoted import Demoted, below
from lossless_memory.recall.index.embedding import CheckedEmbedder
from lossless_memory.recall.index.indexer import Indexer, Progress
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.other_languages import LanguageCheck
from lossless_memory.recall.ranking import overview, reranking
from lossless_memory.recall.ranking.candidates import gather
from lossless_memory.recall.ranking.hits import (
    Explanation,
    Ranked,
    best_hits,
    make_hits,
    with_documents_spread,
)
from lossless_memory.recall.ranking.late_interaction import LateInteraction
from lossless_memory.recall.ranking.repeats import Copies
from lossless_memory.recall.request import Mode, RecallRequest, read_request
from lossless_memory.recall.results import Hit, Recall
from lossless_memory.recall.retrievers import registry
from lossless_memory.recall.retrievers.builtin import VectorRetriever
from lossless_memory.recall.retrievers.external import StoreIndexRetriever
from lossless_memory.recall.retrievers.interface import RetrieverAdapter
from lossless_memory.recall.search import Search
from lossless_memory.text import times, words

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
        self.outcomes.setdefault(name, "empty")
        try:
            yield
        except Exception as error:  # noqa: BLE001 - It may be the user's code, and it is reported.
            ours = isinstance(error, LosslessMemoryError)
            self.errors[name] = str(error) if ours else f"{type(error).__name__}: {error!s:.200}"
            self.outcomes[name] = "error"

    def add(self, other: "_Attempts", *, had_hits: bool, has_hits: bool) -> None:
        """Take in the report of another scope. Advice on finding nothing gives way to hits."""
        for name, outcome in other.outcomes.items():
            both = outcome, self.outcomes.get(name, outcome)
            self.outcomes[name] = max(both, key=("empty", "ok", "error").index)
        self.errors |= other.errors
        if has_hits:
            kept = self.suggestions if had_hits else []
            self.suggestions = list(dict.fromkeys([*kept, *other.suggestions]))


class RecallEngine:
    """Searches any scope of one store, and keeps each scope's index in step with its journal."""

    def __init__(
        self,
        config: RecallConfig,
        *,
        embedder: Embedder | None,
        retrievers: Sequence[str | Retriever] | None,
        reranker: Reranker | None,
        count: CountTokens,
    ) -> None:
        wanted = registry.as_list(config.retrievers if retrievers is None else retrievers)
        checked = CheckedEmbedder(embedder) if embedder is not None else None
        analyzer = words.analyzer(config.language)
        kept = checked if VectorRetriever.name in wanted else None
        self._indexer = Indexer(analyzer, kept, config.wait)
        self.languages = LanguageCheck(kept) if kept else None
        self._retrievers = registry.adapters(wanted, self._indexer, checked)
        self._second_pass: reranking.SecondPass = (
            LateInteraction(embedder) if reranker is None else reranking.UserReranker(reranker)
        )
        if reranker is not None and any(reranker.name == each.name for each in self._retrievers):
            raise InvalidInput(f"The reranker and a retriever are both named {reranker.name!r}.")
        self._count = count
        self._zone = times.zone(config.timezone)

    def accept(self, store: Store) -> None:
        """Refuse a store that a chosen retriever cannot work with."""
        for retriever in self._retrievers:
            if isinstance(retriever, StoreIndexRetriever):
                retriever.attach(store)

    def recall(
        self, journal: Journal, query: str, *, shared: Sequence[Journal] = (), **options: Any
    ) -> Recall:
        """Do the work of `Memory.recall`, whose arguments these are. It searches `shared` too."""
        with tracing.span("recall", scopes=1 + len(shared)) as span:
            request = read_request(query, **options)
            found = self._recall(journal, shared, request)
            span.update(k=request.k, hits=len(found), errors=len(found.errors))
            return found

    def _recall(
        self, journal: Journal, shared: Sequence[Journal], request: RecallRequest
    ) -> Recall:
        report = _Attempts()
        with self._indexer.patience():
            hits = self._search(journal, request, request.mode, report)
            for other in shared:
                theirs = _Attempts()
                more = self._search(other, request, request.mode, theirs)
                report.add(theirs, had_hits=bool(hits), has_hits=bool(more))
                hits = list(heapq.merge(hits, more, key=lambda hit: -hit.score))
        hits = hits[: request.k]
        if request.filters.where:  # The index knows metadata by a hash, which could collide.
            hits = [hit for hit in hits if request.filters.admits_metadata(hit.record)]
        kept = [hit for hit in hits if hit.score >= request.min_score]
        if request.budget is not None:
            kept = within(kept, request.budget, lambda hit: self._count(hit.text))
        if hits and not kept:
            report.suggestions.append(suggestions.on_cut(hits, request))
        cuts = {"min_score": request.min_score, "budget": request.budget}
        return Recall(
            query=request.query,
            hits=tuple(kept),
            best_score=hits[0].score if hits else 0.0,
            attempted=report.outcomes,
            errors=report.errors,
            filters=request.filters.given() | {name: cut for name, cut in cuts.items() if cut},
            suggestions=tuple(report.suggestions),
        )

    def after_write(self, journal: Journal) -> None:
        """Index what was just written. The write has succeeded, so this never fails it."""
        try:
            self._indexer.after_write(journal)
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

    def read_index(self, journal: Journal) -> AbstractContextManager[tuple[View, ScopeIndex]]:
        """Lock a scope, and yield its view with its search index."""
        return self._indexer.read(journal)

    def check(self, journal: Journal) -> list[str]:
        return self._indexer.check(journal)

    def rebuild(self, journal: Journal) -> None:
        self._indexer.rebuild(journal)

    def _search(
        self, journal: Journal, request: RecallRequest, mode: Mode, report: _Attempts
    ) -> list[Hit]:
        """The retrievers propose, the ranker orders, and with `deep` a second pass reorders."""
        prepared = self._prepare(journal, request, mode, report)
        with_vectors = any(isinstance(retriever, VectorRetriever) for retriever in prepared)
        languages = self.languages if with_vectors else None
        word_weight = languages.word_weight(request.query) if languages else 1.0
        with self._indexer.read(journal, filled=with_vectors) as (view, index):
            search = self._begin(view, index, request, journal.now(), word_weight)
            if with_vectors and len(index.embedded.missing()):
                report.suggestions.append(self._indexer.lacking(index))
            demoted = search.demoted.rows(request.filters)
            demoted = demoted[search.allowed[demoted]]
            search.allowed[demoted] = False
            ranked = self._rank(search, prepared, report)
            hits = ranked.hits if ranked else []
            last = None
            if len(hits) < request.k and len(demoted) and not search.query.about_time:
                only_demoted = np.bincount(demoted, minlength=index.table.size) > 0
                last = self._rank(attrs.evolve(search, allowed=only_demoted), prepared, report)
            if not (ranked or last or mode == "semantic"):
                report.suggestions += suggestions.on_no_match(search)
        if mode == "semantic" and not (ranked or last):  # With no vector to go by, words stand in.
            return self._search(journal, request, "full_text", report)
        if request.deep and ranked and not search.query.about_time:
            with report.attempt(self._second_pass.name):
                hits = reranking.rerank(self._second_pass, request.query, ranked)
                report.outcomes[self._second_pass.name] = "ok"
        hits = with_documents_spread(hits)
        return hits + below(hits, last.hits) if last else hits

    def _begin(
        self, view: View, index: ScopeIndex, request: RecallRequest, now: datetime, weight: float
    ) -> Search:
        as_of = request.filters.as_of
        facts = Facts(view, as_of or now)
        zone = (request.now and request.now.tzinfo) or self._zone
        asked_at = times.local(as_of or request.now or now, zone)
        speakers = index.table.speakers_by_word
        query = parsed_query.parse(request.query, index.analyzer, speakers, asked_at.date())
        return Search(
            view=view,
            index=index,
            request=request,
            query=attrs.evolve(query, emphasis=query.emphasis * weight),
            now=asked_at,
            facts=facts,
            demoted=Demoted(index, facts.abandoned),
            allowed=masks.eligible(view, index, facts, request.filters),
        )

    def _rank(
        self, search: Search, prepared: Mapping[RetrieverAdapter, Any], report: _Attempts
    ) -> Ranked | None:
        """Return the best of the allowed records, and enough of them for a second pass."""
        if search.query.about_time:
            rows, ranking = overview.overview(search)
            report.outcomes[overview.NAME] = "ok" if len(rows) else "empty"
            explanation = Explanation(ranking, search.index.analyzer.language, search.query.terms)
            copies = Copies(rows, np.ones_like(rows), rows)
            return make_hits(search, copies, explanation) if len(rows) else None
        proposals = []
        for retriever, work in prepared.items():
            with report.attempt(retriever.name):
                proposals.append(retriever.propose(search, work))
                if len(proposals[-1].rows):
                    report.outcomes[retriever.name] = "ok"
        candidates = gather(search, proposals)
        count = max(search.request.k, reranking.CANDIDATES if search.request.deep else 0)
        return best_hits(search, candidates, count) if candidates else None

    def _prepare(
        self, journal: Journal, request: RecallRequest, mode: Mode, report: _Attempts
    ) -> dict[RetrieverAdapter, Any]:
        """Run the first step of a mode's retrievers."""
        chosen = [retriever for retriever in self._retrievers if mode in retriever.modes]
        if mode == "semantic" and not chosen:
            raise InvalidInput('mode="semantic" needs vectors. Open the memory with an embedder.')
        prepared = {}
        for retriever in chosen:
            with report.attempt(retriever.name):
                prepared[retriever] = retriever.prepare(journal, request)
        return prepared
