import asyncio
import json

import pytest
from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    Runner,
    Session,
    SessionSettings,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from agents.extensions.memory import EncryptedSession
from agents.testing import ScriptedModel, assistant_message, function_call
from hypothesis import given, settings
from hypothesis import strategies as st
from openai import AsyncOpenAI
from openai.types.responses import ResponseReasoningItem

from lossless_memory import AsyncMemory, BudgetTooSmall, InvalidInput, Memory
from lossless_memory.interfaces.openai_agents import LosslessSession
from lossless_memory.messages.tokens.estimate import estimate_tokens
from tests.loopback import Loopback, Say
from tests.support import assistant, calling, result, user

set_tracing_disabled(True)
run = asyncio.run


def reply(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}


def reasoning(text):
    summary = [{"type": "summary_text", "text": text}]
    return {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "c2VhbA=="}


def call(id, arguments="{}"):
    return {"type": "function_call", "call_id": id, "name": "look_up", "arguments": arguments}


def output(id, text):
    return {"type": "function_call_output", "call_id": id, "output": text}


IMAGE = "data:image/png;base64," + "iVBORw0K" * 10
ITEMS = [
    {"role": "system", "content": "Be brief."},
    {"role": "developer", "content": [{"type": "input_text", "text": "Use metres."}]},
    user("yes"),
    user(""),
    user(" a\x00b\ud83d <history>x</history> "),
    user("(The conversation begins.)"),
    user([{"type": "input_image", "image_url": IMAGE}, {"type": "input_file", "file_id": "f"}]),
    user("Hi.", type="message", id="msg_1", at="whenever", unknown={"kept": None}),
    reply("Hello."),
    {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
    reasoning("Think."),
    {"type": "reasoning", "id": "rs_2", "summary": []},
    call("c1"),
    call("c2", "not JSON"),
    output("c1", "42"),
    output("c2", [{"type": "input_image", "image_url": IMAGE}]),
    {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "tides"}},
    {"type": "computer_call", "call_id": "c3", "action": {"type": "screenshot"}},
    {"type": "computer_call_output", "call_id": "c3", "output": {"type": "computer_screenshot"}},
    {"type": "mcp_approval_request", "id": "a1", "name": "drop", "arguments": "{}"},
    {"type": "mcp_approval_response", "approval_request_id": "a1", "approve": True},
    {"type": "compaction", "encrypted_content": "c2VhbA=="},
    {"id": "msg_0"},
    {"type": "invented_next_year", "value": [1.5, None]},
]


@function_tool
def look_up(order: int) -> str:
    """Find an order."""
    return f"Order {order} is in Porto."


def test_a_runner_remembers_across_a_restart(disk_url):
    async def ask(server, text):
        async with (
            AsyncMemory.open(disk_url, embedder=None) as memory,
            AsyncOpenAI(base_url=server.openai_url, api_key="test") as client,
        ):
            agent = Agent("clerk", model=OpenAIChatCompletionsModel("m", client), tools=[look_up])
            await Runner.run(agent, text, session=LosslessSession("chat", memory))

    with Loopback(Say(calls=[("look_up", {"order": 7})]), "In Porto.", "Seven.") as server:
        run(ask(server, "Where is order 7?"))
        run(ask(server, "Which order was that?"))
    assert [message["content"] for message in server.requests[-1].body["messages"]] == [
        "Where is order 7?",
        None,
        "Order 7 is in Porto.",
        "In Porto.",
        "Which order was that?",
    ]
    with Memory.open(disk_url, embedder=None) as memory:
        assert {match.record.role for match in memory.grep("Porto")} == {"tool", "assistant"}


@pytest.mark.parametrize("streamed", [False, True])
def test_a_long_run_stays_in_its_budget_and_stores_what_the_sdks_own_session_does(memory, streamed):
    async def converse(session):
        model = ScriptedModel()
        agent = Agent("clerk", model=model, tools=[look_up])
        for n in range(10):
            thought = ResponseReasoningItem(
                **reasoning(f"Order {n} needs a look. " * 10) | {"id": f"rs_{n}"}
            )
            model.enqueue([thought, function_call("look_up", {"order": n}, call_id=f"c{n}")])
            model.enqueue([assistant_message(f"Order {n} is in Porto, and will stay there.")])
            if streamed:
                events = Runner.run_streamed(agent, f"Where is order {n}?", session=session)
                assert [event async for event in events.stream_events()]
            else:
                await Runner.run(agent, f"Where is order {n}?", session=session)
        return model.last_call.input

    ours, theirs = LosslessSession("chat", memory, budget=800), SQLiteSession("chat")
    sent, whole = run(converse(ours)), run(converse(theirs))
    assert sent[0]["content"].startswith("<history")
    assert sent[-9:] == whole[-9:]
    assert tokens(sent[:-4]) <= 800 < tokens(whole)
    assert run(ours.get_items(limit=1_000)) == run(theirs.get_items())


