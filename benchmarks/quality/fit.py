"""Fit the ranker's weights, and validate them on haystacks that are left out of the fit.

    python -m benchmarks.quality.fit [--write] [--rankers NAME ...] [--without locomo]

Besides the labelled questions, it makes up some that quote a few words of a message. Without them
the ranker would learn to prefer a likely neighbour to the very words that were asked for.
"""

import argparse
import json
import pickle
import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.quality import datasets
from benchmarks.quality.embedders import Remembering
from lossless_memory import Memory
from lossless_memory.recall import engine
from lossless_memory.recall.ranking import late_interaction, ranker
from lossless_memory.recall.ranking.features import GATES

WEIGHTS = Path(ranker.__file__).with_name("weights.json")
OPTIONS = {
    "hybrid": {},
    "full_text": {"mode": "full_text"},
    "semantic": {"mode": "semantic"},
    "deep": {"deep": True},
}
# How much a question of each set counts in the fit. The other sets are only tested on.
FITTED_ON = {"longmemeval": 1.0, "memora": 1.3, "madial": 0.7, "locomo": 1.5, "quoted": 0.7}
# The labelled haystacks are long, with no notes, summaries or tools, so these are set by judgement.
FIXED = {"phrase": 1.6, "summary": -0.6, "replaced": -0.15, "graph": 0.05}
FIXED |= {"fts.few": 1.4, "vector.few": 1.7, "date.few": 1.0, "form.tool": -0.5}
FIXED |= {"form.thinking": -0.6, "answer.error": 0.55, "answer.command": 0.55}
# The signals whose weight each gate may change, by the start of their names.
GATED = {
    "short": ("fts", "vector", "context", "hop.alike", "hop.follows"),
    "several": ("hop", "answer.deed"),
    "advice": ("fts", "vector", "context.vector", "speaker.user"),
    "writing": ("hop.follows",),
    "long_query": ("fts", "vector", "context.window"),
}
_USUAL_BEST = 2.0
_FOLDS, _QUOTES = 4, 8
# The best few wrong hits are often right but not labelled, so the second round leaves them out.
_DOUBTFUL, _RIVALS = 3, 50
_SECOND_PASS_SHARE = {"locomo": 1, "longmemeval": 8, "memora": 3, "madial": 10**6}


class Example(NamedTuple):
    """One question's candidates. `credit` is each one's share of the evidence."""

    set: str
    fold: int
    signals: dict[str, np.ndarray]
    gates: np.ndarray
    credit: np.ndarray


def candidates(memory: Memory, query: str, **options: object) -> tuple[dict, np.ndarray, list[str]]:
    """Return the signals and gates that a recall last ranked by, and whose they are."""
    compare = late_interaction.token_signals
    with (
        patch.object(ranker, "rank", side_effect=ranker.rank) as rank,
        patch.object(engine, "best_hits", side_effect=engine.best_hits) as first,
        patch.object(late_interaction, "token_signals", side_effect=compare) as second,
    ):
        memory.recall(query, **options)
    if not first.called:
        return {}, np.ones((1, 0)), []
    search, found = first.call_args.args[:2]
    ids = [search.view.ids[seq] for seq in search.index.table.seq[found.first_rows]]
    signals, gates = rank.call_args.args[:2]
    return signals, gates, [hit.id for hit in second.call_args.args[2]] if second.called else ids


def quotations(messages: list[dict]) -> Iterator[dict]:
    chance = random.Random(0)
    for message in chance.sample([m for m in messages if len(m["content"]) > 80], _QUOTES):
        words, size = message["content"].split(), chance.randint(6, 10)
        start = chance.randint(0, max(0, len(words) - size))
        quoted = words[start : start + size]
        holding = [each["id"] for each in messages if set(quoted) <= set(each["content"].split())]
        yield {"question": " ".join(quoted) + "?", "evidence": holding, "set": "quoted"}


def collect(name: str, rankers: list[str], options: argparse.Namespace) -> dict[str, list[Example]]:
    """Return a set's examples for each ranker, in a form that `--features` can keep."""
    embedder, examples = Remembering.of_set(options.vectors, name), defaultdict(list)
    chats = [chat for chat in datasets.load(options.data, name) if chat.name != "madial/zh"]
    for n, chat in enumerate(chats):
        with Memory.open("memory://", embedder=embedder) as memory:
            given = {m.id: m.external_id for m in memory.conversation("c").extend(chat.messages)}
            memory.embed_pending()
            quoted = quotations(chat.messages) if name in FITTED_ON else ()
            questions = [*chat.questions, *quoted]
            for model in rankers if name in FITTED_ON else rankers[:1]:
                # The second pass embeds long passages slowly, so it takes every nth question.
                step = _SECOND_PASS_SHARE.get(name, 10**6) if model == "deep" else 1
                for each in questions[step - 1 :: step]:
                    asked = OPTIONS[model] | {"as_of": each.get("asked_at")}
                    signals, gates, ids = candidates(memory, each["question"], **asked)
                    evidence = set(each["evidence"])
                    credit = np.array([given[id] in evidence for id in ids])
                    credit = credit / datasets.needed(name, len(evidence), 10)
                    examples[model].append((each.get("set", name), n, signals, gates, credit))
    embedder.save()
    return examples


def weight_names(examples: list[Example]) -> list[str]:
    names = sorted({signal for each in examples for signal in each.signals} - set(FIXED))
    gated = (f"{name}*{gate}" for gate in GATES for name in names if name.startswith(GATED[gate]))
    return names if "first" in names else [*names, *gated]


