"""Binary quantisation: a quick first pass that shortlists vectors for exact scoring.

There is one bitmap for each dimension: whether a vector lies above that dimension's mean. A query
reads only the bitmaps of its largest dimensions, and counts agreements for 64 vectors at a time.
"""

import numpy as np
from numpy.typing import NDArray

from lossless_memory.recall.index.arrays import Floats, Ints, Mask

BLOCK = 256

_DIMENSIONS = 63  # A count of up to 63 fits in six bits.
_Words = NDArray[np.uint64]


class SignBits:
    """Covers whole blocks of rows, so it is the same however the rows arrived."""

    def __init__(self, dimension: int) -> None:
        self.covered = 0
        self._thresholds = np.zeros(dimension, np.int8)
        self._bitmaps = np.zeros((dimension, 0), np.uint8)

    def invalidate(self, row: int) -> None:
        self.covered = min(self.covered, row - row % BLOCK)

    def update(self, vectors: NDArray[np.int8]) -> None:
        end = len(vectors) - len(vectors) % BLOCK
        if end > 8 * self._bitmaps.shape[1]:
            self._bitmaps = np.pad(self._bitmaps, [(0, 0), (0, end // 8 - self._bitmaps.shape[1])])
        if not self.covered:
            self._thresholds = np.floor(vectors[:BLOCK].mean(axis=0)).astype(np.int8)
        place_values = (1 << np.arange(8, dtype=np.uint8))[:, None]
        for start in range(self.covered, end, BLOCK):
            above = (vectors[start : start + BLOCK] > self._thresholds).view(np.uint8)
            bits = above.reshape(BLOCK // 8, 8, -1) * place_values
            self._bitmaps[:, start // 8 : (start + BLOCK) // 8] = np.bitwise_or.reduce(bits, 1).T
        self.covered = end

    def shortlist(self, query: Floats, allowed: Mask, count: int) -> Ints:
        """Return, in order, about `count` allowed rows that agree best with a centred query."""
        extreme = np.argsort(-np.abs(query), kind="stable")[:_DIMENSIONS]
        below, above = extreme[query[extreme] < 0], extreme[query[extreme] >= 0]
        agree = self._bitmaps.take(np.concatenate([below, above]), axis=0).view(np.uint64)
        np.invert(agree[: len(below)], out=agree[: len(below)])
        tied = np.packbits(allowed[: self.covered], bitorder="little").view(np.uint64)
        ahead = np.zeros_like(tied)
        for digit in reversed(_column_sums(agree)):
            higher = ahead | tied & digit
            if np.bitwise_count(higher).sum() > count:
                tied &= digit
            else:
                ahead, tied = higher, tied & ~digit
        return np.sort(np.concatenate([_rows(ahead), _rows(tied)[:count]]))


def _column_sums(bits: _Words) -> list[_Words]:
    """Add up bitmaps bit by bit, in place, and return the sums' binary digits, lowest first."""
    digits = []
    while len(bits):
        carries = [bits[:0]]
        while len(bits) > 1:
            if len(bits) == 2:
                bits = np.concatenate([bits, np.zeros_like(bits[:1])])
            # Full adders turn three rows into one row of sums and one of carries.
            n = len(bits) // 3
            a, b, c = bits[:n], bits[n : 2 * n], bits[2 * n : 3 * n]
            b ^= a
            a ^= c
            c ^= b
            a |= b
            a ^= c
            carries.append(a)
            bits = bits[2 * n :]
        digits.append(bits[0])
        bits = np.concatenate(carries)
    return digits


def _rows(bitmap: _Words) -> Ints:
    words = bitmap.nonzero()[0]
    bits = np.unpackbits(bitmap[words].view(np.uint8), bitorder="little").view(bool).nonzero()[0]
    return np.asarray(words[bits >> 6] << 6 | bits & 63)
