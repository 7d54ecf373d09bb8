"""How likely one message is to say what became of an earlier one, judged by their sketches."""

import numpy as np
from numpy.typing import NDArray

from lossless_memory.facts.statements.sketch import Sketches
from lossless_memory.text.classifier.vectors import SCALE

Floats = NDArray[np.float32]

# Fitted by `python -m training.changes`, for the features in the order of `features`.
WEIGHTS = np.array([5.75, 2.96, 3.92, 4.19, 3.55, 4.57, -1.09, 3.47, -13.68], np.float32)


def log_odds(earlier: Sketches, later: Sketches, adjacent: NDArray[np.bool_]) -> Floats:
    """Score pairs of sketches. `adjacent` pairs are consecutive turns.

    One side is a column of sketches, and the other has a row of candidates for each.
    """
    scores: Floats = np.einsum("f,f...", WEIGHTS, features(earlier, later, adjacent))
    return scores


def features(earlier: Sketches, later: Sketches, adjacent: NDArray[np.bool_]) -> Floats:
    """Return, for each feature, a value for each pair."""
    one, many = (earlier, later) if earlier.shape[1] == 1 else (later, earlier)
    cosine = _products(one["vector"], many["vector"]) / SCALE**2
    same_topic = _products(one["topics"], many["topics"]) / 255**2
    change = later["change"]
    values = (
        cosine,
        np.sqrt(_shared_rarity(one, many) / 255),
        change,
        np.minimum(same_topic, 1),
        adjacent * change,
        earlier["chance"],
        later["chance"],
        change * cosine,
        1,
    )
    table = np.empty((len(values), *many.shape), np.float32)
    for feature, value in zip(table, values, strict=True):
        feature[:] = value
    return table


def _products(one: NDArray[np.integer], many: NDArray[np.integer]) -> Floats:
    products: Floats = np.vecdot(one.astype(np.float32), many.astype(np.float32))
    return products


def _shared_rarity(one: Sketches, many: Sketches) -> Floats:
    """Add up the rarity of the terms that each pair has in common."""
    terms, owners = one["terms"], np.arange(len(one))[:, None, None]
    # Numbering the few terms in use keeps the table small. All others share the number 0.
    numbers = np.zeros(2**16, np.uint16)
    numbers[terms.ravel()] = np.arange(1, terms.size + 1)
    rarities = np.zeros((len(one), terms.size + 1), np.uint8)
    rarities[owners, numbers[terms]] = one["rarity"]
    sums: Floats = rarities[owners, numbers[many["terms"]]].sum(axis=2, dtype=np.float32)
    return sums