def matrix(example: Example, names: list[str]) -> np.ndarray:
    columns = np.zeros((len(names), len(example.credit)), np.float32)
    for column, (signal, _, gate) in zip(columns, (n.partition("*") for n in names), strict=True):
        if signal in example.signals:
            column[:] = (
                example.signals[signal] * example.gates[GATES.index(gate) + 1 if gate else 0]
            )
    return columns.T


def newton(xs: list[np.ndarray], ys: list[np.ndarray], shrinkage: float) -> np.ndarray:
    """Minimise the softmax loss of each question's evidence among its candidates."""
    sizes = [len(y) for y in ys]
    starts, owner = np.cumsum([0, *sizes[:-1]]), np.repeat(np.arange(len(sizes)), sizes)
    x, y = np.concatenate(xs), np.concatenate(ys).astype(np.float32)
    mass, ridge = np.add.reduceat(y, starts), shrinkage * x.var(axis=0) + 0.3
    weights = np.zeros(x.shape[1], np.float32)
    for pace in (0.2, 0.3, 0.5, 0.8, 1, 1, 1):  # Full steps overshoot at first.
        totals = x @ weights
        chances = np.exp(totals - np.maximum.reduceat(totals, starts)[owner])
        chances /= np.add.reduceat(chances, starts)[owner]
        means = np.add.reduceat(x * chances[:, None], starts)
        slope = mass @ means - y @ x + ridge * weights
        curve = (x.T * (chances * mass[owner])) @ x - (means.T * mass) @ means + np.diag(ridge)
        weights -= pace * np.linalg.solve(curve, slope)
    return weights


def fit(pairs: list[tuple[Example, np.ndarray]], *, second_pass: bool) -> np.ndarray:
    pairs = [(each, x) for each, x in pairs if each.set in FITTED_ON and each.credit.any()]
    xs = [x for _, x in pairs]
    ys = [each.credit / max(each.credit.sum(), 1) * FITTED_ON[each.set] for each, _ in pairs]
    weights = newton(xs, ys, 8 if second_pass else 30)
    if second_pass:
        return weights
    for n, (each, x) in enumerate(pairs):
        order = np.argsort(-(x @ weights), kind="stable")
        doubtful = 0 if each.set == "quoted" else _DOUBTFUL
        kept = [*order[ys[n][order] > 0], *order[ys[n][order] == 0][doubtful:_RIVALS]]
        xs[n], ys[n] = x[kept], ys[n][kept]
    return newton(xs, ys, 30)


def held_out(pairs: list[tuple[Example, np.ndarray]], *, second_pass: bool) -> dict[str, float]:
    """Return the recall on each haystack under weights that were fitted on the others."""
    found = defaultdict(list)
    for fold in range(_FOLDS):
        weights = fit([p for p in pairs if p[0].fold % _FOLDS != fold], second_pass=second_pass)
        for each, x in (pair for pair in pairs if pair[0].fold % _FOLDS == fold):
            order = np.argsort(-(x @ weights), kind="stable")
            for k in {"quoted": (1,), "locomo": (5, 10)}.get(each.set, (10,)):
                found[f"{each.set}@{k}"].append(each.credit[order[:k]].sum())
    return {name: round(float(np.mean(shares)), 3) for name, shares in sorted(found.items())}


def scaled(pairs: list[tuple[Example, np.ndarray]], names: list[str]) -> dict[str, float]:
    """Fit on all the haystacks, and bring the weights to the scale that scores are read from."""
    weights = fit(pairs, second_pass="first" in names)
    if "first" in names:  # A second pass corrects the first, which is on that scale already.
        unit, fixed = weights[names.index("first")], {}
    else:
        bests = [(x @ weights).max() for e, x in pairs if e.set in FITTED_ON and e.credit.any()]
        unit, fixed = np.median(bests) / _USUAL_BEST, FIXED
    fitted = {name: round(float(w / unit), 3) for name, w in zip(names, weights, strict=True)}
    return fixed | {name: weight for name, weight in sorted(fitted.items()) if weight}


def examples_of(rankers: list[str], options: argparse.Namespace) -> dict[str, list[Example]]:
    examples = defaultdict(list)
    for name in options.sets:
        file = options.features and options.features / f"{name}-{'-'.join(rankers)}.pickle"
        if file and file.exists():
            collected = pickle.loads(file.read_bytes())
        else:
            collected = collect(name, rankers, options)
            if file:
                file.write_bytes(pickle.dumps(collected))
        for model, rows in collected.items():
            examples[model] += (Example(*row) for row in rows)
    return examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rankers", nargs="+", choices=OPTIONS, default=list(OPTIONS))
    parser.add_argument("--sets", nargs="+", default=datasets.SETS)
    parser.add_argument("--without", nargs="+", default=[], help="sets to test on, and not fit on")
    parser.add_argument("--write", action="store_true", help=f"replace {WEIGHTS.name}")
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--vectors", type=Path, help="a folder that keeps embeddings")
    parser.add_argument("--features", type=Path, help="a folder that keeps the measured signals")
    options = parser.parse_args()
    for name in options.without:
        del FITTED_ON[name]
    saved = json.loads(WEIGHTS.read_bytes())
    # The second pass is measured on the first's new weights.
    first = [name for name in options.rankers if name != "deep"]
    for rankers in filter(None, [first, ["deep"] if "deep" in options.rankers else []]):
        for model, examples in examples_of(rankers, options).items():
            names = weight_names(examples)
            pairs = [(each, matrix(each, names)) for each in examples]
            print(model, "held out:", held_out(pairs, second_pass=model == "deep"), flush=True)
            saved[model] = scaled(pairs, names)
            if options.write:
                WEIGHTS.write_text(json.dumps(saved, indent=2) + "\n")
                ranker._fitted.cache_clear()
                ranker._weights.cache_clear()


if __name__ == "__main__":
    main()
