"""Searching a scope's messages for those that one may change, or be changed by."""

from collections.abc import Iterator, Sequence

import numkong
import numpy as np
from numpy.typing import NDArray

from lossless_memory.facts.statements import changes
from lossless_memory.facts.statements.reading import LIKELY
from lossless_memory.facts.statements.sketch import Sketches
from lossless_memory.text.classifier.vectors import SCALE

NONE = -1
"""In place of a row."""

_LEAST_LOG_ODDS = -3.5
_NEXT_TURN_LOG_ODDS = -2.5
_LEAST_CHANCE = 0.25  # Of lasting, for a message that changes another.
_SHORTLIST = 32
# For the shortlist, in the units of a product of vectors.
_CHANGE_BONUS, _ABOVE_ZERO, _ABOVE_ALL = 0.25 * SCALE**2, 2 * SCALE**2, 8 * SCALE**2
_PAIRS_AT_ONCE, _ROWS_AT_ONCE = 800_000, 64
_ROW_BITS = 32

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Scores = dict[int, float]
"""Rows with their log odds, the likeliest first."""


class Pairing:
    """Scores pairs of one speaker's messages: a shortlist by their vectors, then `changes`.

    Each array has an item for each sketch. `previous` is the row of the conversation's turn before.
    """

    def __init__(
        self, sketches: Sketches, at: NDArray[np.int64], previous: Rows, active: Mask, in_play: Mask
    ) -> None:
        self._sketches, self._previous, self._active = sketches, previous, active
        self._vectors = numkong.dots_pack(np.ascontiguousarray(sketches["vector"]), dtype="int8")
        self._place_in_time = at.argsort(kind="stable").argsort(kind="stable").astype(np.int32)
        self._speakers = sketches["speaker"].copy()
        self._bonus = (sketches["change"] * _CHANGE_BONUS).astype(np.int32)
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
        vectors = self._sketches["vector"][rows]
        likeness = np.asarray(numkong.dots_packed(vectors, self._vectors)) + _ABOVE_ZERO
        if forward:
            allowed = (place > place[column]) & (self._may_change & self._active)
            likeness += self._bonus
            likeness[self._previous == column] = _ABOVE_ALL
        else:
            allowed = (place < place[column]) & self._active & self._may_change[column]
            following = np.flatnonzero(self._previous[rows] != NONE)
            likeness[following, self._previous[rows[following]]] = _ABOVE_ALL
        allowed &= self._speakers == self._speakers[column]
        likeness *= allowed
        # With its row in the low bits each value is unique. Among equals, a partition is slow.
        keys = likeness.astype(np.int64)
        keys <<= _ROW_BITS
        keys |= np.arange(len(place))
        count = min(_SHORTLIST, len(place))
        keys.partition(-count, axis=1)
        best = keys[:, -count:] % 2**_ROW_BITS
        return best, allowed[np.arange(len(rows))[:, None], best]
