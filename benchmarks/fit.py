"""Fit the ranker's weights, and validate them on conversations that are left out of the fit.

    python -m benchmarks.fit [--write] [--rankers hybrid full_text semantic deep]

Besides the labelled questions, it makes up some that quote a few words of a message. Without them
the ranker would learn to prefer a likely neighbour to the very words that were asked for.
"""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks import datasets
from benchmarks.embedders import Remembering
from lossless_memory import Memory
from lossless_memory.recall import engine
from lossless_memory.recall.ranking import late_interaction, ranker

WEIGHTS = Path(ranker.__file__).with_name("weights.json")
OPTIONS = {
    "hybrid": {},
    "full_text": {"mode": "full_text"},
    "semantic": {"mode": "semantic"},
    "deep": {"deep": True},
}
# BEAM has a fifth as many questions as LoCoMo.
SAY = {"locomo": 1.0, "beam": 2.5, "quoted": 1.0}
# The labelled conversations are long and uncompacted, and their questions plain: none shows these.
FIXED = {"phrase": 1.6, "summary": -0.6, "fts.few": 1.4, "vector.few": 1.7, "date.few": 1.0}
_MATCHES = ("fts", "vector", "context", "first.", "tokens", "whole")
_USUAL_BEST = 2.0
_FOLDS, _QUOTES = 5, 12


class Example(NamedTuple):
    """One question's candidates. `credit` is each one's share of the evidence."""

    set: str
    fold: int
    signals: dict[str, np.ndarray]
    credit: np.ndarray


def candidates(memory: Memory, query: str, **options: object) -> tuple[dict, list[str]]:
    """Return the signals that a recall last ranked by, and whose they are."""
    with (
        patch.object(ranker, "rank", side_effect=ranker.rank) as rank,
        patch.object(engine, "best_hits", side_effect=engine.best_hits) as hits,
        patch.object(
            late_interaction, "token_signals", side_effect=late_interaction.token_signals
        ) as measure,
    ):
        memory.recall(query, **options)
    if not hits.called:
        return {}, []
    search, found = hits.call_args.args[:2]
    ids = [search.view.ids[seq] for seq in search.index.table.seq[found.first_rows]]
    looked = [hit.id for hit in measure.call_args.args[2]] if measure.called else ids
    signals, *wordiness = rank.call_args.args[:2]
    matches = [name for name in signals if name.startswith(_MATCHES) and name not in FIXED]
    wordy = {name + ranker.WORDY: signals[name] * each for name in matches for each in wordiness}
    return signals | wordy, looked


def quotations(messages: list[dict]) -> Iterator[dict]:
    chance = random.Random(0)
    for message in chance.sample([m for m in messages if len(m["content"]) > 80], _QUOTES):
        words, size = message["content"].split(), chance.randint(6, 10)
        start = chance.randint(0, max(0, len(words) - size))
        quoted = words[start : start + size]
        holding = [each["id"] for each in messages if set(quoted) <= set(each["content"].split())]
        yield {"question": " ".join(quoted) + "?", "evidence": holding, "set": "quoted"}


def collect(data: Path, embedder: Remembering, options: dict) -> Iterator[Example]:
    for name in datasets.SETS:
        for n, chat in enumerate(datasets.load(data, name)):
            with Memory.open("memory://", embedder=embedder) as memory:
                given = {
                    m.id: m.external_id for m in memory.conversation("c").extend(chat.messages)
                }
                for each in [*chat.questions, *quotations(chat.messages)]:
                    signals, ids = candidates(memory, each["question"], **options)
                    evidence = set(each["evidence"])
                    credit = np.array([given[id] in evidence for id in ids]) / len(evidence)
                    yield Example(each.get("set", name), n % _FOLDS, signals, credit)


def matrix(example: Example, names: list[str]) -> np.ndarray:
    absent = np.zeros(len(example.credit))
    return np.array([example.signals.get(name, absent) for name in names], np.float32).T


def fit(examples: list[Example], names: list[str]) -> np.ndarray:
    """Minimise the softmax loss of each question's evidence among its candidates, by Newton."""
    examples = [each for each in examples if each.credit.any()]
    sizes = [len(each.credit) for each in examples]
    starts, owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(sizes)), sizes)
    x = np.concatenate([matrix(each, names) for each in examples])
    y = np.concatenate([each.credit * SAY[each.set] for each in examples]).astype(np.float32)
    shrinkage = 8 if "first" in names else 30  # The second look has fewer weights.
    mass, ridge = np.add.reduceat(y, starts), shrinkage * x.var(axis=0) + 0.3
    weights = np.zeros(len(names), np.float32)
    for pace in (0.2, 0.3, 0.5, 0.8, 1, 1, 1):  # Full steps overshoot at first.
        totals = x @ weights
        chances = np.exp(totals - np.maximum.reduceat(totals, starts)[owner])
        chances /= np.add.reduceat(chances, starts)[owner]
        means = np.add.reduceat(x * chances[:, None], starts)
        slope = mass @ means - y @ x + ridge * weights
        curve = (x.T * (chances * mass[owner])) @ x - (means.T * mass) @ means + np.diag(ridge)
        weights -= pace * np.linalg.solve(curve, slope)
    return weights


def held_out(examples: list[Example], names: list[str]) -> dict[str, float]:
    """Return the recall of each conversation under weights that were fitted on the others."""
    found: dict[str, list[float]] = {}
    for fold in range(_FOLDS):
        weights = fit([each for each in examples if each.fold != fold], names)
        for each in (each for each in examples if each.fold == fold):
            order = np.argsort(-(matrix(each, names) @ weights), kind="stable")
            for k in (1,) if each.set == "quoted" else (5, 10):
                found.setdefault(f"{each.set}@{k}", []).append(each.credit[order[:k]].sum())
    return {name: round(float(np.mean(shares)), 3) for name, shares in sorted(found.items())}


def scaled(examples: list[Example], names: list[str], weights: np.ndarray) -> dict[str, float]:
    """Bring the weights to the scale that scores are read from."""
    if "first" in names:  # A second look corrects the first, which is on that scale already.
        unit, fixed = weights[names.index("first")], {}
    else:
        bests = [(matrix(each, names) @ weights).max() for each in examples if each.credit.any()]
        unit, fixed = np.median(bests) / _USUAL_BEST, {"graph": 0.05} | FIXED
    return fixed | {n: round(float(w / unit), 3) for n, w in zip(names, weights, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rankers", nargs="+", choices=OPTIONS, default=list(OPTIONS))
    parser.add_argument("--write", action="store_true", help=f"replace {WEIGHTS.name}")
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--vectors", type=Path, help="an .npz file that keeps embeddings")
    options = parser.parse_args()
    embedder, saved = Remembering(options.vectors), json.loads(WEIGHTS.read_bytes())
    for name in options.rankers:
        examples = list(collect(options.data, embedder, OPTIONS[name]))
        embedder.save()
        names = sorted({signal for each in examples for signal in each.signals} - set(FIXED))
        print(name, "held out:", held_out(examples, names), flush=True)
        saved[name] = scaled(examples, names, fit(examples, names))
        if options.write:
            WEIGHTS.write_text(json.dumps(saved, indent=2) + "\n")
            ranker._fitted.cache_clear()
            ranker._weights.cache_clear()


if __name__ == "__main__":
    main()
