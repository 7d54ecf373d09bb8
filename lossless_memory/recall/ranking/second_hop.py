"""A second hop from the best matches, to evidence that the query's own words do not reach."""

import attrs
import numpy as np

from lossless_memory.recall.index.arrays import Floats, Ints, distinct
from lossless_memory.recall.index.passage_table import PassageTable
from lossless_memory.recall.retrievers.scorers import Bm25, Cosine
from lossless_memory.recall.search import Search

_ANCHORS = 3
_FADING_PASSAGES = 16
# Anchors are chosen before the ranker runs, by a rough match: BM25, plus this many cosines, less
# this for the wrong speaker.
_COSINES, _WRONG_SPEAKER = 2.5, 0.8
_GOOD_MATCH = 2.0
_LIKENESS_TO_ITSELF = 0.5  # An anchor is no evidence for itself, so it counts as a typical one.


@attrs.frozen(eq=False)
class Anchors:
    """The best few passages, best first, with `weights` that add up to 1.

    `strength` falls from 1 towards 0 if even the best is a poor match.
    """

    _table: PassageTable
    passages: Ints
    weights: Floats
    strength: float

    def followed_by(self, first_rows: Ints) -> Floats:
        """Return how closely each record follows the anchors in their sessions, from 0 to 1."""
        table = self._table
        anchor_rows = table.first_row.take(self.passages)
        sessions = table.session.take(anchor_rows)
        distance = first_rows[:, None] - anchor_rows
        follows = (table.session.take(first_rows)[:, None] == sessions) & (distance > 0)
        closeness = follows * np.exp(np.abs(distance) / -_FADING_PASSAGES)
        return np.asarray(np.vecdot(closeness, self.weights * (sessions > 0) * self.strength))

    def likeness(self, cosine: Cosine, passages: Ints) -> Floats:
        """Return each passage's mean likeness to the anchors."""
        _, alike = cosine.pair_cosines(self.passages, passages)
        alike[self.passages[:, None] == passages] = _LIKENESS_TO_ITSELF
        return np.asarray(alike.sum(axis=0) * (self.strength / _ANCHORS))


def choose_anchors(
    search: Search, passages: Ints, bm25: Bm25 | None, cosine: Cosine | None
) -> Anchors | None:
    table = search.index.table
    # The question itself has often just been stored, and leads nowhere.
    passages = distinct(passages[table.text_key.take(passages) != search.query.text_key])
    if not (len(passages) and (bm25 or cosine)):
        return None
    match = -_WRONG_SPEAKER * search.unlikely_speaker(passages)
    if bm25:
        match += bm25.score(passages)
    if cosine:
        match += _COSINES * cosine.score(passages)
    top = (-match).argsort(kind="stable")[:_ANCHORS]
    best = float(match[top[0]])
    weights = np.exp(2 * (match.take(top) - best))
    strength = min(max(best / _GOOD_MATCH, 0), 1) ** 2
    return Anchors(table, passages.take(top), weights / weights.sum(), strength)
