"""The passages' vectors, quantised to int8, and the search for those nearest to a query."""

from collections.abc import Sequence

import numkong
import numpy as np
from numpy.typing import NDArray

from lossless_memory.recall.index.arrays import NO_ROWS, Floats, Ints, Mask, best, grown
from lossless_memory.recall.index.sign_bits import SignBits

_EXACT_ROWS = 4096
_SHORTLIST = 900
_PRIOR_PASSAGES = 10


def quantise(vectors: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Return int8 vectors, and the factors that bring each to length 1."""
    largest = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-30)
    whole = np.rint(vectors * (127 / largest))
    lengths = np.sqrt((whole * whole).sum(axis=1))
    return whole.astype(np.int8), (lengths > 0) / np.maximum(lengths, 1).astype(np.float32)


class Vectors:
    """One vector for each row of the `PassageTable`. `filled` says which rows have theirs."""

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension
        self.size = 0
        self.count = 0
        self.values = np.zeros((0, dimension), np.int8)
        self.scales = np.zeros(0, np.float32)
        self.filled = np.zeros(0, bool)
        # Integer sums by category, so that the mean does not depend on the order of arrival.
        self._sums = np.zeros((4, dimension), np.int64)
        self._scale_sums = np.zeros(4, np.int64)
        self._counts = np.zeros(4, np.int64)
        self._mean: Floats | None = None
        self._sign_bits = SignBits(dimension)

    @property
    def nbytes(self) -> int:
        return self.size * (self.dimension * 9 // 8 + 5)

    def resize(self, size: int) -> None:
        self.size, self._mean = size, None
        self.values = grown(self.values, size)
        self.scales, self.filled = grown(self.scales, size), grown(self.filled, size)

    def put(self, rows: Ints, values: NDArray[np.int8], scales: Floats, categories: Ints) -> None:
        new = ~self.filled[rows]
        if not new.all():
            rows, values, scales, categories = rows[new], values[new], scales[new], categories[new]
        if not len(rows):
            return
        self.values[rows], self.scales[rows], self.filled[rows] = values, scales, True
        self.count += len(rows)
        for category in set(categories.tolist()):
            chosen = categories == category
            theirs = values if chosen.all() else values[chosen]
            self._sums[category] += theirs.sum(axis=0, dtype=np.int32)
            self._scale_sums[category] += (scales[chosen] * 2**24).astype(np.int64).sum()
            self._counts[category] += chosen.sum()
        self._mean = None
        self._sign_bits.invalidate(int(rows.min()))

    def mean(self, shares: Floats) -> Floats:
        """Return the scope's mean vector, with each category of record given its weight."""
        if self._mean is None:
            scales = self._scale_sums / np.maximum(self._counts, 1) / 2**24
            # In a small scope the mean is mostly the answer itself, so it is shrunk towards zero.
            weights = shares * scales / (self._counts + _PRIOR_PASSAGES)
            self._mean = np.asarray(weights @ self._sums, np.float32)
        return self._mean

    def products(self, few: Ints, rows: Ints, other: Floats) -> tuple[Floats, Floats]:
        """Return the dot products of `rows` with each of a `few` rows, and with another vector."""
        whole, unit = _quantise_one(other)
        left = np.concatenate([self.values.take(few, 0), whole])
        dots = _dots(left, self.values.take(rows, 0)) * self.scales.take(rows)
        return dots[:-1] * self.scales.take(few)[:, None], dots[-1] * unit

    def shortlist(self, query: Floats, allowed: Mask, count: int) -> Ints:
        """Return allowed rows that are likely to hold the `count` nearest to a centred query."""
        length = max(_SHORTLIST, 4 * count, self.size // 500)
        if np.count_nonzero(allowed) <= max(_EXACT_ROWS // 2, length):
            return allowed.nonzero()[0]
        self._sign_bits.update(self.values[: self.size])
        tail = allowed[self._sign_bits.covered :].nonzero()[0] + self._sign_bits.covered
        return np.concatenate([self._sign_bits.shortlist(query, allowed, length), tail])

    def dump(self, rows: range) -> list[bytes]:
        offsets = np.flatnonzero(self.filled[rows.start : rows.stop])
        scales, values = self.scales[offsets + rows.start], self.values[offsets + rows.start]
        return [offsets.astype("<i4").tobytes(), scales.astype("<f4").tobytes(), values.tobytes()]


class VectorScan:
    """One query's dot products. In a small scope they are all taken at once."""

    def __init__(self, vectors: Vectors, query: Floats) -> None:
        self._vectors, self._query = vectors, query
        self._whole, self._unit = _quantise_one(query)
        self._all, size = None, vectors.size
        if size <= _EXACT_ROWS:
            self._all = self._products(vectors.values[:size], vectors.scales[:size])

    def nearest(self, allowed: Mask, count: int) -> Ints:
        """Return about the `count` allowed rows whose dot product with the query is highest."""
        allowed = allowed & self._vectors.filled[: self._vectors.size]
        if self._all is None:
            rows = self._vectors.shortlist(self._query, allowed, count)
        else:
            rows = allowed.nonzero()[0]
        return best(rows, self.dots(rows), count) if len(rows) else NO_ROWS

    def dots(self, rows: Ints) -> Floats:
        """Return the query's dot product with each of these rows' unit vectors."""
        if self._all is not None:
            return self._all.take(rows)
        return self._products(self._vectors.values.take(rows, 0), self._vectors.scales.take(rows))

    def _products(self, values: NDArray[np.int8], scales: Floats) -> Floats:
        return np.asarray(_dots(self._whole, values)[0] * scales * self._unit)


def _quantise_one(vector: Floats) -> tuple[NDArray[np.int8], float]:
    """Return a vector as one row of int8, and what a step of 1 is worth."""
    unit = max(float(abs(vector).max()), 1e-30) / 127
    return np.rint(vector / unit).astype(np.int8)[None], unit


def _dots(left: NDArray[np.int8], right: NDArray[np.int8]) -> Floats:
    """Unlike numpy's products, these wake no BLAS threads, which spin on a busy machine."""
    return np.asarray(numkong.cdist(left, right, metric="dot", out_dtype="float64"))


def load(parts: Sequence[memoryview]) -> tuple[Ints, NDArray[np.int8], Floats]:
    """Return the offsets, values and scales that `Vectors.dump` wrote."""
    offsets, scales = np.frombuffer(parts[0], "<i4"), np.frombuffer(parts[1], "<f4")
    return offsets, np.frombuffer(parts[2], np.int8).reshape(len(offsets), -1), scales
