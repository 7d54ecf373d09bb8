"""One linear model over the signals. `python -m benchmarks.quality.fit` writes its weights.

The weights are scaled so that a total of 1 scores 0.5, and the usual best hit about 0.8.
"""

import functools
import json
from collections import defaultdict
from collections.abc import Mapping
from importlib.resources import files

import attrs
import numpy as np

from lossless_memory.recall.index.arrays import Floats, Ints
from lossless_memory.recall.ranking import order
from lossless_memory.recall.ranking.features import Signals
from lossless_memory.recall.retrievers.interface import EXTERNAL

# An external retriever has no fitted weight. Its score of 1 counts as much as a good match.
_EXTERNAL_WEIGHT = 1.8


@attrs.frozen(eq=False)
class Ranking:
    """`parts` has a row for each of `names`: what that signal adds to each candidate's `total`."""

    names: tuple[str, ...]
    parts: Floats
    total: Floats
    rules: tuple[order.Precedence, ...] = ()

    def take(self, positions: Ints) -> "Ranking":
        rules = tuple(rule.among(positions, len(self.total)) for rule in self.rules)
        return Ranking(self.names, self.parts.take(positions, 1), self.total.take(positions), rules)

    def changed(self, name: str, total: Floats) -> "Ranking":
        """Return a ranking with new totals, in which a signal `name` accounts for the change."""
        parts = np.concatenate([self.parts, (total - self.total)[None]])
        return Ranking((*self.names, name), parts, total, self.rules)

    def obeying(self, rules: tuple[order.Precedence, ...]) -> "Ranking":
        return attrs.evolve(self.changed("current", order.lifted(self.total, rules)), rules=rules)

    def family(self, name: str) -> Floats:
        """Return what one family of the built-in signals adds to each total."""
        members = [each.partition(".")[0] == name for each in self.names]
        return np.asarray(self.parts[members].sum(axis=0))

    def explain(self, position: int) -> dict[str, float]:
        """Return what each family of signals added to one candidate's total."""
        sums: defaultdict[str, float] = defaultdict(float)
        for name, part in zip(self.names, self.parts[:, position].tolist(), strict=True):
            sums[name[1:] if name.startswith(EXTERNAL) else name.partition(".")[0]] += part
        return {family: round(part, 3) + 0.0 for family, part in sums.items()}  # Never -0.0.


def rank(signals: Signals, model: str | None = None) -> Ranking:
    """Weigh the signals, by default with the model that was fitted for the scorers among them."""
    with_vectors = "hybrid" if "fts" in signals else "semantic"
    model = model or (with_vectors if "vector" in signals else "full_text")
    names = tuple(signals)
    parts = np.concatenate(list(signals.values()), dtype=float).reshape(len(names), -1)
    parts *= _weights(model, names)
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
    weights = [fitted.get(name, _EXTERNAL_WEIGHT * name.startswith(EXTERNAL)) for name in names]
    return np.array(weights)[:, None]
