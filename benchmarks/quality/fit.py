"""Fit the ranker's weights, and judge them on whole data sets that are left out of the fit.

    python -m benchmarks.quality.fit [--write] [--ablate] [--rankers NAME ...]

Each set is scored under weights that were fitted on the other sets. `--ablate` shows what that
score loses without each signal: one that loses nothing should go.

Besides the labelled questions, it makes up some that quote a few words of a message. Without them
the ranker would learn to prefer a likely neighbour to the very words that were asked for. Others
name the day of their evidence, which few labelled questions do.
"""

import argparse
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.quality import datasets
from benchmarks.quality.embedders import Remembering
from lossless_memory import Memory
from lossless_memory.recall import engine
from lossless_memory.recall.ranking import late_interaction, ranker

WEIGHTS = Path(ranker.__file__).with_name("weights.json")
OPTIONS = {"hybrid": {}, "full_text": {}, "semantic": {"mode": "semantic"}, "deep": {"deep": True}}
# How much a question of each set counts in the fit. The other sets only judge.
FITTED_ON = {"longmemeval": 1.0, "memora": 1.3, "madial": 0.7, "locomo": 1.5}
# The labelled haystacks are long, with no notes, summaries or tools, so these are set by judgement.
FIXED = {"phrase": 1.6, "summary": -0.6, "replaced": -0.15, "graph": 0.05}
FIXED |= {"fts.small_scope": 1.4, "vector.small_scope": 1.7, "date.small_scope": 1.0}
FIXED |= {"form.tool": -0.5, "form.thinking": -0.6, "answer.error": 0.55, "answer.command": 0.55}
FIXED |= {"date.of_talk": 0.35}  # Chosen on the questions about time.
_USUAL_BEST = 2.0
_LEAST_FOR_ALL_WORDS = 0.4  # With less, a likely neighbour passes the very words asked for.
_MADE_UP, _MADE_UP_WEIGHT = 8, 0.7
_SHRINKAGE, _SECOND_PASS_SHRINKAGE = 30, 8
# The best few wrong hits are often right but not labelled, so the second round leaves them out.
_DOUBTFUL, _RIVALS = 3, 50
# The second pass embeds long passages slowly, so it takes every nth question of a set.
_SECOND_PASS_STEP = {"locomo": 1, "longmemeval": 4, "memora": 2, "prefeval": 4, "stories": 1}


class Example(NamedTuple):
    """One question's candidates. `credit` is each one's share of the evidence."""

    set: str
    made_up: bool
    signals: dict[str, np.ndarray]
    credit: np.ndarray


def candidates(memory: Memory, query: str, **options: object) -> tuple[dict, list[str]]:
    """Return the signals that a recall last ranked by, and the ids of the records they describe."""
    compare = late_interaction.token_signals
    with (
        patch.object(ranker, "rank", side_effect=ranker.rank) as rank,
        patch.object(engine, "best_hits", side_effect=engine.best_hits) as first,
        patch.object(late_interaction, "token_signals", side_effect=compare) as second,
    ):
        memory.recall(query, **options)
    if not first.called:
        return {}, []
    if second.called:
        return rank.call_args.args[0], [hit.id for hit in second.call_args.args[2]]
    search, found = first.call_args.args[:2]
    return found.signals, [search.view.ids[seq] for seq in search.index.table.seq[found.first_rows]]


def quotations(messages: list[dict]) -> Iterator[dict]:
    chance = random.Random(0)
    for message in chance.sample([m for m in messages if len(m["content"]) > 80], _MADE_UP):
        words, size = message["content"].split(), chance.randint(6, 10)
        start = chance.randint(0, max(0, len(words) - size))
        quoted = words[start : start + size]
        holding = [each["id"] for each in messages if set(quoted) <= set(each["content"].split())]
        yield {"question": " ".join(quoted) + "?", "evidence": holding, "made_up": True}


def dated(chat: datasets.Labelled) -> Iterator[dict]:
    """Yield some questions again with the day on which their one piece of evidence was said."""
    said_at = {each["id"]: datetime.fromisoformat(each["at"]) for each in chat.messages}
    single = [each for each in chat.questions if len(each["evidence"]) == 1]
    for each in random.Random(0).sample(single, min(len(single), _MADE_UP)):
        day = said_at[each["evidence"][0]]
        yield each | {
            "question": f"{each['question']} It came up on {day:%d %B %Y}.",
            "made_up": True,
        }


def collect(name: str, model: str, data: Path, vectors: Path | None) -> Iterator[Example]:
    """Yield an example for each question of a set that the ranker `model` is asked about."""
    step = _SECOND_PASS_STEP.get(name, 0) if model == "deep" else 1
    if not step:
        return
    embedder = None if model == "full_text" else Remembering.of_set(vectors, name)
    for chat in datasets.load(data, name):
        if chat.name == "madial/zh":  # The default embedder knows no Chinese.
            continue
        made_up = [*quotations(chat.messages), *dated(chat)] if name in FITTED_ON else ()
        with Memory.open("memory://", embedder=embedder, config=chat.config) as memory:
            labels = chat.store(memory)
            for each in [*chat.questions, *made_up][::step]:
                options = OPTIONS[model] | {"as_of": each.get("asked_at")}
                signals, ids = candidates(memory, each["question"], **options)
                evidence = set(each["evidence"])
                found = np.array([labels[id] in evidence for id in ids])
                credit = found / datasets.needed(name, len(evidence), 10)
                if ids:
                    yield Example(name, "made_up" in each, signals, credit)
    if embedder:
        embedder.save()


