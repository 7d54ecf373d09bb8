"""Which hits are likely enough to be a request's evidence to be worth their tokens."""

import math
from collections.abc import Callable, Sequence
from operator import mul

from lossless_memory.recall.results import Hit

LABEL_TOKENS = 15
"""What a hit costs beside its text: its speaker, and its share of a heading."""

# `python -m benchmarks.quality.worth` fits the weights, and shows what each least chance keeps.
_WEIGHTS = (-1.73, 9.78, -6.88, -0.46)
_LEAST_CHANCE_PER_TOKEN = 1e-5
_LEAST_WHEN_SPARING = 7e-5


def likely(hits: Sequence[Hit], tokens: Callable[[Hit], int], *, sparing: bool) -> list[Hit]:
    """Return those of a search's hits, best first, whose chance pays for their length.

    Be `sparing` where a profile or earlier blocks hold much of the evidence already.
    """
    least = _LEAST_WHEN_SPARING if sparing else _LEAST_CHANCE_PER_TOKEN
    kept = []
    for rank, hit in enumerate(hits, 1):
        odds = math.exp(sum(map(mul, _WEIGHTS, features(hit.score, hits[0].score, rank))))
        if odds / (1 + odds) >= least * (tokens(hit) + LABEL_TOKENS):
            kept.append(hit)
    return kept


def features(score: float, best: float, rank: int) -> tuple[float, ...]:
    """Return what a hit's chance rests on. One that is far behind the best is seldom evidence."""
    return 1.0, score, best, math.log(rank)
