"""A second hop from the best matches, to evidence that the query's own words do not reach."""

import attrs
import numpy as np

from lossless_memory.recall.index.arrays import NO_ROWS, Floats, Ints, distinct
from lossless_memory.recall.retrievers.scorers import Bm25, Cosine
from lossless_memory.recall.search import Search

_ANCHORS, _THREAD_PASSAGES, _SIMILAR = 4, 24, 24
# Anchors are chosen before the ranker runs, by a rough match: BM25, plus this many cosines, less
# this for the wrong speaker.
_COSINES, _WRONG_SPEAKER = 2.5, 0.8
_GOOD_MATCH = 2.0


@attrs.frozen(eq=False)
class Anchors:
    """The best few passages, best first. Their `weights` add up to 1, or less if all are weak."""

    passages: Ints
    weights: Floats


def choose_anchors(
    search: Search, passages: Ints, bm25: Bm25 | None, cosine: Cosine | None
) -> Anchors | None:
    table = search.index.table
    # The question itself has often just been stored, and leads nowhere.
    passages = distinct(passages[table.text_key.take(passages) != search.query.text_key])
    if not (len(passages) and (bm25 or cosine)):
        return None
    match = -_WRONG_SPEAKER * search.unlikely_speaker(passages)
    match += bm25.score(passages) if bm25 else 0
    match += _COSINES * cosine.score(passages) if cosine else 0
    top = (-match).argsort(kind="stable")[:_ANCHORS]
    weights = np.exp(2 * (match[top] - match[top[0]]))
    strength = min(max(match[top[0]] / _GOOD_MATCH, 0), 1) ** 2
    return Anchors(passages[top], weights * (strength / weights.sum()))


def reach(search: Search, anchors: Anchors, cosine: Cosine | None) -> Ints:
    """Return passages that go on from the best anchor and, for a count or a list, like ones."""
    table, best = search.index.table, int(anchors.passages[0])
    rows = NO_ROWS
    if session := table.session[table.first_row[best]]:
        rows = best + (table.session[best : best + _THREAD_PASSAGES] == session).nonzero()[0]
    if cosine and search.query.intent.several:
        similar = cosine.top_with(anchors.passages, anchors.weights, search.allowed, _SIMILAR)
        rows = np.concatenate([rows, similar])
    return np.asarray(rows[search.unlikely_speaker(rows) < 1])
