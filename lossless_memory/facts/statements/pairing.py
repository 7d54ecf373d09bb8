"""Searching a scope's messages for those that one may change, or be changed by."""

from collections.abc import Iterator, Sequence

import numkong
import numpy as np
from numpy.typing import NDArray

from lossless_memory.facts.statements import changes
from lossless_memory.facts.statements.reading import LIKELY
from lossless_memory.facts.statements.sketch import Sketches
from lossless_memory.text.classifier.vectors import DIMENSIONS, SCALE

NONE = -1
"""In place of a row."""

_LEAST_LOG_ODDS = -3.5
_NEXT_TURN_LOG_ODDS = -2.5
_LEAST_CHANCE = 0.25  # Of lasting, for a message that changes another.
_SHORTLIST = 32
# For the shortlist, in the units of a product of vectors.
_CHANGE_BONUS, _ABOVE_ZERO, _ABOVE_ALL = 0.25 * SCALE**2, 2 * SCALE**2, 8 * SCALE**2
_PAIRS_AT_ONCE, _ROWS_AT_ONCE = 800_000, 64
_ROW_BITS, _BLOCK = 32, 64

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Scores = dict[int, float]
"""Rows with their log odds, the likeliest first."""


class Pairing:
    """Scores pairs of one speaker's messages: a shortlist by their vectors, then `changes`.

    Each array has an item for each sketch. `previous` is the row of the conversation's turn before.
    """

    def __init__(self) -> None:
        # A copy that grows, since gathering them from the sketches each time is slow.
        self._vectors = np.zeros((0, DIMENSIONS), np.int8)

    def update(
        self, sketches: Sketches, at: NDArray[np.int64], previous: Rows, active: Mask, in_play: Mask
    ) -> None:
        """Take in all the sketches, which begin with those of the last call."""
        self._sketches, self._previous, self._active = sketches, previous, active
        self._vectors = np.concatenate([self._vectors, sketches["vector"][len(self._vectors) :]])
        self._place_in_time = at.argsort(kind="stable").argsort(kind="stable").astype(np.int32)
        self._speakers = sketches["speaker"].copy()
        self._bonus = (sketches["change"] * _CHANGE_BONUS).astype(np.int32) + _ABOVE_ZERO
        self._may_change = (sketches["chance"] >= _LEAST_CHANCE) & ~in_play

    def scores(self, rows: Sequence[int], *, forward: bool) -> Iterator[tuple[int, Scores]]:
        """Yield each row with the later or the earlier rows that may pair with it."""
        size = min(_PAIRS_AT_ONCE // len(self._sketches) + 1, _ROWS_AT_ONCE)
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            yield from zip(batch, self._score_batch(np.array(batch), forward=forward), strict=True)

    def _score_batch(self, rows: Rows, *, forward: bool) -> list[Scores]:
        others, allowed = self._shortlists(rows, forward=forward)
        first, second = (rows[:, None], others) if forward else (others, rows[:, None])
        earlier, later = self._sketches.take(first), self._sketches.take(second)
        adjacent = self._previous[second] == first
        odds = changes.log_odds(earlier, later, adjacent)
        # A change with no better match is about the turn before it, whatever words they share.
        follows = adjacent & (later["change"] >= LIKELY)
        odds[follows] = np.maximum(odds[follows], _NEXT_TURN_LOG_ODDS)
        owners, places = np.nonzero(allowed & (odds >= _LEAST_LOG_ODDS))
        others, odds = others[owners, places], odds[owners, places]
        found: list[Scores] = [{} for _ in rows]
        for n in np.lexsort((-others, -odds.round(3))).tolist():
            found[owners[n]][int(others[n])] = float(odds[n])
        return found

    def _shortlists(self, rows: Rows, *, forward: bool) -> tuple[Rows, Mask]:
        """Return the rows that are most like each of these, and which of them may pair with it."""
        column, place = rows[:, None], self._place_in_time
        packed = numkong.dots_pack(self._vectors[rows], dtype="int8")
        likeness = np.asarray(numkong.dots_packed(self._vectors, packed)).T.copy()
        if forward:
            allowed = (place > place[column]) & (self._may_change & self._active)
            likeness += self._bonus
            after = np.flatnonzero(np.isin(self._previous, rows))
            owners, places = np.nonzero(self._previous[after] == column)
            likeness[owners, after[places]] = _ABOVE_ALL
        else:
            allowed = (place < place[column]) & self._active
            allowed[~self._may_change[rows]] = False
            likeness += _ABOVE_ZERO
            following = np.flatnonzero(self._previous[rows] != NONE)
            likeness[following, self._previous[rows[following]]] = _ABOVE_ALL
        allowed &= self._speakers == self._speakers[column]
        likeness *= allowed
        best = _highest(likeness, _SHORTLIST)
        return best, np.take_along_axis(allowed, best, axis=1)


def _highest(values: NDArray[np.int32], count: int) -> Rows:
    """Return the columns of each row's `count` highest values. Of equals, the later are taken."""
    width = values.shape[1]
    columns = np.arange(width)[None]
    if width > 2 * count * _BLOCK:  # They all lie in the blocks with the highest maxima.
        whole = width - width % _BLOCK
        maxima = np.maximum.reduceat(values[:, :whole], np.arange(0, whole, _BLOCK), axis=1)
        in_blocks = _highest(maxima, count)[..., None] * _BLOCK + np.arange(_BLOCK)
        rest = columns[:, whole:].repeat(len(values), axis=0)
        columns = np.hstack([in_blocks.reshape(len(values), -1), rest])
        values = np.take_along_axis(values, columns, axis=1)
    # With its column in the low bits each value is unique. Among equals, a partition is slow.
    keys = values.astype(np.int64) << _ROW_BITS | columns
    count = min(count, width)
    keys.partition(-count, axis=1)
    return np.asarray(keys[:, -count:] % 2**_ROW_BITS)
