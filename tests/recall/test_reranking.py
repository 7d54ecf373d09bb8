"""A reranker of one's own."""

from types import SimpleNamespace

import pytest

from lossless_memory import InvalidInput, Memory
from tests.recall.helpers import texts

NOTES = ["ferry", "the ferry at nine", "a ferry that leaves from the old harbour"]


def memory_with(rerank, name="mine"):
    reranker = SimpleNamespace(name=name, rerank=rerank)
    memory = Memory.open("memory://", embedder=None, reranker=reranker)
    for text in NOTES:
        memory.remember(text)
    return memory


def test_it_orders_the_hits_of_a_deep_recall_alone():
    with memory_with(lambda _, texts: [len(text) - 100 for text in texts]) as memory:
        plain, deep = memory.recall("ferry"), memory.recall("ferry", deep=True)
        assert texts(memory.recall("ferry", deep=True, k=1)) == NOTES[-1:]
    assert (texts(plain), texts(deep)) == (NOTES, NOTES[::-1])
    assert [hit.score for hit in deep] == pytest.approx([hit.score for hit in plain])
    assert deep.attempted["mine"] == "ok"
    assert "mine" not in plain.attempted


@pytest.mark.parametrize(
    "rerank", [lambda *_: 1 / 0, lambda *_: [1], lambda *_: [float("nan")] * 3, lambda *_: None]
)
def test_one_that_fails_leaves_the_first_ranking(rerank):
    with memory_with(rerank) as memory:
        found = memory.recall("ferry", deep=True)
        assert found[:] == memory.recall("ferry")[:]
    assert (found.attempted["mine"], list(found.errors)) == ("error", ["mine"])


def test_one_that_cannot_work_is_refused_at_once():
    with pytest.raises(InvalidInput, match="needs a `name`"):
        Memory.open("memory://", embedder=None, reranker=len)
    with pytest.raises(InvalidInput, match="both named 'fts'"):
        memory_with(len, name="fts")