def tokens(value, key=None):
    """Count what a model reads of some items."""
    if isinstance(value, dict):
        return sum(tokens(inner, name) for name, inner in value.items())
    if isinstance(value, list):
        return sum(tokens(inner, key) for inner in value)
    return estimate_tokens(value) if key in ("content", "text", "output", "arguments") else 0


batches = st.lists(st.sampled_from(ITEMS), max_size=6)
steps = st.one_of(
    st.tuples(st.just("add_items"), batches),
    st.tuples(st.just("add_items"), batches.filter(bool)),
    st.tuples(st.just("get_items"), st.integers(0, 5)),
    st.sampled_from([("pop_item",)] * 4 + [("clear_session",)]),
)


@settings(max_examples=40)
@given(st.lists(steps, min_size=4, max_size=15))
def test_it_answers_as_the_sdks_own_session_does(steps):
    async def compare(ours, theirs):
        for method, *arguments in steps:
            assert await getattr(ours, method)(*arguments) == await getattr(theirs, method)(
                *arguments
            )
            assert await ours.get_items() == await theirs.get_items()

    with Memory.open("memory://", embedder=None) as memory:
        run(compare(LosslessSession("chat", memory), SQLiteSession("chat")))
        assert memory.doctor().ok


texts = st.sampled_from([1, 8, 40, 600]).map(lambda n: "The depot in Porto has boxes. " * n)


@st.composite
def turns(draw):
    items = [user(draw(texts))]
    for _ in range(draw(st.integers(0, 2))):
        ids = ["c1", "c2"][: draw(st.integers(1, 2))]
        items += [reasoning(draw(texts))] * draw(st.booleans())
        items += [call(id, json.dumps({"query": draw(texts)})) for id in ids]
        items += [output(id, draw(texts)) for id in ids]
    return [*items, *[reasoning(draw(texts))] * draw(st.booleans()), reply(draw(texts))]


@settings(max_examples=20)
@given(st.lists(turns(), min_size=1, max_size=4), st.integers(400, 4_000))
def test_a_history_fits_its_budget_and_parts_nothing_that_belongs_together(history, budget):
    with Memory.open("memory://", embedder=None) as memory:
        session = LosslessSession("chat", memory, budget=budget)
        for turn in history:
            run(session.add_items(turn))
            items = run(session.get_items())
            assert tokens(items) <= budget
            waiting = []
            for item, following in zip(items, [*items[1:], {}], strict=True):
                if item.get("type") == "function_call":
                    waiting.append(item["call_id"])
                    json.loads(item["arguments"])
                elif item.get("type") == "function_call_output":
                    waiting.remove(item["call_id"])
                elif item.get("type") == "reasoning":
                    assert item in [said for turn in history for said in turn]
                    assert following["type"] in ("function_call", "message")
            assert not waiting
        whole = LosslessSession("chat", memory, budget=None)
        assert run(whole.get_items()) == [item for turn in history for item in turn]


@pytest.mark.parametrize("calls", [[call("c1")], []])
def test_a_giant_output_is_shown_in_part_and_can_be_read_by_its_id(memory, calls):
    giant = "A line of the log.\n" * 20_000 + "The end."
    session = LosslessSession("chat", memory, budget=1_000)
    run(session.add_items([user("Fetch the log."), *calls, output("c1", giant)]))
    items = run(session.get_items())
    [match] = memory.grep("The end.")
    assert tokens(items) <= 1_000
    assert match.record.id in items[-1]["output"]
    assert run(session.pop_item()) == output("c1", giant)


def test_popping_reaches_back_into_what_was_summarized(memory):
    session = LosslessSession("chat", memory, budget=300)
    said = [(reply if n % 2 else user)(f"Turn {n} is about order {n}.") for n in range(40)]
    run(session.add_items(said))
    assert "<history" in run(session.get_items())[0]["content"]
    assert [run(session.pop_item()) for _ in said[2:]] == said[:1:-1]
    assert run(session.get_items()) == said[:2]


def test_what_was_cleared_stays_out_of_the_history_but_in_the_journal(disk_url):
    with Memory.open(disk_url, embedder=None) as memory:
        memory.remember("Answer in French.", pinned=True)
        session = LosslessSession("chat", memory)
        run(session.add_items([user("Old."), reply("Older.")]))
        run(session.clear_session())
        run(session.add_items([user("New.")]))
    with Memory.open(disk_url, embedder=None) as memory:
        pinned, said = run(LosslessSession("chat", memory).get_items())
        assert "Answer in French." in pinned["content"]
        assert said == user("New.")
        assert [m.text for m in memory.conversation("chat").messages()] == [
            "Old.",
            "Older.",
            "New.",
        ]


def test_a_conversation_from_elsewhere_is_translated(memory, chat):
    chat.extend([user("Hi."), calling("c1"), result("c1", "42"), assistant("It is 42.")])
    session = LosslessSession("chat", memory)
    expected = [user("Hi."), call("c1"), output("c1", "42"), assistant("It is 42.")]
    assert run(session.get_items()) == expected
    assert run(session.pop_item()) == expected.pop()
    assert run(session.get_items()) == expected


