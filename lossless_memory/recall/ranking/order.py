"""Rules that lift what holds now just above what it replaced. Nothing is dropped or lowered."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from lossless_memory.recall.index.arrays import Floats, Ints
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.recall.ranking.candidates import Candidates
from lossless_memory.recall.search import Search

HEAD = 48
"""How many of the best candidates may move ahead."""

_LEADERS = 2  # Only the first hits give way. Further down, it would push out other evidence.
# Two passages state the same thing if they are this alike, and match the query about as well: the
# weaker needs this share of the other's total, or less the more alike they are.
_ALIKE, _VERY_ALIKE = 0.3, 0.6
_SHARE, _SHARE_SLOPE = 0.85, 0.5
# Passages of one length that hold the same words of the query are this alike, if their plain
# cosine is high as well.
_SAME_WORDS, _HIGH_COSINE = 0.8, 0.75
_NEAR_TIE, _TEMPLATE = 0.9, 0.7
_STEP = 1e-6

_S = TypeVar("_S", bound=np.generic)


class Precedence(NamedTuple):
    """Pairs of positions: each `winner` must be above its `loser`, by its `margin`."""

    winner: Ints
    loser: Ints
    margin: Floats

    def among(self, positions: Ints, size: int) -> "Precedence":
        """Keep the pairs within some of `size` positions, numbered as those are."""
        place = np.full(size, -1)
        place[positions] = np.arange(len(positions))
        winner, loser = place[self.winner], place[self.loser]
        kept = (winner >= 0) & (loser >= 0)
        return Precedence(winner[kept], loser[kept], self.margin[kept])


def lifted(totals: Floats, rules: Iterable[Precedence]) -> Floats:
    totals = totals.astype(float)
    for winner, loser, margin in rules:
        np.maximum.at(totals, winner, totals[loser] + margin)
    return totals


def later_statements(
    search: Search, candidates: Candidates, head: Ints, at: Ints, totals: Floats
) -> Precedence | None:
    """Of two statements of the same thing the later wins, or the earlier if that is asked for.

    `head` has the positions of the best candidates, and `at` and `totals` a value for each of them.
    In each matrix, a row is a leader that may give way, and a column a candidate that may pass it.
    """
    table, query = search.index.table, search.query
    passages, rows = candidates.passages.take(head), candidates.first_rows.take(head)
    newness = np.lexsort((rows, at))[:: query.intent.recency].argsort()
    author, session = table.author(rows), table.session.take(rows)
    states = table.traits.take(passages) & PassageTrait.ONLY_ASKS == 0
    wins = (newness > _leaders(newness)) & (author == _leaders(author)) & states & _leaders(states)
    if not wins.any():
        return None
    alike = _likeness(candidates, passages, table.length.take(passages) + 1)
    # One session, and an assistant at any time, goes on about a subject without changing a fact.
    goes_on = (session == _leaders(session)) | table.by_assistant(rows)
    wins &= alike >= np.where(goes_on, _VERY_ALIKE, _ALIKE)
    share = _SHARE - _SHARE_SLOPE * (alike - _ALIKE)
    if candidates.bm25:
        held = candidates.bm25.held.take(passages)
        lacking = _leaders(held) & ~held
        # "Order 1003" and "order 1004" are alike, and so are "Ana's number" and "Ben's number".
        wins &= lacking & candidates.bm25.bits(query.identifiers) == 0
        # A near copy that lacks any other word of the query moves ahead only from a near tie.
        share[(lacking > 0) & (alike > _TEMPLATE)] = _NEAR_TIE
    if query.lookup:  # For keywords, a later message must score within 10% of the earlier one.
        share = np.maximum(share, _NEAR_TIE)
    wins &= totals >= _leaders(totals) * share
    loser, winner = wins.nonzero()
    return Precedence(head[winner], head[loser], newness[winner] * _STEP) if len(loser) else None


def current_notes(candidates: Candidates) -> Precedence | None:
    """A note, and then its sources, win over the messages whose note it replaced."""
    pairs = [
        (successor, message, len(successors) - n)
        for message, successors in candidates.successors.items()
        for n, successor in enumerate(successors)
    ]
    if not pairs:
        return None
    winner, loser, steps = np.array(pairs).T
    positions = candidates.first_rows.searchsorted([winner, loser])
    return Precedence(positions[0], positions[1], steps * _STEP)


def _leaders(values: NDArray[_S]) -> NDArray[_S]:
    """Return the first hits' values as a column."""
    return values[:_LEADERS, None]


def _likeness(candidates: Candidates, passages: Ints, lengths: Ints) -> Floats:
    """Return how alike each leader and each passage are, from about 0 to 1."""
    by_words = np.zeros((len(passages[:_LEADERS]), len(passages)))
    if candidates.bm25:
        held = candidates.bm25.held.take(passages)
        same_words = (held & _leaders(held) == _leaders(held)) & (_leaders(held) > 0)
        ratios = lengths / _leaders(lengths)
        by_words = same_words * np.minimum(ratios, 1 / ratios) * _SAME_WORDS
    if not candidates.cosine:
        return by_words
    plain, centred = candidates.cosine.pair_cosines(passages[:_LEADERS], passages)
    # In a scope with one subject, centring takes away the very thing that two passages share.
    return np.asarray(np.maximum(centred, by_words * (plain > _HIGH_COSINE)))
