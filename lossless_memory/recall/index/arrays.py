"""Small tools for flat arrays."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]

NO_ROWS: Ints = np.zeros(0, np.intp)

_S = TypeVar("_S", bound=np.generic)


def grown(array: NDArray[_S], size: int) -> NDArray[_S]:
    """Return the array with room for `size` rows. Spare rows are zero, and free until used."""
    if size <= len(array):
        return array
    larger = np.zeros((size + size // 2, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def best(rows: Ints, scores: Floats, count: int) -> Ints:
    """Return the `count` rows that score highest, in no order. Of equals, the first are taken."""
    if len(rows) <= count:
        return rows
    ranked = scores.copy()
    ranked.partition(-count)
    kept = (scores >= ranked[-count]).nonzero()[0]
    if len(kept) > count:
        kept = kept[(-scores[kept]).argsort(kind="stable")[:count]]
    return np.asarray(rows.take(kept))


def distinct(rows: Ints) -> Ints:
    """Return the rows sorted, each once. For a few hundred, `np.unique` takes far longer."""
    ordered = rows.flatten()
    ordered.sort()
    return np.concatenate((ordered[:1], ordered[1:][ordered[1:] > ordered[:-1]]))


def runs(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Concatenate the ranges `start` to `start + count`. Also return where each one begins."""
    offsets = counts.cumsum() - counts
    return (starts - offsets).repeat(counts) + np.arange(counts.sum()), offsets
