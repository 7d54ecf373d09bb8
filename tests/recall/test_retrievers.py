"""Choosing retrievers, and bringing one's own."""

from types import SimpleNamespace

import pytest

from lossless_memory import Memory
from tests.recall.helpers import Hashing, say, texts


def retriever(name, retrieve):
    return SimpleNamespace(name=name, retrieve=retrieve)


def test_a_failing_retriever_leaves_the_others_to_answer():
    failing = [retriever("down", lambda _: 1 / 0), retriever("odd", lambda _: [("x", None)])]
    with Memory.open("memory://", embedder=None, retrievers=["fts", "graph", *failing]) as memory:
        say(memory, "the ferry")
        found = memory.recall("ferry")
    assert texts(found) == ["the ferry"]
    assert found.attempted == {"fts": "ok", "graph": "empty", "down": "error", "odd": "error"}
    assert "ZeroDivisionError" in found.errors["down"]


@pytest.mark.parametrize("name", ["mine", "my.index", "phrase", "fts", "vector"])
def test_a_retriever_of_ones_own_is_ranked_and_filtered(name):
    ids = []
    mine = retriever(name, lambda _: zip([*ids, "unknown"], (0.2, 0.9, 1, 1), strict=True))
    with Memory.open("memory://", embedder=None, retrievers=[mine]) as memory:
        ids += [memory.remember(text).id for text in ("weak", "strong", "retired")]
        memory.supersede(ids[2])
        found = memory.recall("anything")
    assert texts(found) == ["strong", "weak"]
    assert found.attempted == {name: "ok"}
    assert found[0].signals[name] > found[1].signals[name]


def test_a_mode_uses_one_kind_of_retriever():
    with Memory.open("memory://", embedder=Hashing()) as memory:
        say(memory, "the ferry")
        assert memory.recall("ferry", mode="full_text").attempted == {"fts": "ok"}
        assert memory.recall("ferry", mode="semantic").attempted == {"vector": "ok"}


@pytest.mark.parametrize("deep", [False, True])
def test_a_retrievers_name_does_not_change_its_weight(minilm, deep):
    def scores(name):
        ids = []
        mine = retriever(name, lambda _: zip(ids, (0.9, 0.4), strict=True))
        with Memory.open("memory://", embedder=minilm, retrievers=["vector", mine]) as memory:
            ids += [memory.remember(text).id for text in ("keeps bees", "takes the ferry")]
            return [(hit.text, hit.score) for hit in memory.recall("boats", deep=deep)]

    assert scores("mine") == scores("graph") == scores("fts") == scores("context")
