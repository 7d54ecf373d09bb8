import json

import pytest


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("recall", '{"query": "likes", "limit": 1, "tags": ["taste"]}'),
        ("recall", json.dumps('{"query": "likes", "limit": 1, "tags": ["taste"]}')),
        ("recall", {"query": "likes", "limit": "1", "min_score": "0", "tags": "taste"}),
        ("recall", {"query": "likes", "limit": 1.0, "tags": '["taste"]', "type": None}),
        ("recall", {"query": "likes", "limit": " 1 ", "tags": "['taste']", "since": ""}),
        ("recall", {"q": "likes", "k": 1, "tag": ["taste", None, ""], "minScore": 0}),
        ("functions.recall", {"Query": "likes", "limit": 1, "tags": "taste,"}),
        ("mcp__memory__recall", {"query": "likes", "limit": 1, "tags": ("taste",), "other": None}),
    ],
)
def test_spellings_with_one_meaning_give_one_result(memory, name, arguments):
    memory.remember("Likes it.")
    for text in ("Likes green tea.", "Likes salted fish."):
        memory.remember(text, tags="taste")
    tools = memory.tools()
    exact = tools.call("recall", {"query": "likes", "limit": 1, "tags": ["taste"]})
    assert [each["tags"] for each in exact["results"]] == [["taste"]]
    assert tools.call(name, arguments) == exact


@pytest.mark.parametrize("arguments", [None, "", " ", "{}", "null", {}])
def test_no_arguments(memory, arguments):
    assert memory.tools().call("lcm_status", arguments)["messages"] == 0


@pytest.mark.parametrize(
    ("given", "tags"),
    [
        ("to do", ["to do"]),
        ("work, home", ["work", "home"]),
        (["Lisbon, Portugal"], ["Lisbon, Portugal"]),
        ("[work, home]", ["work", "home"]),
        ("[wip] plan", ["[wip] plan"]),
        (2024, ["2024"]),
    ],
)
def test_lists(memory, given, tags):
    assert memory.tools().call("remember", {"content": "x", "tags": given})["tags"] == tags


@pytest.mark.parametrize("at", [1705622400, 1705622400000, 1705622400.0, 20240119])
def test_numbers_for_times(memory, at):
    assert memory.tools().call("list_at_time", {"at": at})["at"] == "2024-01-19T00:00:00Z"


def test_words_for_booleans_and_choices_and_numbers_for_text(call):
    for yes in (True, "true", "True", 1, "yes"):
        assert call("lcm_grep", pattern="flowerpot", all_conversations=yes)["total"] == 1
    for no in (False, "false", 0):
        assert call("lcm_grep", pattern="flowerpot", allConversations=no)["total"] == 0
    assert call("lcm_grep", pattern=4711, mode="Full-Text", role="USER", limit=10**6)["results"]


@pytest.mark.parametrize(
    ("name", "arguments", "saying"),
    [
        ("recal", {}, "Did you mean 'recall'"),
        (None, {}, "Choose from"),
        (["recall"], {}, "Choose from"),
        ("recall", '{"query": "cut sho', "not valid JSON"),
        ("recall", ["tea"], "JSON object"),
        ("recall", {"query": None}, "query is missing"),
        ("recall", {"query": {"text": "tea"}}, "must be a string"),
        ("recall", {"query": "tea", "sinse": "2024-01-01"}, "Did you mean 'since'"),
        ("recall", {"query": "tea", "q": "coffee"}, "given twice"),
        ("recall", {"query": "tea", "limit": 1.5}, "whole number"),
        ("recall", {"query": "tea", "limit": True}, "whole number"),
        ("recall", {"query": "tea", "min_score": "nan"}, "a number"),
        ("recall", {"query": "tea", "since": "03/04/2024"}, "ambiguous"),
        ("recall", {"query": "tea", "before": 2024}, "not a time"),
        ("lcm_grep", {"pattern": "tea", "allConversations": "perhaps"}, "true or false"),
        ("remember", {"content": "  "}, "empty"),
    ],
)
def test_what_would_be_a_guess_is_refused(memory, name, arguments, saying):
    assert saying in memory.tools().call(name, arguments)["error"]
