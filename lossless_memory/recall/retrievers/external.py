"""Adapters for retrievers that answer with ids: a user's `Retriever`, a backend's `StoreIndex`."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import islice

import attrs

from lossless_memory.errors import ModelError
from lossless_memory.journal.journal import Journal
from lossless_memory.protocols import Passage, Query, Retriever, Store, StoreIndex
from lossless_memory.recall.index import deadline, segment_format
from lossless_memory.recall.index.embedding import CheckedEmbedder
from lossless_memory.recall.index.indexer import Indexer
from lossless_memory.recall.request import Mode, RecallRequest
from lossless_memory.recall.retrievers.interface import EXTERNAL, Proposal, propose_records
from lossless_memory.recall.retrievers.scorers import Bm25
from lossless_memory.recall.search import Search
from lossless_memory.text import validation

_FEED_ROWS, _EMBED_BATCH = 4096, 256


class UserRetriever:
    modes: tuple[Mode, ...] = ("hybrid",)

    def __init__(self, retriever: Retriever) -> None:
        self.name = validation.name(retriever.name, "A retriever's name")
        self._retriever = retriever

    def prepare(self, journal: Journal, request: RecallRequest) -> dict[str, float]:
        query = _public_query(journal, request, request.candidates)
        return _checked(self._retriever.retrieve(query), query.limit)

    def propose(self, search: Search, prepared: Mapping[str, float]) -> Proposal:
        return _propose_ids(search, self.name, prepared)


@attrs.define(eq=False)
class StoreIndexRetriever:
    name: str
    _open_index: Callable[[Store], StoreIndex]
    _indexer: Indexer
    _embedder: CheckedEmbedder | None
    modes: tuple[Mode, ...] = ()

    def attach(self, store: Store) -> None:
        """Learn which modes the index serves. Raises `InvalidInput` for another backend's store."""
        by_meaning = self._open_index(store).needs_vectors
        self.modes = ("hybrid", "semantic" if by_meaning else "full_text")

    def prepare(self, journal: Journal, request: RecallRequest) -> dict[str, float]:
        with journal.read() as view:
            target = view.attach(self._open_index, lambda: self._open_index(journal.store))
        embedder = self._embedder if target.needs_vectors else None
        if target.needs_vectors and not embedder:
            raise ModelError("This retriever needs vectors. Open the memory with an embedder.")
        space = f"v{segment_format.VERSION}" + (f"_{embedder.key()}" if embedder else "")
        with deadline.after(math.inf):  # No thread feeds this index, so a recall has to finish it.
            self._catch_up(journal, target, space, embedder)
        # The index knows nothing of the filters, so it is asked for plenty.
        limit = validation.MAX_K if request.filters.given() else request.candidates
        vector = embedder.embed_query(request.query) if embedder else None
        found = target.search(_public_query(journal, request, limit), space, vector)
        return _checked(found, limit)

    def propose(self, search: Search, prepared: Mapping[str, float]) -> Proposal:
        if search.request.mode == "semantic":
            return _propose_ids(search, self.name, prepared)
        # The candidates are scored by their words as well, so the index's own score counts half.
        halved = _propose_ids(search, self.name, {id: s / 2 for id, s in prepared.items()})
        return attrs.evolve(halved, bm25=Bm25(search.index, search.query))

    def _catch_up(
        self, journal: Journal, target: StoreIndex, space: str, embedder: CheckedEmbedder | None
    ) -> None:
        """Give the backend's index the passages that it lacks."""
        while True:
            done = target.head(journal.scope, space)
            with self._indexer.read(journal) as (view, index):
                head, seqs = view.head, range(done + 1, min(done + _FEED_ROWS, view.head) + 1)
                if not seqs:
                    return
                rows = index.rows_in(seqs, embeddable=target.needs_vectors)
                texts = index.texts(view, rows, to_embed=target.needs_vectors)
                owners = index.table.seq[rows].tolist()
                passages = [
                    Passage(s, view.ids[s], t, None) for s, t in zip(owners, texts, strict=True)
                ]
            if embedder:
                starts = range(0, len(texts), _EMBED_BATCH)
                vectors = (v for n in starts for v in embedder.embed(texts[n : n + _EMBED_BATCH]))
                passages = [p._replace(vector=v) for p, v in zip(passages, vectors, strict=True)]
            target.feed(journal.scope, space, passages, seqs)
            journal.purge_again(seqs, head)
            if seqs[-1] == head:
                return


def _public_query(journal: Journal, request: RecallRequest, limit: int) -> Query:
    given = request.filters.given()
    filters = {name: given[name] for name in given.keys() & attrs.fields_dict(Query)}
    return Query(text=request.query, scope=journal.scope, limit=limit, **filters)


def _checked(found: Iterable[tuple[str, float]], limit: int) -> dict[str, float]:
    """Return a retriever's answer as each id's best score, held to the range from 0 to 1."""
    scores: dict[str, float] = {}
    for id, score in islice(found, limit):
        if not isinstance(id, str) or not math.isfinite(score):
            raise ValueError(f"it must give (id, score) pairs, not {validation.brief((id, score))}")
        scores[id] = max(scores.get(id, 0.0), min(float(score), 1.0))
    return scores


def _propose_ids(search: Search, name: str, scores: Mapping[str, float]) -> Proposal:
    by_seq = {search.view.find(id) or 0: score for id, score in scores.items()}
    return propose_records(search, EXTERNAL + name, by_seq)
