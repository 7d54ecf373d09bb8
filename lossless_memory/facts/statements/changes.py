"""How likely one message is to say what became of an earlier one, judged by their sketches."""

import numpy as np
from numpy.typing import NDArray

from lossless_memory.facts.statements.sketch import Sketches
from lossless_memory.text.classifier.vectors import SCALE

Floats = NDArray[np.float32]

# Fitted by `python -m training.changes`, for the features in the order of `features`.
WEIGHTS = np.array([5.75, 2.96, 3.92, 4.19, 3.55, 4.57, -1.09, 3.47, -13.68], np.float32)


def log_odds(earlier: Sketches, later: Sketches, adjacent: NDArray[np.bool_]) -> Floats:
    """Score one sketch against many, on either side. `adjacent` pairs are consecutive turns."""
    scores: Floats = WEIGHTS @ features(earlier, later, adjacent)
    return scores


def features(earlier: Sketches, later: Sketches, adjacent: NDArray[np.bool_]) -> Floats:
    """Return a row for each feature, with a column for each pair."""
    one, many = (earlier[0], later) if len(earlier) == 1 else (later[0], earlier)
    cosine = many["vector"] @ (one["vector"] / SCALE**2)
    same_topic = many["topics"] @ (one["topics"] / 255**2)
    rarity = np.zeros(2**16, np.uint8)
    rarity[one["terms"]] = one["rarity"]
    shared = np.sqrt(rarity[many["terms"]].sum(axis=1, dtype=np.float32) / 255)
    change = later["change"]
    rows = (
        cosine,
        shared,
        change,
        np.minimum(same_topic, 1),
        adjacent * change,
        earlier["chance"],
        later["chance"],
        change * cosine,
        np.float32(1),
    )
    return np.stack(np.broadcast_arrays(*rows), dtype=np.float32)
