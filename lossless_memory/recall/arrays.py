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
    kept = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    if len(kept) > count:
        kept = kept[np.argsort(-scores[kept], kind="stable")[:count]]
    return rows[kept]


def distinct(rows: Ints) -> Ints:
    """Return the rows sorted, each once, and with 0, which stands for no row, in front."""
    ordered = np.sort(rows, axis=None)
    return np.concatenate(
        ([0], ordered[:1][ordered[:1] > 0], ordered[1:][ordered[1:] > ordered[:-1]])
    )


def runs(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Return the rows of each run end to end, and where each run begins among them."""
    offsets = np.cumsum(counts) - counts
    return np.repeat(starts - offsets, counts) + np.arange(counts.sum()), offsets
