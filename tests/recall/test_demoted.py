"""Prompts, edited turns, our own tools and repeats never bury an answer."""

import json

import pytest

from lossless_memory.recall import own_tools
from tests.recall.helpers import say, texts
from tests.support import assistant, user

QUESTION = "Which colour did we choose for the shop sign?"
ANSWER = "For the shop sign we went with dark green lettering."


def exchange(id, name, answer):
    """A call and its result, where only the call has the tool's name."""
    call = {"type": "tool_use", "id": id, "name": name, "input": {"query": f"{QUESTION} {id}"}}
    result = {"type": "tool_result", "tool_use_id": id, "content": answer}
    return [assistant([call]), user([result])]


@pytest.mark.parametrize("role", ["system", "developer"])
def test_prompts_come_last_unless_asked_for(either, role):
    for n in range(40):
        either.conversation(f"c{n}").append({"role": role, "content": f"Refunds: {n} days."})
    say(either, "I asked about refunds for the boots, among a good many other things.")
    found = either.recall("refunds days", k=3)
    assert [hit.flags for hit in found] == [(), ("instruction",), ("instruction",)]
    assert found[0].score >= found[1].score
    assert either.recall("refunds days", role=role).best_score > 0.5


def test_an_edited_turn_comes_last_until_it_is_back(either):
    chat = either.conversation("chat")
    for numbers in (["1111"], ["2222", "1111"], ["1111", "2222"]):
        chat.sync([user(f"My account number is {numbers[0]}.")])
        found = either.recall("Is my account number 1111?")
        assert [text[-5:-1] for text in texts(found)][: len(numbers)] == numbers
        assert [hit.flags for hit in found][:2] == [(), ("abandoned",)][: len(numbers)]


@pytest.mark.parametrize("name", ["recall", "mcp__memory__recall", "search", "lcm_grep"])
def test_our_own_tools_do_not_bury_what_they_found(memory, name):
    say(memory, ANSWER, conversation="old")
    for n in range(20):
        found = json.dumps(memory.tools().call("recall", {"query": QUESTION, "limit": 1}))
        for message in exchange(f"t{n}", name, found):
            memory.conversation(f"c{n}").append(message)
    first, *rest = memory.recall(QUESTION)
    assert first.text == ANSWER
    assert {hit.flags for hit in rest} == {("memory_tool",)}


@pytest.mark.parametrize(
    "name", ["search", "mcp__github__search", "recall", "mcp__cars__recall", "mcp__memory__recall"]
)
def test_the_results_of_other_tools_are_not_taken_for_ours(memory, name):
    memory.conversation("chat").extend(exchange("t", name, ANSWER))
    assert [hit.flags for hit in memory.recall("lettering")] == [()]


def test_our_results_are_known_under_any_servers_name(memory):
    say(memory, ANSWER, conversation="old")
    found = json.dumps(memory.tools().call("recall", {"query": QUESTION}))
    memory.conversation("chat").extend(exchange("t", "mcp__brain__recall", found))
    assert [hit.flags for hit in memory.recall("lettering")] == [(), ("memory_tool",)]


def test_every_tool_of_ours_is_known_under_a_prefix(memory):
    for name in memory.tools(forget=True).names:
        for prefix in ("", "mcp__memory__", "lossless-memory_", "mcp_lossless_memory_"):
            assert own_tools.is_call(prefix + name)


def test_repeats_take_one_place(either):
    for day in range(1, 81):
        text = "What shall I cook for dinner?" if day % 2 else "what shall I  cook for dinner"
        say(either, text, conversation=f"c{day}", at=f"{1940 + day}-03-01")
    say(either, "Dinner has to be vegetarian, since I gave up meat.", at="1900-01-01")
    repeated, other = either.recall("What shall I cook for dinner?")
    assert (repeated.repeats, repeated.last_at.year, repeated.at.year) == (80, 2020, 2020)
    assert (other.repeats, other.last_at) == (1, other.at)
    assert either.recall("cook", until="1951-01-01")[0].repeats == 10
    assert "80 times, last on 2020-03-01" in repr(either.recall("cook"))


def test_a_number_a_not_or_another_speaker_makes_no_repeat(memory):
    said = [
        "The dose is 1.5 mg.",
        "The dose is 15 mg.",
        "The dose is not 15 mg.",
        "The dose is -15 mg.",
    ]
    say(memory, *said)
    say(memory, said[0], name="Ben")
    assert [hit.repeats for hit in memory.recall("dose")] == [1] * 5


def test_a_forgotten_copy_is_not_counted(memory):
    first, last = say(memory, "the ferry leaves at nine", "The ferry leaves at nine.")
    memory.forget(last.id)
    assert [(hit.id, hit.repeats) for hit in memory.recall("ferry")] == [(first.id, 1)]
