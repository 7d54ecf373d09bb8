"""The second pass of `deep=True`: by a user's `Reranker`, or else by late interaction."""

from collections.abc import Sequence
from typing import Protocol

import attrs
import numpy as np

from lossless_memory.errors import InvalidInput
from lossless_memory.messages import content
from lossless_memory.protocols import Reranker
from lossless_memory.recall.index.arrays import Floats
from lossless_memory.recall.ranking import ranker
from lossless_memory.recall.ranking.hits import Ranked
from lossless_memory.recall.results import Hit
from lossless_memory.recall.retrievers.interface import EXTERNAL
from lossless_memory.text import validation

CANDIDATES = 32
"""How many hits get a second pass, at the least."""


class SecondPass(Protocol):
    name: str

    def rescore(self, query: str, hits: Sequence[Hit], first: ranker.Ranking) -> Floats:
        """Return new totals for the hits, or for the leading ones, on the scale of `first`."""


class UserReranker:
    """The reranker decides the order. The totals are the first pass's, dealt out in that order."""

    def __init__(self, reranker: object) -> None:
        if not isinstance(reranker, Reranker):
            raise InvalidInput(
                f"The reranker {validation.brief(reranker)} needs a `name` "
                "and a `rerank(query, texts)` method."
            )
        self.name = validation.name(reranker.name, "A reranker's name")
        self._reranker = reranker

    def rescore(self, query: str, hits: Sequence[Hit], first: ranker.Ranking) -> Floats:
        texts = [content.well_formed(hit.text) for hit in hits]
        scores = np.array(list(self._reranker.rerank(content.well_formed(query), texts)), float)
        if scores.shape != (len(hits),) or np.isnan(scores).any():
            raise ValueError(f"it must give one number for each of {len(hits)} texts")
        totals = np.empty(len(hits))
        tie_breaker = np.arange(len(hits)) * 1e-9
        totals[np.argsort(-scores, kind="stable")] = np.sort(first.total)[::-1] - tie_breaker
        return totals


def rerank(by: SecondPass, query: str, first: Ranked) -> list[Hit]:
    """Return the hits in the second pass's order. Any that it did not look at come last."""
    ranking = first.explanation.ranking
    totals = by.rescore(query, first.hits, ranking)
    others = np.minimum(ranking.total[len(totals) :], totals.min())
    totals = np.concatenate([totals, others])
    details = attrs.evolve(first.explanation, ranking=ranking.changed(EXTERNAL + by.name, totals))
    scores = ranker.scores(totals).tolist()
    return [
        attrs.evolve(first.hits[n], score=scores[n], details=details)
        for n in np.argsort(-totals, kind="stable").tolist()
    ]
