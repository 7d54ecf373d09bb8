"""Each request begins with the whole last one, which is all that a provider's cache can read."""

import gc
import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory
from lossless_memory.context.prompt.render import RenderedItem
from lossless_memory_inmemory import InMemoryStore
from tests.support import assistant, calling, chatter, result, user
from tests.validity import check_context

THINGS = ["kayak", "violin", "telescope", "tractor", "kiln", "loom", "canoe", "drone", "piano"]
TURN = {"query": True, "profile": True, "system": "Be brief."}


def store_sheds(memory):
    said = (user(f"The {thing} is in shed {n + 30}.") for n, thing in enumerate(THINGS))
    return memory.conversation("earlier").extend(said)


def ask(chat, thing, budget=4_000, **options):
    chat.append(user(f"Where is the {thing}?"))
    return chat.context(budget, **{"query": True} | options)


def extends(later, earlier):
    return later.messages[: len(earlier.messages)] == earlier.messages


@pytest.mark.parametrize("format", ["openai", "anthropic"])
@pytest.mark.parametrize("syncs", [False, True])
def test_recalled_text_stays_in_place_and_is_never_stored(memory, chat, format, syncs):
    store_sheds(memory)
    previous = None
    for thing in THINGS:
        context = ask(chat, thing, format=format, profile=True)
        assert any(thing in hit.text for hit in context.recalled)
        assert previous is None or extends(context, previous)
        previous, reply = context, assistant("In a shed.")
        stored = chat.sync([*context.messages, reply]) if syncs else [chat.append(reply)]
        assert [message.text for message in stored] == ["In a shed."]


def test_long_replies_never_make_two_turns_in_a_row_start_afresh():
    with Memory.open("memory://", embedder=None) as memory:
        chat, contexts = memory.conversation("chat"), []
        for n in range(20):
            contexts.append(ask(chat, f"depot {n % 5}", 8_000))
            chat.append(assistant(" ".join(f"Depot {n % 5} has bay {n}{k}." for k in range(100))))
    kept = [extends(later, earlier) for earlier, later in pairwise(contexts)]
    assert not all(kept)
    assert all(first or second for first, second in pairwise(kept))


def test_a_reopened_store_gives_the_same_request(disk_url):
    with Memory.open(disk_url, embedder=None) as memory:
        store_sheds(memory)
        chat = memory.conversation("chat")
        for thing in THINGS[:3]:
            ask(chat, thing, profile=True)
            chat.append(assistant("In a shed."))
        expected = ask(chat, "kiln", profile=True)
    with Memory.open(disk_url, embedder=None) as memory:
        again = memory.conversation("chat").context(4_000, query=True, profile=True)
    assert again.messages == expected.messages
    assert json.dumps(again.messages).count("<recalled") == 4


@pytest.mark.parametrize("in_loop", [False, True])
@pytest.mark.parametrize("scope", ["ana", "team"])
def test_what_is_forgotten_leaves_an_earlier_block_at_once(memory, scope, in_loop):
    kayak, *_ = store_sheds(memory.scope(scope))
    chat = memory.scope("ana", reads=["team"]).conversation("chat")
    assert "shed 30" in json.dumps(ask(chat, "kayak").messages)
    chat.append(assistant("I will look."))
    ask(chat, "violin")
    chat.extend([calling("a"), result("a", "ok")] if in_loop else [assistant("Hm."), user("ok")])
    memory.scope(scope).forget(kayak.id)
    assert "shed 30" not in json.dumps(chat.context(4_000, query=True).messages)


def test_a_note_that_was_replaced_leaves_with_the_next_request(memory, chat):
    memory.remember("The kayak is in the loft.", key="kayak")
    assert "loft" in json.dumps(ask(chat, "kayak").messages)
    chat.append(assistant("Upstairs."))
    memory.remember("The kayak is in the barn.", key="kayak")
    assert "loft" not in json.dumps(ask(chat, "paddle").messages)


def test_what_is_said_in_another_chat_reaches_the_next_request(memory, chat):
    ask(chat, "kayak", profile=True)
    chat.append(assistant("I do not know."))
    memory.conversation("other").append(user("I'm allergic to peanuts."))
    assert "peanuts" in json.dumps(ask(chat, "violin", profile=True).messages)


def test_other_filters_keep_no_earlier_block(memory, chat):
    store_sheds(memory)
    ask(chat, "kayak")
    chat.append(assistant("In a shed."))
    assert "shed 30" not in json.dumps(ask(chat, "kayak", recall={"kinds": "note"}).messages)


