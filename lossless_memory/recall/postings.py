"""The inverted index, as sorted 64-bit keys: a term, then a passage's row, then a count.

Looking a term up is two binary searches, merging is a sort, and no word is stored as text.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lossless_memory.recall.arrays import Ints
from lossless_memory.recall.words import TERM_BITS

Keys: TypeAlias = NDArray[np.uint64]

_COUNT_BITS = 3
_ROW_BITS = 64 - TERM_BITS - _COUNT_BITS
_TERM_SHIFT = _ROW_BITS + _COUNT_BITS
_RECENT_KEYS = 2**15


class Found(NamedTuple):
    """Parallel arrays: the query's `term`-th term occurs `times` times in the passage `row`."""

    term: Ints
    row: Ints
    times: Ints


def make_keys(terms: Sequence[int], lengths: Sequence[int]) -> Keys:
    """Return the keys of passages whose terms are given end to end, with rows counted from 0."""
    rows = np.repeat(np.arange(len(lengths), dtype=np.uint64), lengths)
    pairs = np.array(terms, np.uint64) << _TERM_SHIFT | rows << _COUNT_BITS
    keys, counts = np.unique(pairs, return_counts=True)
    return keys | (np.minimum(counts, 2**_COUNT_BITS) - 1).astype(np.uint64)


def shifted(keys: Keys, rows: int) -> Keys:
    return keys + np.uint64(rows << _COUNT_BITS)


class Postings:
    """A large sorted run and a small one, so that an append sorts only the small one."""

    def __init__(self) -> None:
        self._settled: Keys = np.zeros(0, np.uint64)
        self._recent: Keys = self._settled
        self._added: list[Keys] = []

    @property
    def nbytes(self) -> int:
        return sum(keys.nbytes for keys in (self._settled, self._recent, *self._added))

    def add(self, keys: Keys, first_row: int) -> None:
        self._added.append(shifted(keys, first_row))

    def settle(self) -> None:
        """Make what was added searchable."""
        runs, self._added = [self._recent, *self._added], []
        if sum(map(len, runs)) <= _RECENT_KEYS:
            self._recent = _merged(runs)
        else:
            self._settled, self._recent = _merged([self._settled, *runs]), self._recent[:0]

    def rows(self, term: int) -> Ints:
        """Return the passages that hold one term."""
        edges = np.array([term << _TERM_SHIFT, (term + 1 << _TERM_SHIFT) - 1], np.uint64)
        found = [run[slice(*run.searchsorted(edges))] for run in (self._settled, self._recent)]
        return np.concatenate(found).view(np.int64) >> _COUNT_BITS & 2**_ROW_BITS - 1

    def find(self, terms: Sequence[int]) -> Found:
        starts = np.array(terms, np.uint64) << _TERM_SHIFT
        ends = starts | (2**_TERM_SHIFT - 1)
        bounds = [
            (run, run.searchsorted(starts).tolist(), run.searchsorted(ends).tolist())
            for run in (self._settled, self._recent)
        ]
        slices = [run[low[n] : high[n]] for n in range(len(terms)) for run, low, high in bounds]
        keys = np.concatenate([self._recent[:0], *slices]).view(np.int64)
        term = (np.arange(len(slices)) // 2).repeat([len(each) for each in slices])
        return Found(term, keys >> _COUNT_BITS & 2**_ROW_BITS - 1, (keys & 2**_COUNT_BITS - 1) + 1)


def _merged(runs: list[Keys]) -> Keys:
    keys = np.concatenate(runs)
    # The stable sort merges a few sorted runs in linear time. For many, the SIMD one is quicker.
    keys.sort(kind="stable" if len(runs) <= 4 else None)
    return keys
