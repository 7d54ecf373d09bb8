"""What the engine asks of every retriever: the built-in ones, a backend's and a user's."""

from collections.abc import Mapping
from typing import Any, Protocol

import attrs
import numpy as np

from lossless_memory.journal.journal import Journal
from lossless_memory.recall.index.arrays import NO_ROWS, Floats, Ints, best
from lossless_memory.recall.request import Mode, RecallRequest
from lossless_memory.recall.retrievers.scorers import Bm25, Cosine
from lossless_memory.recall.search import Search

EXTERNAL = "+"
"""Begins the name of a signal that is the score of a user's or a backend's retriever."""


@attrs.frozen(eq=False)
class Proposal:
    """The passages that one retriever puts forward, and what the ranker may judge them by.

    `signals` has a score for each of `rows`. `bm25` and `cosine` can score any passage.
    """

    rows: Ints = NO_ROWS
    signals: Mapping[str, Floats] = attrs.field(factory=dict)
    bm25: Bm25 | None = None
    cosine: Cosine | None = None


class RetrieverAdapter(Protocol):
    """Works in two steps, so that no lock is held while a model or a user's code runs."""

    name: str
    modes: tuple[Mode, ...]

    def prepare(self, journal: Journal, request: RecallRequest) -> Any:
        """Do the slow work, with no lock held. The result is passed to `propose`."""

    def propose(self, search: Search, prepared: Any) -> Proposal:
        """Return the best of the allowed passages. The scope's view is held meanwhile."""


def propose_records(search: Search, signal: str, scores: Mapping[int, float]) -> Proposal:
    """Propose the best of the allowed records, given a score for each one's `seq`."""
    if not scores:
        return Proposal()
    rows, values = search.index.table.first_rows(scores), np.array(list(scores.values()))
    allowed = search.allowed[rows].nonzero()[0]
    kept = best(allowed, values[allowed], search.request.candidates)
    return Proposal(rows[kept], {signal: values[kept]})
