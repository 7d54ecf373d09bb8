"""A second look at the best hits, token by token (late interaction).

One vector for a whole passage blurs its details. Here each token of the question looks for the
token that is most like it in each passage, so that "sports" finds "kickboxing".
"""

import re
from collections.abc import Sequence
from typing import Protocol, cast

import attrs
import numpy as np

from lossless_memory.errors import ModelError
from lossless_memory.recall.index import segment_format
from lossless_memory.recall.index.arrays import Floats
from lossless_memory.recall.ranking import ranker
from lossless_memory.recall.ranking.features import Signals
from lossless_memory.recall.results import Hit

DEEP = "deep"
CANDIDATES = 32

_SHARPNESS = 8.0
_ALIKE = 0.5  # Tokens that are nearer than this are mostly the same word.
_FAMILIES = ("fts", "vector", "context", "speaker")


class TokenEmbedder(Protocol):
    def embed_tokens(self, texts: Sequence[str]) -> Sequence[Floats]:
        """Return each text's vectors before pooling, with its start and end marks."""


def rerank(embedder: object, query: str, hits: Sequence[Hit]) -> list[Hit]:
    """Return the hits with the first `CANDIDATES` in a better order."""
    if not hasattr(embedder, "embed_tokens"):
        raise ModelError("deep=True needs an ONNX embedder, such as the default one.")
    looked, rest = hits[:CANDIDATES], hits[CANDIDATES:]
    signals = measure(cast(TokenEmbedder, embedder), query, looked)
    wordiness = np.mean([hit.text != hit.record.text for hit in looked])
    first, second = signals["first"], ranker.rank(DEEP, signals, float(wordiness)).total
    # It was fitted on questions that have an answer, so among weak matches it has less say.
    second = first + (second - first) * min(max(first.max(), 0), 1) ** 2
    second += first.max() - second.max()  # Hits move past each other, and the best score stays.
    changes, scores = second - first, ranker.scores(second).tolist()
    changed = [
        attrs.evolve(hit, score=score, signals={**hit.signals, DEEP: change})
        for hit, score, change in zip(looked, scores, changes.round(3).tolist(), strict=True)
    ]
    ordered = [changed[n] for n in np.argsort(-second, kind="stable")]
    return ordered + [attrs.evolve(hit, score=min(hit.score, *scores)) for hit in rest]


def measure(embedder: TokenEmbedder, query: str, hits: Sequence[Hit]) -> Signals:
    texts = [segment_format.spoken(hit.record, hit.text) for hit in hits]
    asked, *passages = map(_inner, embedder.embed_tokens([_in_first_person(query, hits), *texts]))
    # How near each token of the question comes to any token of each passage.
    near = np.array([(_unit(asked) @ _unit(each).T).max(axis=1) for each in passages])
    places = {hit.id: n for n, hit in enumerate(hits)}
    parents = [places.get(getattr(hit.record, "parent", ""), n) for n, hit in enumerate(hits)]
    # A token that few passages come near says the most, as a rare word does.
    common = np.exp(_SHARPNESS * (near - near.max(axis=0))).mean(axis=0)
    weights = np.log(1.5 / (common + 0.05)) * np.linalg.norm(asked, axis=1)
    weights /= weights.sum()
    pooled = _unit(np.array([each.mean(axis=0) for each in passages]))
    return {
        "first": np.array([sum(hit.signals.values()) for hit in hits]),
        **{f"first.{name}": _column(hits, name) for name in _FAMILIES},
        "tokens": near @ weights,
        "tokens.relative": (near / np.maximum(near.max(axis=0), 0.1)).mean(axis=1),
        "tokens.exchange": np.maximum(near, near[parents]) @ weights,
        "tokens.alike": np.minimum(near, _ALIKE) @ weights,
        "whole": pooled @ _unit(asked.mean(axis=0)),
    }


def _in_first_person(query: str, hits: Sequence[Hit]) -> str:
    """Ask about "my dog" for "Ana's dog", since that is how Ana would put it."""
    names = {getattr(hit.record, "raw", {}).get("name") for hit in hits}
    for name in sorted(filter(None, names), key=str):
        pattern = rf"\b{re.escape(str(name))}\b(['’]s)?"
        query = re.sub(pattern, lambda found: "my" if found[1] else "I", query)
    return query


def _column(hits: Sequence[Hit], name: str) -> Floats:
    return np.array([hit.signals.get(name, 0.0) for hit in hits])


def _inner(tokens: Floats) -> Floats:
    return tokens[1:-1] if len(tokens) > 2 else tokens


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
