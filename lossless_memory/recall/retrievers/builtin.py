"""The retrievers `fts` and `vector`, which search the scope's own index."""

import numpy as np

from lossless_memory.journal.journal import Journal
from lossless_memory.messages import content
from lossless_memory.recall.index.arrays import Floats, Ints, Mask, best, runs
from lossless_memory.recall.index.embedding import CheckedEmbedder
from lossless_memory.recall.index.traits import key_term
from lossless_memory.recall.request import Mode, RecallRequest
from lossless_memory.recall.retrievers.interface import Proposal
from lossless_memory.recall.retrievers.scorers import Bm25, Cosine
from lossless_memory.recall.search import Search

_NEAR_TIE, _GOOD_MATCH, _LONGEST_SERIES = 0.85, 0.3, 2000
_ENOUGH_TEXTS = 0.8  # The share of the places that distinct texts must fill.


class FullTextRetriever:
    name = "fts"
    modes: tuple[Mode, ...] = ("hybrid", "full_text")

    def prepare(self, journal: Journal, request: RecallRequest) -> None:
        """There is no slow work."""

    def propose(self, search: Search, prepared: None) -> Proposal:
        bm25 = Bm25(search.index, search.query)
        return Proposal(_top(search, bm25), bm25=bm25)


class VectorRetriever:
    name = "vector"
    modes: tuple[Mode, ...] = ("hybrid", "semantic")

    def __init__(self, embedder: CheckedEmbedder) -> None:
        self._embedder = embedder

    def prepare(self, journal: Journal, request: RecallRequest) -> Floats | None:
        self._embedder.identify()
        text = content.without_base64(request.query).strip()
        return self._embedder.embed_query(text) if text else None

    def propose(self, search: Search, prepared: Floats | None) -> Proposal:
        if prepared is None or not search.index.vectors:
            return Proposal()
        cosine = Cosine(search.index, search.index.vectors, prepared, search.query.vector_emphasis)
        return Proposal(_top(search, cosine), cosine=cosine)


def _top(search: Search, scorer: Bm25 | Cosine) -> Ints:
    """Return the best passages, looking past long or repeated texts that take up most places."""
    table, allowed, count = search.index.table, search.allowed, search.request.candidates
    rows = found = scorer.top(allowed, count)
    while len(found) == count:
        texts = set(table.text_key.take(rows).tolist())
        if len(texts) >= count * _ENOUGH_TEXTS:
            return _with_end_of_series(search, scorer, allowed, rows, found)
        copies = search.index.postings.find([key_term(key) for key in texts]).row
        copies = np.concatenate([copies, table.first_row[rows]])
        allowed = allowed.copy()
        allowed[runs(copies, table.passage_count[copies])[0]] = False
        found = scorer.top(allowed, count)
        rows = np.concatenate([rows, found])
    return rows


def _with_end_of_series(
    search: Search, scorer: Bm25 | Cosine, allowed: Mask, rows: Ints, last_found: Ints
) -> Ints:
    """Add the latest of a long series, such as daily weights, of which the cut keeps any few."""
    recency, scores = search.query.intent.recency, scorer.score(last_found)
    least = _NEAR_TIE * scores.max()
    if not recency or least < _GOOD_MATCH or scores.min() < least:
        return rows
    tied = scorer.top(allowed, _LONGEST_SERIES)
    tied = tied[scorer.score(tied) >= least]
    latest = best(tied, search.index.table.at[tied] * float(recency), len(last_found) // 4)
    return np.concatenate([rows, latest])
