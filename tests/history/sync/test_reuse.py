"""An unchanged message is stored once, whatever the host does to those before it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory
from tests.support import assistant, calling, chatter, result, system, user


def raws(chat, **options):
    return [message.raw for message in chat.messages(**options)]


def test_a_first_message_that_changes_on_each_turn_costs_one_message(url):
    with Memory.open(url, embedder=None) as memory:
        chat, said = memory.conversation("chat"), []
        for turn in range(4):
            said += [user("go on"), assistant("ok")]
            history = [system("Be brief."), user(f"The time is 10:0{turn}"), *said]
            assert [m.raw for m in chat.sync(history)][-3:] == [history[1], *said[-2:]]
            assert raws(chat, active=True) == history
        assert len(chat.messages()) == 1 + 4 + len(said)


def test_clearing_old_tool_results_stores_only_the_placeholders(memory, chat):
    history = []
    for turn in range(8):
        history += [user(f"Question {turn}"), calling(f"c{turn}"), result(f"c{turn}", "Found")]
        if turn >= 2:
            history[(turn - 2) * 3 + 2] = result(f"c{turn - 2}", "[cleared]")
        chat.sync(history)
    assert chat.context(2_000).messages == history
    assert len(chat.messages()) == len(history) + 6
    memory.forget(memory.grep("Question 4")[0].id)
    assert chat.sync([user("Changed"), *history[1:]])[0].text == "Changed"
    assert memory.grep("Question 4") == []


def test_what_a_host_compressed_away_outlives_a_changed_first_message(chat):
    said = chatter(10)
    chat.sync([user("Monday"), *said])
    chat.sync([user("Monday"), user("Summary"), *said[-2:]], boundary="compression")
    assert len(chat.sync([user("Tuesday"), user("Summary"), *said[-2:]])) == 1
    assert raws(chat, active=True) == [user("Tuesday"), *said[:-2], user("Summary"), *said[-2:]]


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(["yes", "no", "later"]), st.integers(0, 30)), max_size=9))
def test_each_turn_stores_only_what_was_said_or_changed(turns):
    with Memory.open("memory://", embedder=None) as memory:
        chat, history = memory.conversation("chat"), [user("Hello")]
        chat.sync(history)
        for turn, (words, changed) in enumerate(turns):
            history[changed % len(history)] = user(f"Changed in turn {turn}")
            history += [assistant(f"Reply {turn}"), user(words)]
            assert len(chat.sync(history)) <= 3
            assert raws(chat, active=True) == history


@pytest.mark.parametrize("rolled_over", [False, True])
def test_forget_reaches_copies_on_other_branches_but_no_real_repeat(memory, chat, rolled_over):
    said = [user("The code is 4711."), assistant("Noted."), user("The code is 4711.")]
    first = chat.extend([user("At 10:00"), *said])
    later = memory.conversation("next", continues="chat") if rolled_over else chat
    later.sync([], boundary="rewind")
    second = later.extend([user("At 10:01"), *said])  # As version 0.1 stored it.
    assert memory.forget(first[1].id, dry_run=True).ids == (first[1].id, second[1].id)
    assert memory.forget(second[3].id).ids == (first[3].id, second[3].id)
    assert [match.id for match in memory.grep("4711")] == [first[1].id, second[1].id]
