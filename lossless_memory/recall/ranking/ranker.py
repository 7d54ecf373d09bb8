"""One linear model over the signals. `python -m benchmarks.fit` writes its weights.

They are scaled so that a total of 1 scores 0.5, and the usual question's best hit about 0.8.
"""

import functools
import json
from collections.abc import Mapping
from importlib.resources import files

import attrs
import numpy as np

from lossless_memory.recall.index.arrays import Floats, Ints
from lossless_memory.recall.ranking.features import Signals

PROPOSED = "+"
"""Begins the name of a signal that is another retriever's score."""
WORDY = "*wordy"
"""Ends the name of what a weight gains where messages are long, and so hold their own subject."""

# Of a retriever that the fit never saw: its score of 1 counts as a good match does.
_PROPOSED_WEIGHT = 1.8


@attrs.frozen(eq=False)
class Ranking:
    """`parts` has a row for each of `names`: what that signal adds to each candidate's `total`."""

    names: tuple[str, ...]
    parts: Floats
    total: Floats

    def explain(self, places: Ints) -> list[dict[str, float]]:
        """Return what each family of signals added for each of these candidates."""
        families, membership = _families(self.names)
        sums = np.rint(membership @ self.parts.take(places, axis=1) * 1000) / 1000 + 0.0
        return [dict(zip(families, each, strict=True)) for each in sums.T.tolist()]


def rank(model: str, signals: Signals, wordiness: float = 0.0) -> Ranking:
    """Weigh the signals by one of the models "hybrid", "full_text", "semantic" and "deep"."""
    names = tuple(signals)
    plain, wordy = _weights(model, names)
    parts = np.concatenate(list(signals.values()), dtype=float).reshape(len(names), -1)
    parts *= plain + wordiness * wordy
    # Coarsened, so that equal texts tie exactly and journal order decides between them.
    return Ranking(names, parts, parts.sum(axis=0).astype(np.float32))


def scores(totals: Floats) -> Floats:
    squares = np.maximum(totals, 0) ** 2
    return np.asarray(squares / (1 + squares))


@functools.cache
def _fitted() -> Mapping[str, Mapping[str, float]]:
    return dict(json.loads(files(__package__).joinpath("weights.json").read_bytes()))


@functools.lru_cache(256)
def _weights(model: str, names: tuple[str, ...]) -> Floats:
    fitted = _fitted()[model]
    plain = [fitted.get(name, _PROPOSED_WEIGHT * name.startswith(PROPOSED)) for name in names]
    return np.array([plain, [fitted.get(name + WORDY, 0.0) for name in names]])[..., None]


@functools.lru_cache(256)
def _families(names: tuple[str, ...]) -> tuple[list[str], Floats]:
    own = [name[1:] if name.startswith(PROPOSED) else name.partition(".")[0] for name in names]
    families = list(dict.fromkeys(own))
    return families, np.array([[each == family for each in own] for family in families], float)
