"""Which hits are likely enough to be a request's evidence to be worth their tokens."""

import math
from collections.abc import Callable, Sequence
from operator import mul

from lossless_memory.recall.results import Hit

LABEL_TOKENS = 15
"""What a hit costs beside its text: its speaker, and its share of a heading."""

# `python -m benchmarks.quality.worth` fits the weights, and shows what each least chance keeps.
_WEIGHTS = (-3.0, 11.5, -7.5, -0.45)
_LEAST_CHANCE_PER_TOKEN = 5e-5


def likely(hits: Sequence[Hit], tokens: Callable[[Hit], int]) -> list[Hit]:
    """Return those of a search's hits, best first, whose chance pays for their length."""
    kept = []
    for rank, hit in enumerate(hits, 1):
        odds = math.exp(sum(map(mul, _WEIGHTS, features(hit.score, hits[0].score, rank))))
        if odds / (1 + odds) >= _LEAST_CHANCE_PER_TOKEN * (tokens(hit) + LABEL_TOKENS):
            kept.append(hit)
    return kept


def features(score: float, best: float, rank: int) -> tuple[float, ...]:
    """Return what a hit's chance rests on. One that is far behind the best is seldom evidence."""
    return 1.0, score, best, math.log(rank)