def matrix(example: Example, names: list[str]) -> np.ndarray:
    absent = np.zeros(len(example.credit))
    return np.array([example.signals.get(name, absent) for name in names], np.float32).T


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


def fit(examples: list[Example], names: list[str]) -> dict[str, float]:
    """Return weights fitted on those examples that may be, on the scale of the scores."""
    examples = [each for each in examples if each.set in FITTED_ON and each.credit.any()]
    xs = [matrix(each, names) for each in examples]
    importance = [_MADE_UP_WEIGHT if each.made_up else FITTED_ON[each.set] for each in examples]
    ys = [e.credit / max(e.credit.sum(), 1) * w for e, w in zip(examples, importance, strict=True)]
    if "first" in names:  # A second pass corrects the first, which is on that scale already.
        weights = newton(xs, ys, _SECOND_PASS_SHRINKAGE)
        return dict(zip(names, (weights / weights[names.index("first")]).tolist(), strict=True))
    weights = newton(xs, ys, _SHRINKAGE)
    kept = [_rivals(each, x @ weights) for each, x in zip(examples, xs, strict=True)]
    weights = newton(
        [x[some] for x, some in zip(xs, kept, strict=True)],
        [y[some] for y, some in zip(ys, kept, strict=True)],
        _SHRINKAGE,
    )
    unit = np.median([(x @ weights).max() for x in xs]) / _USUAL_BEST
    fitted = dict(zip(names, (weights / unit).tolist(), strict=True))
    if "fts.complete" in fitted:
        fitted["fts.complete"] = max(fitted["fts.complete"], _LEAST_FOR_ALL_WORDS)
    return FIXED | fitted


def _rivals(example: Example, totals: np.ndarray) -> np.ndarray:
    """Return the positions of the evidence, and of the wrong candidates that come near it."""
    order = np.argsort(-totals, kind="stable")
    wrong = order[example.credit[order] == 0]
    doubtful = 0 if example.made_up else _DOUBTFUL
    return np.concatenate([np.flatnonzero(example.credit), wrong[doubtful:_RIVALS]])


def left_out(examples: list[Example], names: list[str]) -> dict[str, np.ndarray]:
    """Return each set's recall at 5 and at 10, under weights that were fitted without it."""
    on_all = fit(examples, names)
    without = {name: fit([e for e in examples if e.set != name], names) for name in FITTED_ON}
    found = defaultdict(list)
    for each in examples:
        weights = without.get(each.set, on_all)
        totals = matrix(each, list(weights)) @ np.array(list(weights.values()))
        credit = each.credit[np.argsort(-totals, kind="stable")]
        if not each.made_up:
            found[each.set].append([credit[:5].sum(), credit[:10].sum()])
    return {name: np.mean(shares, axis=0) for name, shares in found.items()}


def ablate(examples: list[Example], names: list[str]) -> Iterator[tuple[str, float]]:
    """Yield each signal with what the mean figure of the left-out sets loses without it."""
    whole = np.mean(list(left_out(examples, names).values()))
    for name in names:
        others = [other for other in names if other != name]
        yield name, whole - np.mean(list(left_out(examples, others).values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rankers", nargs="+", choices=OPTIONS, default=list(OPTIONS))
    parser.add_argument("--write", action="store_true", help=f"replace {WEIGHTS.name}")
    parser.add_argument("--ablate", action="store_true", help="leave out each signal in turn")
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--vectors", type=Path, help="a folder that keeps embeddings")
    options = parser.parse_args()
    saved = json.loads(WEIGHTS.read_bytes())
    # The second pass comes last, so that it is measured on the first's new weights.
    for model in (name for name in OPTIONS if name in options.rankers):
        sets = (collect(name, model, options.data, options.vectors) for name in datasets.SETS)
        examples = [example for each in sets for example in each]
        names = sorted({signal for each in examples for signal in each.signals} - set(FIXED))
        for name, (at_5, at_10) in left_out(examples, names).items():
            print(f"{model} on {name}, left out: {at_5:.3f} at 5, {at_10:.3f} at 10", flush=True)
        if options.ablate:
            for name, loss in ablate(examples, names):
                print(f"{model} without {name} loses {loss:.4f}", flush=True)
        saved[model] = {name: round(weight, 3) for name, weight in fit(examples, names).items()}
        if options.write:
            WEIGHTS.write_text(json.dumps(saved, indent=2, sort_keys=True) + "\n")
            ranker._fitted.cache_clear()
            ranker._weights.cache_clear()


if __name__ == "__main__":
    main()