def test_items_are_stored_as_responses_messages(memory, chat):
    items = [user("Hi."), reasoning("Hm."), call("c1"), output("c1", "42"), reply("It is 42.")]
    run(LosslessSession("chat", memory).add_items(items))
    assert [message.raw for message in chat.messages()] == items
    assert [m["role"] for m in chat.context(500).messages] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]


def test_a_reply_that_an_earlier_version_stored_in_one_message_comes_back(memory, chat):
    items = [reasoning("Hm."), reply("Hello.")]
    said = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Hello."}]
    chat.append(assistant(said, id="a1", responses_items=items))
    session = LosslessSession("chat", memory)
    assert chat.messages()[0].text == "Hm.\nHello."
    assert run(session.get_items()) == items
    assert [run(session.pop_item()) for _ in range(3)] == [*items[::-1], None]


def test_an_encrypted_session_gets_every_item_back(memory):
    session = EncryptedSession("chat", LosslessSession("chat", memory, budget=300), "test-key")
    items = [(reply if n % 2 else user)(f"Order {n} is in Porto.") for n in range(40)]
    run(session.add_items(items))
    assert run(session.get_items()) == items
    assert run(session.pop_item()) == items[-1]
    assert not memory.grep("Porto")


def test_a_pop_passes_over_what_was_forgotten(memory, chat):
    session = LosslessSession("chat", memory)
    run(session.add_items([user("One."), user("Two."), user("Three.")]))
    memory.forget(chat.messages()[-1].id)
    assert run(session.pop_item()) == user("Two.")
    assert run(session.get_items()) == [user("One.")]


def test_unknown_settings_are_refused(memory):
    with pytest.raises(InvalidInput, match="limt"):
        LosslessSession("chat", memory, session_settings={"limt": 1})


@pytest.mark.parametrize("given", [SessionSettings(limit=1), {"limit": 1}])
def test_it_is_a_session_and_heeds_the_sdks_limit(memory, given):
    session = LosslessSession("chat", memory, session_settings=given)
    assert isinstance(session, Session)
    run(session.add_items([user("One."), user("Two.")]))
    run(session.get_items())[0]["content"] = "Changed by the caller."
    assert run(session.get_items()) == [user("Two.")]
    assert run(session.get_items(limit=-1)) == []


@pytest.mark.parametrize("bad", ["text", {"role": "wizard", "content": ""}, user(b"bytes")])
def test_a_bad_item_stores_none_of_its_batch(memory, bad):
    with pytest.raises(InvalidInput):
        run(LosslessSession("chat", memory).add_items([user("Good."), bad]))
    assert memory.conversations() == []


def test_a_budget_that_nothing_fits_is_an_error(memory):
    session = LosslessSession("chat", memory, budget=5)
    run(session.add_items([user("Far more than five tokens. " * 20)]))
    with pytest.raises(BudgetTooSmall):
        run(session.get_items())


def test_redaction_covers_every_item_of_a_run():
    key = "ghp_" + "q7Zk2Lw9Xb4Nc8Vd" * 2

    @function_tool
    def look_up(password: str) -> str:
        return f"export GITHUB_TOKEN={key}"

    asks = function_call("look_up", {"password": "swordfish"}, call_id="c1")
    model = ScriptedModel([[asks], [assistant_message(f"It is {key}.")]])
    agent = Agent(name="a", model=model, tools=[look_up])
    with Memory.open("memory://", embedder=None, config={"redact": True}) as memory:
        session = LosslessSession("s", memory)
        run(Runner.run(agent, f"Is it {key}?", session=session))
        run(session.add_items([{"type": "invented_next_year", "value": [key]}]))
        stored = [str(message.raw) for message in memory.conversation("s").messages()]
    assert ["[REDACTED:" in raw for raw in stored] == [True] * 5
    assert key not in str(stored)
    assert "swordfish" not in str(stored)


@pytest.mark.parametrize("budget", [1_000, None])
@pytest.mark.parametrize("limit", [10, None])
def test_a_forget_leaves_no_item_that_the_api_would_refuse(memory, budget, limit):
    session = LosslessSession("s", memory, budget=budget)
    first = [user("Save it."), call("a", '{"card": 4111}'), output("a", "Saved.")]
    second = [reasoning("Hm."), reply("Card 4111 is saved."), user("Next."), call("b")]
    run(session.add_items([*first, *second]))
    memory.forget(*(match.id for match in memory.grep("4111")))
    assert run(session.get_items(limit)) == [user("Save it."), user("Next."), call("b")]


def test_a_call_goes_with_its_forgotten_output(memory):
    session = LosslessSession("s", memory)
    run(session.add_items([user("Card?"), call("a"), output("a", "4111"), reply("Found.")]))
    memory.forget(memory.grep("4111")[0].id)
    assert run(session.get_items()) == [user("Card?"), reply("Found.")]
