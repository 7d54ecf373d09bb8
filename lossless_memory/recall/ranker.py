"""One linear model over the signals. `python -m benchmarks.fit` writes its weights."""

import functools
import json
from collections.abc import Mapping
from importlib.resources import files

import attrs
import numpy as np

from lossless_memory.recall.arrays import Floats, Ints
from lossless_memory.recall.signals import Signals

# Of a retriever that the fit never saw: its score of 1 counts as a good match does.
_RETRIEVER_WEIGHT = 8.0


@attrs.frozen(eq=False)
class Ranking:
    """`parts` has a row for each of `names`: what that signal adds to each candidate's `total`."""

    names: list[str]
    parts: Floats
    total: Floats

    def explain(self, places: Ints) -> list[dict[str, float]]:
        """Return what each family of signals added for each of these candidates."""
        families = [name.partition(".")[0] for name in self.names]
        shown = list(dict.fromkeys(families))
        members = np.array([shown.index(family) for family in families])
        sums = self.parts[:, places].T @ (members[:, None] == np.arange(len(shown)))
        return [dict(zip(shown, each, strict=True)) for each in sums.round(3).tolist()]


@attrs.frozen(kw_only=True)
class Ranker:
    """A total of `middle` scores 0.5, and one that is `spread` higher scores 0.73."""

    weights: Mapping[str, float]
    middle: float
    spread: float

    def rank(self, signals: Signals) -> Ranking:
        names = list(signals)
        weights = np.array(
            [self.weights.get(name, 0 if "." in name else _RETRIEVER_WEIGHT) for name in names]
        )
        parts = np.array(list(signals.values()), np.float64) * weights[:, None]
        # Rounded, so that equal texts tie exactly and journal order decides between them.
        return Ranking(names, parts, parts.sum(axis=0).round(5))

    def scores(self, totals: Floats) -> Floats:
        return np.asarray(0.5 + np.tanh((totals - self.middle) / self.spread / 2) / 2)


@functools.cache
def fitted(name: str) -> Ranker:
    """Return the ranker for one set of signals: "hybrid", "full_text", "semantic" or "deep"."""
    return Ranker(**json.loads(files(__package__).joinpath("weights.json").read_bytes())[name])
