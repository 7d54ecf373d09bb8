"""Rules that lift what holds now just above what it replaced. Nothing is dropped or lowered."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lossless_memory.recall.index.arrays import Floats, Ints
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.recall.ranking.candidates import Candidates
from lossless_memory.recall.search import Search

HEAD = 48
"""How many of the best candidates are compared with each other."""

# Two passages state the same thing if they are this alike, and match the query about as well: the
# weaker needs this share of the other's total, or less the more alike they are.
_ALIKE, _VERY_ALIKE = 0.3, 0.6
# Only the first hits give way to a loose likeness. Further down, it would push out other evidence.
_LEADERS = 2
_SHARE, _SHARE_SLOPE = 0.85, 0.5
_SAME_WORDS = 0.8  # How alike passages of one length are that hold the same words of the query.
_NEAR = 0.75
# Only a near tie will do for bare keywords, and for a near copy that lacks a word of the query.
_NEAR_TIE, _TEMPLATE = 0.9, 0.7
_STEP = 1e-6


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
    """
    table, passages = search.index.table, candidates.passages.take(head)
    rows = candidates.first_rows.take(head)
    newness = np.lexsort((rows, at))[:: search.query.intent.recency].argsort()
    alike = _likeness(candidates, passages, table.length.take(passages) + 1)
    session, author = table.session.take(rows), table.author(rows)
    states = table.traits.take(passages) & PassageTrait.ONLY_ASKS == 0
    # The losers are the rows, and the winners the columns.
    wins = (newness > newness[:, None]) & (author == author[:, None]) & states & states[:, None]
    # One session, and an assistant at any time, goes on about a subject without changing a fact.
    is_model = table.spoken_by(rows, table.speakers_by_role.get("assistant", ()))
    strict = (session == session[:, None]) | is_model
    strict[_LEADERS:] = True
    wins &= alike >= np.where(strict, _VERY_ALIKE, _ALIKE)
    share = _SHARE - _SHARE_SLOPE * (alike - _ALIKE)
    if candidates.bm25:
        held = candidates.bm25.held.take(passages)
        lacking = held[:, None] & ~held
        # "Order 1003" and "order 1004" are alike, and so are "Ana's number" and "Ben's number".
        wins &= lacking & candidates.bm25.bits(search.query.identifiers) == 0
        share[(lacking > 0) & (alike > _TEMPLATE)] = _NEAR_TIE
    if search.query.lookup:
        share = np.maximum(share, _NEAR_TIE)
    wins &= totals >= totals[:, None] * share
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


def _likeness(candidates: Candidates, passages: Ints, lengths: Ints) -> Floats:
    """Return how alike each pair of passages is, from about 0 to 1."""
    alike = np.zeros((len(passages), len(passages)))
    if candidates.bm25:
        held = candidates.bm25.held.take(passages)
        same_words = (held & held[:, None] == held[:, None]) & (held[:, None] > 0)
        ratios = lengths / lengths[:, None]
        alike = same_words * np.minimum(ratios, ratios.T) * _SAME_WORDS
    if not candidates.cosine:
        return alike
    vectors = candidates.cosine.unit_vectors(passages)
    centred = candidates.cosine.centred(vectors)
    # In a scope with one subject, centring takes away the very thing that two passages share.
    return np.asarray(np.maximum(centred @ centred.T, alike * (vectors @ vectors.T > _NEAR)))
