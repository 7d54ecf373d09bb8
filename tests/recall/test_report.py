"""Filters and cuts, and what a recall says about them."""

import inspect
import pickle

import pytest

from lossless_memory import InvalidInput, Memory
from lossless_memory.recall.request import OPTIONS, read_request
from tests.recall.helpers import say, texts
from tests.support import assistant


@pytest.fixture
def crowded(either):
    """Many strong matches, and one weak match for each filter to find behind them."""
    say(either, *(f"ferry ferry {n}" for n in range(120)), at="2024-06-01")
    weak = "a ferry, among a good many other things: "
    say(either, weak + "conversation", conversation="other", at="2024-06-01")
    say(either, weak + "since", at="2024-07-01")
    say(either, weak + "until", at="2024-05-01")
    either.conversation("chat").append(assistant(weak + "role", at="2024-06-01"))
    either.remember(weak + "kinds", kind="goal", at="2024-06-01")
    either.remember(weak + "tags", at="2024-06-01")
    either.remember(weak + "tags", tags="travel")
    return either


def test_filters_apply_before_the_cut(crowded):
    filters = {"conversation": "other", "since": "2024-07-01", "until": "2024-06-01"}
    for name, value in (filters | {"role": "assistant", "kinds": "goal", "tags": "travel"}).items():
        found = crowded.recall("ferry", k=3, **{name: value})
        assert [text.rpartition(" ")[2] for text in texts(found)] == [name]
        assert list(found.filters) == [name]


def test_a_conversation_includes_the_one_that_it_continues(memory):
    say(memory, "the first ferry", conversation="old")
    memory.conversation("new", continues="old")
    say(memory, "a ferry that came later", conversation="old")
    assert texts(memory.recall("ferry", conversation="new")) == ["the first ferry"]


def test_an_empty_result_names_its_cause(memory):
    assert "holds nothing" in memory.recall("ferry").suggestions[0]
    say(memory, "the ferry", at="2024-01-01")
    memory.supersede(memory.remember("the tram").id)
    for cause, query, options in [
        ("tags=", "ferry", {"tags": "travel", "since": "2020-01-01"}),
        ("since=2025", "ferry", {"since": "2025-01-01"}),
        ("min_score=1", "ferry", {"min_score": 1}),
        ("budget=1", "ferry", {"budget": 1}),
        ("as_of=", "tram", {}),
        ("other words", "bus", {}),
    ]:
        found = memory.recall(query, **options)
        assert not found
        assert [cause in each for each in found.suggestions] == [True]


def test_best_score_comes_before_min_score(memory):
    say(memory, "the ferry")
    assert memory.recall("ferry", min_score=1).best_score == memory.recall("ferry")[0].score > 0.5


def test_a_budget_keeps_what_fits():
    with Memory.open("memory://", embedder=None, count_tokens=len) as memory:
        for text in ("ferry " * 20, "a ferry", "the old ferry"):
            memory.remember(text)
        assert sorted(texts(memory.recall("ferry", budget=20))) == ["a ferry", "the old ferry"]


def test_more_hits_extend_fewer(crowded):
    assert crowded.recall("ferry", k=30)[:7] == crowded.recall("ferry", k=7)[:]
    assert len(crowded.recall("ferry", k=1000)) == 126


@pytest.mark.parametrize(
    "options",
    [{"k": 0}, {"k": 10**6}, {"min_score": float("nan")}, {"budget": -1}, {"mode": "semantic"}],
)
def test_bad_options_are_named(memory, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        memory.recall("ferry", **options)


def test_results_convert(memory):
    say(memory, "the ferry \ud83d", name="Ana")
    found = memory.recall("ferry")
    assert pickle.loads(pickle.dumps(found))[0].highlights == [(4, 9)]
    assert found.to_pandas()[["speaker", "score"]].to_numpy().tolist() == [
        ["Ana", found.best_score]
    ]
    assert memory.recall("bus").to_pandas().empty


def test_grep_finds_every_exact_match(memory):
    say(memory, *(f"Order a.{n} (100%)" for n in range(600)), "order ab1")
    assert len(memory.grep("(100%)")) == 600
    assert [match.text for match in memory.grep("order a")] == ["order ab1"]
    assert len(memory.grep(r"a.1\b", regex=True)) == 2


@pytest.mark.parametrize("pattern", ["(", "(a|aa)+$", "a{999999}" * 50])
def test_a_bad_regex_is_refused(memory, pattern):
    say(memory, "a" * 60 + "!")
    with pytest.raises(InvalidInput):
        memory.grep(pattern, regex=True, timeout=0.05)


def test_the_facade_has_exactly_the_options_of_the_request():
    parameters = inspect.signature(Memory.recall).parameters
    assert set(parameters) - {"self", "query"} == set(OPTIONS)
    defaults = {name: parameters[name].default for name in OPTIONS}
    assert read_request("ferry", **defaults) == read_request("ferry")


def test_a_recall_says_when_nothing_matches_well(hybrid):
    say(hybrid, "The ferry leaves at nine.", "My sister is a nurse.")
    assert hybrid.recall("zxqv plorb").weak
    assert not hybrid.recall("When is the ferry?").weak
