"""The inverted index, as sorted 64-bit keys: a term, then a passage's row, then a count.

Looking a term up is two binary searches, merging is a sort, and no word is stored as text.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lossless_memory.recall.index.arrays import Ints
from lossless_memory.text.words import TERM_BITS

Keys: TypeAlias = NDArray[np.uint64]

_COUNT_BITS = 3
_ROW_BITS = 64 - TERM_BITS - _COUNT_BITS
_TERM_SHIFT = _ROW_BITS + _COUNT_BITS
_ROW_MASK = 2**_ROW_BITS - 1
_RECENT_KEYS = 2**15


class Occurrences(NamedTuple):
    """Parallel arrays: the query's `term`-th term occurs `times` times in the passage `row`."""

    term: Ints
    row: Ints
    times: Ints


def make_keys(terms: Sequence[int], lengths: Sequence[int]) -> Keys:
    """Return the keys of passages whose terms are given end to end, with rows counted from 0."""
    rows = np.repeat(np.arange(len(lengths), dtype=np.uint64), lengths)
    pairs = np.array(terms, np.uint64) << _TERM_SHIFT | rows << _COUNT_BITS
    keys, counts = np.unique(pairs, return_counts=True)
    return np.asarray(keys | (np.minimum(counts, 2**_COUNT_BITS) - 1).astype(np.uint64))


def shifted(keys: Keys, rows: int) -> Keys:
    return keys + np.uint64(rows << _COUNT_BITS)


class Postings:
    """A large sorted run and a small one, so that an append sorts only the small one."""

    def __init__(self) -> None:
        self._main: Keys = np.zeros(0, np.uint64)
        self._recent: Keys = self._main
        self._added: list[Keys] = []

    @property
    def nbytes(self) -> int:
        return sum(keys.nbytes for keys in (self._main, self._recent, *self._added))

    def add(self, keys: Keys, first_row: int) -> None:
        self._added.append(shifted(keys, first_row))

    def flush(self) -> None:
        """Sort what was added into the runs, which makes it searchable."""
        runs, self._added = [self._recent, *self._added], []
        if sum(map(len, runs)) <= _RECENT_KEYS:
            self._recent = _merged(runs)
        else:
            self._main, self._recent = _merged([self._main, *runs]), self._recent[:0]

    def rows(self, term: int) -> Ints:
        """Return the passages that hold one term."""
        keys = np.concatenate([run[start:stop] for run, (start, stop) in self._bounds([term])])
        return np.asarray(keys.view(np.int64) >> _COUNT_BITS & _ROW_MASK)

    def counts(self, terms: Sequence[int]) -> list[int]:
        """Return how many passages hold each term."""
        counts = [0] * len(terms)
        for _, bounds in self._bounds(terms):
            for n in range(len(terms)):
                counts[n] += bounds[2 * n + 1] - bounds[2 * n]
        return counts

    def total(self, terms: Ints) -> int:
        """Return how many passages hold each of many terms, summed."""
        starts = terms.astype(np.uint64) << _TERM_SHIFT
        stops = starts | (2**_TERM_SHIFT - 1)
        runs = (run for run in (self._main, self._recent) if len(run))
        return sum(int((run.searchsorted(stops) - run.searchsorted(starts)).sum()) for run in runs)

    def find(self, terms: Sequence[int]) -> Occurrences:
        runs, numbers = self._bounds(terms), range(len(terms))
        slices = [run[bounds[2 * n] : bounds[2 * n + 1]] for n in numbers for run, bounds in runs]
        keys = np.concatenate(slices or [self._recent[:0]]).view(np.int64)
        term = np.array([n for n in numbers for _ in runs], np.intp).repeat(list(map(len, slices)))
        row = keys >> _COUNT_BITS
        row &= _ROW_MASK
        keys &= 2**_COUNT_BITS - 1
        keys += 1
        return Occurrences(term, row, keys)

    def _bounds(self, terms: Sequence[int]) -> list[tuple[Keys, list[int]]]:
        """Return each run in use, with where each term's keys start and stop in it."""
        last = 2**_TERM_SHIFT - 1
        edges = np.array([term << _TERM_SHIFT | end for term in terms for end in (0, last)], "u8")
        runs = [run for run in (self._main, self._recent) if len(run)] or [self._recent]
        return [(run, run.searchsorted(edges).tolist()) for run in runs]


def _merged(runs: list[Keys]) -> Keys:
    keys = np.concatenate(runs)
    # The stable sort merges a few sorted runs in linear time. For many, the SIMD one is quicker.
    keys.sort(kind="stable" if len(runs) <= 4 else None)
    return keys
