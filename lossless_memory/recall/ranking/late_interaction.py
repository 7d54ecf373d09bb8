"""The default second pass: late interaction, which compares texts token by token.

One vector for a whole passage blurs its details. Here each token of the question looks for the
token that is most like it in each passage, so that "sports" finds "kickboxing".
"""

import re
from collections.abc import Sequence
from functools import partial

import numkong
import numpy as np

from lossless_memory.errors import ModelError
from lossless_memory.protocols import Embedder, TokenEmbedder
from lossless_memory.recall.index import deadline, vector_texts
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
        hits = hits[:CANDIDATES]
        first = first.take(np.arange(len(hits)))
        signals: Signals = {"first": first.total}
        signals |= {f"first.{family}": first.family(family) for family in _FAMILIES}
        try:
            signals |= deadline.call(partial(token_signals, self._embedder, query, hits))
        except deadline.Overdue:
            raise ModelError("The embedder's embed_tokens did not answer in recall.wait.") from None
        second = ranker.rank(signals, self.name).total
        # The weights were fitted on questions that have an answer, so weak matches move less.
        second = first.total + (second - first.total) * first.total.max().clip(0, 1) ** 2
        second = order.lifted(second, first.rules)
        return np.asarray(second + (first.total.max() - second.max()))  # The best score stays.


def token_signals(embedder: TokenEmbedder, query: str, hits: Sequence[Hit]) -> Signals:
    texts = [vector_texts.with_name(hit.record, hit.text) for hit in hits]
    embedded = embedder.embed_tokens([_in_first_person(query, hits), *texts])
    asked, *passages = map(_without_marks, embedded)
    # How near each token of the question comes to any token of each passage.
    near = np.array([_cosines(asked, passage).max(axis=1) for passage in passages])
    positions = {hit.id: n for n, hit in enumerate(hits)}
    parents = [positions.get(getattr(hit.record, "parent", ""), n) for n, hit in enumerate(hits)]
    # A token that few passages come near says the most, as a rare word does.
    common = np.exp(_SHARPNESS * (near - near.max(axis=0))).mean(axis=0)
    weights = np.log(1.5 / (common + 0.05)) * np.linalg.norm(asked, axis=1)
    weights /= weights.sum()
    pooled = np.array([passage.mean(axis=0) for passage in passages])
    return {
        "tokens.spread": np.vecdot((near - near.mean(axis=0)) / (near.std(axis=0) + 0.05), weights),
        "tokens.exchange": np.vecdot(np.maximum(near, near[parents]), weights),
        "tokens.alike": np.vecdot(np.minimum(near, _ALIKE), weights),
        "whole": _cosines(asked.mean(axis=0)[None], pooled)[0],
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


def _cosines(left: Floats, right: Floats) -> Floats:
    """Compare each row with each. Unlike numpy's product, this wakes no BLAS threads."""
    left, right = np.ascontiguousarray(left, np.float32), np.ascontiguousarray(right, np.float32)
    distances = numkong.cdist(left, right, metric="angular", out_dtype="float64")
    return np.asarray(1 - np.asarray(distances))
