"""Fit the weights that pair a statement with its change, and print them with their figures.

    python -m training.changes [--report tuning|test]

Each pair of `text/changes.txt` is set among other statements, of which it changes none.
"""

import argparse
import random

import numpy as np
from scipy.optimize import minimize

from lossless_memory.facts.statements import changes
from lossless_memory.facts.statements.reading import read_texts
from lossless_memory.facts.statements.sketch import sketch
from training import labelled

OTHERS = 100
ADJACENT = 0.2  # The share of changes that come in the very next turn.


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", choices=["tuning", "test"], default="tuning")
    report = parser.parse_args().report
    random.seed(0)
    pairs = list(labelled.read("changes"))
    files = ("everyday", "work", "tastes", "contrasts")
    others = sketches(line[0] for name in files for line in labelled.read(name))
    fitted = [pair for pair in pairs if pair[0].part not in ("test", report)]
    weights = fit([trial for _ in range(5) for trial in trials(fitted, others)])
    print("WEIGHTS =", weights.round(2).tolist())
    aside = [pair for pair in pairs if pair[0].part == report]
    scores = np.array([weights @ rows for rows, real in trials(aside, others, 0) if real])
    ranks = (scores > scores[:, :1]).sum(axis=1)
    print(f"Of {len(ranks)} changes, {(ranks == 0).sum()} have their statement first of {OTHERS}")
    print(f"others, and {(ranks < 3).sum()} in the first three.")


def sketches(examples):
    readings = read_texts(each.text for each in examples)
    return np.concatenate([sketch(0, each) for each in readings if each.sentences])


def trials(pairs, others, adjacent_share=ADJACENT):
    """Yield a message's features against earlier ones, and whether it changes the first."""
    for earlier, later in map(sketches, pairs):
        for message, real in ((later, True), (random.choice(others), False)):
            before = others[random.sample(range(len(others)), OTHERS)]
            before = before[(before["vector"] != message["vector"]).any(axis=1)]
            before = np.resize(np.append(earlier, before), OTHERS + 1)
            adjacent = np.zeros(len(before), bool)
            adjacent[0 if real and random.random() < adjacent_share else 1] = True
            yield changes.features(before[None], np.array([[message]]), adjacent)[:, 0], real


def fit(trials):
    """Logistic regression over all the pairs."""
    rows = np.concatenate([rows.T for rows, _ in trials]).astype(float)
    truth = np.concatenate([np.arange(rows.shape[1]) < real for rows, real in trials])

    def loss(weights):
        scores = rows @ weights
        value = (np.logaddexp(0, scores) - truth * scores).sum() + 0.1 * weights @ weights
        return value, rows.T @ (1 / (1 + np.exp(-scores)) - truth) + 0.2 * weights

    return minimize(loss, np.zeros(rows.shape[1]), jac=True).x


if __name__ == "__main__":
    main()
