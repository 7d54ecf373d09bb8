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
    """A large sorted run and a small one, so that an append categories only the small one."""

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
        keys = np.concatenate(self._slices([term])).view(np.int64)
        return np.asarray(keys >> _COUNT_BITS & _ROW_MASK)

    def find(self, terms: Sequence[int]) -> Occurrences:
        slices = self._slices(terms) or [self._recent[:0]] * 2
        keys = np.concatenate(slices).view(np.int64)
        sizes = [len(a) + len(b) for a, b in zip(slices[::2], slices[1::2], strict=True)]
        term = np.arange(len(sizes)).repeat(sizes)
        return Occurrences(term, keys >> _COUNT_BITS & _ROW_MASK, (keys & 2**_COUNT_BITS - 1) + 1)

    def _slices(self, terms: Sequence[int]) -> list[Keys]:
        """Return each term's keys in the large run, and then in the small one."""
        firsts = [term << _TERM_SHIFT for term in terms]
        edges = np.array(firsts + [first | 2**_TERM_SHIFT - 1 for first in firsts], np.uint64)
        runs = [(run, run.searchsorted(edges).tolist()) for run in (self._main, self._recent)]
        count = len(terms)
        return [run[bounds[n] : bounds[n + count]] for n in range(count) for run, bounds in runs]


def _merged(runs: list[Keys]) -> Keys:
    keys = np.concatenate(runs)
    # The stable sort merges a few sorted runs in linear time. For many, the SIMD one is quicker.
    keys.sort(kind="stable" if len(runs) <= 4 else None)
    return keys
