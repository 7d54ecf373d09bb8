"""The retrievers `fts` and `vector`, which search the scope's own index."""

from collections.abc import Collection

import numpy as np

from lossless_memory.journal.journal import Journal
from lossless_memory.messages import content
from lossless_memory.recall.index.arrays import Floats, Ints
from lossless_memory.recall.index.embedding import CheckedEmbedder
from lossless_memory.recall.request import Mode, RecallRequest
from lossless_memory.recall.retrievers.interface import Proposal
from lossless_memory.recall.retrievers.scorers import Bm25, Cosine
from lossless_memory.recall.search import Search


class FullTextRetriever:
    name = "fts"
    modes: Collection[Mode] = ("hybrid", "full_text")

    def prepare(self, journal: Journal, request: RecallRequest) -> None:
        """There is no slow work."""

    def propose(self, search: Search, prepared: None) -> Proposal:
        bm25 = Bm25(search.index, search.query)
        return Proposal(_top(search, bm25), bm25=bm25)


class VectorRetriever:
    name = "vector"
    modes: Collection[Mode] = ("hybrid", "semantic")

    def __init__(self, embedder: CheckedEmbedder) -> None:
        self._embedder = embedder

    def prepare(self, journal: Journal, request: RecallRequest) -> Floats | None:
        self._embedder.identify()
        text = content.without_base64(request.query).strip()
        return self._embedder.embed_query(text) if text else None

    def propose(self, search: Search, prepared: Floats | None) -> Proposal:
        if prepared is None or not search.index.vectors:
            return Proposal()
        cosine = Cosine(search.index, search.index.vectors, prepared)
        return Proposal(_top(search, cosine), cosine=cosine)


def _top(search: Search, scorer: Bm25 | Cosine) -> Ints:
    """Return the best passages. If a few long records hold most of them, look past those too."""
    table, allowed, count = search.index.table, search.allowed, search.request.candidates
    rows = found = scorer.top(allowed, count)
    while len(found) == count and len(seqs := set(table.seq[rows].tolist())) < count * 0.8:
        allowed = allowed.copy()
        allowed[search.index.rows_of(seqs)] = False
        found = scorer.top(allowed, count)
        rows = np.concatenate([rows, found])
    return rows
