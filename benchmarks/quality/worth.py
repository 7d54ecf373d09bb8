"""Fit the chance that a hit is evidence, for `context/evidence/worth.py`.

    python -m benchmarks.quality.worth [--cache FOLDER]

It fits on LongMemEval and Memora. For each least chance per token, it then shows the evidence that
every set keeps, and the tokens that this takes. The set "unanswered" puts LongMemEval's questions
to a haystack that lacks their answer. Fitting on it too would starve terse requests.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.quality import datasets
from benchmarks.quality.embedders import Remembering
from lossless_memory import Memory
from lossless_memory.context.evidence import worth
from lossless_memory.messages.tokens.estimate import estimate_tokens

UNANSWERED = "unanswered"
FITTED, JUDGED = ("longmemeval", "memora"), ("locomo", "prefeval", UNANSWERED)
LEAST_CHANCES = (1e-5, 2e-5, 5e-5, 1e-4, 2e-4)
HITS = 64


def measured(options: argparse.Namespace, name: str) -> np.ndarray:
    """Return a row for each hit: its features, its tokens, and its share of the set's evidence."""
    source = "longmemeval" if name == UNANSWERED else name
    haystacks = datasets.load(options.data, source)
    embedder, rows, asked = Remembering.of_set(options.cache, source), [], 0
    for n, labelled in enumerate(haystacks):
        questions = haystacks[n - 1].questions if name == UNANSWERED else labelled.questions
        with Memory.open("memory://", embedder=embedder) as memory:
            memory.conversation("chat").extend(labelled.messages)
            memory.embed_pending()
            for question in questions:
                evidence = set() if name == UNANSWERED else set(question["evidence"])
                hits = memory.recall(question["question"], k=HITS, as_of=question.get("asked_at"))
                for rank, hit in enumerate(hits, 1):
                    share = 1 / len(evidence) if hit.record.external_id in evidence else 0
                    features = worth.features(hit.score, hits[0].score, rank)
                    rows.append([*features, estimate_tokens(hit.text), share, 1])
            asked += len(questions)
    table = np.array(rows)
    table[:, -2:] /= asked
    return table


def fit(table: np.ndarray) -> np.ndarray:
    """Logistic regression, by Newton's method."""
    features, truth = table[:, :-3], table[:, -2] > 0
    weights = np.zeros(features.shape[1])
    for _ in range(25):
        chances = 1 / (1 + np.exp(-features @ weights))
        curvature = features.T * (chances * (1 - chances)) @ features
        weights += np.linalg.solve(curvature, features.T @ (truth - chances))
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--cache", type=Path)
    options = parser.parse_args()
    tables = {name: measured(options, name) for name in (*FITTED, *JUDGED)}
    weights = fit(np.concatenate([tables[name] for name in FITTED]))
    print("weights:", weights.round(2).tolist())
    for least in (0, *LEAST_CHANCES):
        cells = []
        for name, table in tables.items():
            tokens, share, per_question = table[:, -3:].T
            chances = 1 / (1 + np.exp(-table[:, :-3] @ weights))
            kept = chances >= least * (tokens + worth.LABEL_TOKENS)
            cells.append(
                f"{name} {share[kept].sum():.3f} in {(tokens * per_question)[kept].sum():5.0f}"
            )
        print(f"{least:7.1e}", *cells, sep="   ")


if __name__ == "__main__":
    main()