def test_nothing_in_front_of_a_tool_loop_changes_while_it_runs(memory, chat):
    store_sheds(memory)
    previous = ask(chat, "kayak", **TURN)
    for n in range(3):
        memory.remember(f"The kayak moved {n} times.", kind="profile", pinned=n == 1)
        chat.extend([calling(f"c{n}"), result(f"c{n}", "Noted.")])
        context = chat.context(4_000, **TURN)
        assert extends(context, previous)
        previous = context
    chat.append(assistant("Done."))
    assert "moved 1 times" in ask(chat, "violin", **TURN).messages[1]["content"]


def test_changing_a_request_does_not_change_the_next(memory, chat):
    first = ask(chat, "kayak", format="anthropic")
    first.messages[0]["content"] = [{"type": "text", "text": "x", "cache_control": {}}]
    chat.append(assistant("In a shed."))
    assert ask(chat, "kiln", format="anthropic").messages[0] == user("Where is the kayak?")


def test_a_snapshot_shares_its_replys_commit_and_holds_no_words():
    store = InMemoryStore()
    with Memory.open(store=store, embedder=None) as memory:
        store_sheds(memory)
        chat = memory.conversation("chat")
        ask(chat, "kayak", **TURN)
        head = store.head("default")
        chat.append(assistant("In a shed."))
    snapshot, reply = store.read("default", head, 9)
    assert (snapshot.type, snapshot.commit) == ("context_snapshot", reply.commit)
    assert not any(word in snapshot.payload for word in ("kayak", "shed", "brief"))


steps = st.tuples(
    st.sampled_from(["request", "request", "loop", "large result", "long request", "backlog"]),
    st.sampled_from(THINGS),
)


@settings(max_examples=15)
@given(
    st.sampled_from([300, 700, 1_500]),
    st.sampled_from(["openai", "anthropic"]),
    st.fixed_dictionaries({}, optional={"query": st.just(True), "profile": st.just(True)}),
    st.lists(steps, min_size=2, max_size=8),
)
def test_a_repeated_call_and_another_process_get_the_same_request(budget, format, options, steps):
    store = InMemoryStore()
    with Memory.open(store=store, embedder=None) as memory:
        store_sheds(memory)
        chat = memory.conversation("chat")
        chat.append(user("Help me tidy up."))
        for n, (step, thing) in enumerate(steps):
            done = assistant("It is done.")
            chat.extend(
                {
                    "request": [done, user(f"Where is the {thing}?")],
                    "long request": [done, user(f"Find the {thing}. " * 120)],
                    "backlog": [done, *chatter(41, start=100 * n)],
                    "loop": [calling(f"c{n}"), result(f"c{n}", f"{thing} " * 40)],
                    "large result": [calling(f"c{n}"), result(f"c{n}", f"{thing}\n" * 900)],
                }[step]
            )
            context = chat.context(budget, format=format, **options)
            check_context(memory, chat, context, budget, format)
            head = store.head("default")
            assert chat.context(budget, format=format, **options).messages == context.messages
            assert store.head("default") == head
            with Memory.open(store=store, embedder=None) as other:
                again = other.conversation("chat").context(budget, format=format, **options)
            assert again.messages == context.messages


def test_the_kept_context_holds_no_turn_that_was_summarized(chat):
    def rendered():
        gc.collect()
        return sum(type(each) is RenderedItem for each in gc.get_objects())

    chat.extend(chatter(400))
    before = rendered()
    assert len(chat.context(1_000).items) >= rendered() - before


@pytest.mark.parametrize("closes", [False, True])
def test_the_next_request_extends_one_whose_reply_another_process_stored(disk_url, closes):
    first, second = (Memory.open(disk_url, embedder=None) for _ in range(2))
    with first, second:
        first.remember("The hallway paint is Pigeon No. 25.")
        if not closes:
            second.remember("The depot is in Leeds.")
        first.conversation("c").append(user("What is the hallway paint?"))
        sent = first.conversation("c").context(8_000, query=True).messages
        if closes:
            first.close()
        chat = second.conversation("c")
        chat.extend([assistant("Pigeon."), user("ok thanks")])
        assert "Pigeon No. 25" in str(sent)
        assert chat.context(8_000, query=True).messages[: len(sent)] == sent


def test_what_is_said_elsewhere_during_a_compaction_is_in_the_profile():
    def summarize(prompt):
        memory.conversation("other").append(user("im allergic to ibuprofen"))
        return "Orders ship."

    with Memory.open("memory://", embedder=None, llm=summarize) as memory:
        chat = memory.conversation("c")
        chat.extend(chatter(101))
        assert "ibuprofen" in str(chat.context(1_500, query=True, profile=True).messages)
