"""The default second pass: late interaction, which compares texts token by token.

One vector for a whole passage blurs its details. Here each token of the question looks for the
token that is most like it in each passage, so that "sports" finds "kickboxing".
"""

import re
from collections.abc import Sequence

import numpy as np

from lossless_memory.errors import ModelError
from lossless_memory.protocols import Embedder, TokenEmbedder
from lossless_memory.recall.index import segment_format
from lossless_memory.recall.index.arrays import Floats
from lossless_memory.recall.ranking import order, ranker
from lossless_memory.recall.ranking.features import Signals
from lossless_memory.recall.ranking.reranking import CANDIDATES
from lossless_memory.recall.results import Hit

_SHARPNESS = 8.0
_ALIKE = 0.5  # Tokens that are nearer than this are mostly the same word.
_FAMILIES = ("fts", "vector", "context", "speaker", "date", "answer")


class LateInteraction:
    name = "deep"

    def __init__(self, embedder: Embedder | None) -> None:
        self._embedder = embedder if isinstance(embedder, TokenEmbedder) else None

    def rescore(self, query: str, hits: Sequence[Hit], first: ranker.Ranking) -> Floats:
        if self._embedder is None:
            raise ModelError("deep=True needs a reranker, or an ONNX embedder such as the default.")
        hits, first = hits[:CANDIDATES], first.take(np.arange(min(len(hits), CANDIDATES)))
        signals = {"first": first.total, **{f"first.{f}": first.family(f) for f in _FAMILIES}}
        signals |= token_signals(self._embedder, query, hits)
        second = ranker.rank(signals, self.name).total
        # The weights were fitted on questions that have an answer, so weak matches move less.
        second = first.total + (second - first.total) * first.total.max().clip(0, 1) ** 2
        second = order.lifted(second, first.rules)
        return np.asarray(second + (first.total.max() - second.max()))  # The best score stays.


def token_signals(embedder: TokenEmbedder, query: str, hits: Sequence[Hit]) -> Signals:
    texts = [segment_format.embedded_text(hit.record, hit.text) for hit in hits]
    asked, *passages = map(
        _without_marks, embedder.embed_tokens([_in_first_person(query, hits), *texts])
    )
    # How near each token of the question comes to any token of each passage.
    near = np.array([(_unit(asked) @ _unit(each).T).max(axis=1) for each in passages])
    positions = {hit.id: n for n, hit in enumerate(hits)}
    parents = [positions.get(getattr(hit.record, "parent", ""), n) for n, hit in enumerate(hits)]
    # A token that few passages come near says the most, as a rare word does.
    common = np.exp(_SHARPNESS * (near - near.max(axis=0))).mean(axis=0)
    weights = np.log(1.5 / (common + 0.05)) * np.linalg.norm(asked, axis=1)
    weights /= weights.sum()
    pooled = _unit(np.array([each.mean(axis=0) for each in passages]))
    return {
        "tokens": near @ weights,
        "tokens.relative": (near / np.maximum(near.max(axis=0), 0.1)).mean(axis=1),
        "tokens.spread": ((near - near.mean(axis=0)) / (near.std(axis=0) + 0.05)) @ weights,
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


def _without_marks(tokens: Floats) -> Floats:
    return tokens[1:-1] if len(tokens) > 2 else tokens


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
