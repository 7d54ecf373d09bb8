"""One linear model over the signals. `python -m benchmarks.fit` writes its weights."""

import functools
import json
from collections.abc import Mapping
from importlib.resources import files

import attrs
import numpy as np

from lossless_memory.recall.arrays import Floats, Ints
from lossless_memory.recall.signals import Signals

_SURROUNDINGS = ("context", "form")
# Bare keywords look a text up, where a question looks for its answer.
_LOOKUP_SHARE = 0.25
# No labelled data stands behind these: a quoted phrase decides, and a retriever's word counts.
_PHRASE_WEIGHT, _RETRIEVER_WEIGHT = 12.0, 8.0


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

    def rank(self, signals: Signals, *, lookup: bool) -> Ranking:
        names = list(signals)
        weights = np.array([self._weight(name, lookup) for name in names])
        parts = np.array(list(signals.values()), np.float64) * weights[:, None]
        # Rounded, so that equal texts tie exactly and journal order decides between them.
        return Ranking(names, parts, parts.sum(axis=0).round(5))

    def scores(self, totals: Floats) -> Floats:
        return np.asarray(0.5 + np.tanh((totals - self.middle) / self.spread / 2) / 2)

    def _weight(self, name: str, lookup: bool) -> float:
        if name not in self.weights:
            return _PHRASE_WEIGHT if name == "phrase" else _RETRIEVER_WEIGHT
        if not lookup or name.startswith(("speaker", "date")):
            return self.weights[name]
        return self.weights[name] * (_LOOKUP_SHARE if name.startswith(_SURROUNDINGS) else 1.75)


@functools.cache
def fitted(name: str) -> Ranker:
    """Return the ranker for one set of signals: "hybrid", "full_text", "semantic" or "deep"."""
    return Ranker(**json.loads(files(__package__).joinpath("weights.json").read_bytes())[name])
