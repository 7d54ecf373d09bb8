"""A conversation that came in any format goes out in any format."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import BudgetTooSmall, InvalidInput, Memory
from tests.messages.formats.histories import BASE64, PROMPT, Exchange, exchanges, written
from tests.messages.formats.rules import CHECKS
from tests.support import assistant, system, user

each_source = pytest.mark.parametrize("source", CHECKS)
ROUND = [("c1", "tides", "High at noon."), ("c2", "winds", "Calm.")]
PLAIN = Exchange("Can I sail from Porto?", "Yes, at noon.", [ROUND], thinks=True)


def small_talk(count):
    return [Exchange(f"Where is parcel {n}?", f"It is at depot {n}.") for n in range(count)]


def shortest_or(chat, budget, format):
    try:
        return chat.context(budget, format=format), budget
    except BudgetTooSmall as error:
        return chat.context(error.minimum, format=format), error.minimum


@each_source
@settings(max_examples=6)
@given(st.lists(exchanges, min_size=2, max_size=4), st.integers(0, 3_000))
def test_every_context_is_a_valid_request_in_every_format(source, said, small):
    with Memory.open("memory://", embedder=None) as memory:
        chat = memory.conversation("chat")
        stored = [message.id for message in chat.extend(written(source, *said))]
        for budget in (100_000, small):
            for format, check in CHECKS.items():
                context, allowed = shortest_or(chat, budget, format)
                check(context.messages)
                assert context.tokens <= allowed
                assert not context.errors
                assert f"{context.system} {context.messages}".count(PROMPT) == 1
                assert [m.id for item in context.items for m in memory.expand(item.id)] == stored


@each_source
def test_words_calls_and_images_reach_every_format(chat, source):
    chat.extend(written(source, PLAIN._replace(image=True)))
    for format in CHECKS:
        sent = str(chat.context(100_000, format=format).messages)
        for words in ("Can I sail", "tides", "High at noon.", "winds", "Calm.", "Yes, at noon."):
            assert sent.count(words) == 1
        assert BASE64 in sent.replace("-", "+").replace("_", "/") or "x89PNG" in sent
        assert ("Let me see." in sent or "c2VhbGVk" in sent) == (format == source)


@each_source
def test_recall_finds_what_was_said_and_who_said_it(memory, chat, source):
    chat.extend(written(source, PLAIN))
    found = [memory.recall(query)[0].record for query in ("sail", "calm", "yes")]
    assert [message.author for message in found] == ["user", "tool", "assistant"]
    assert found[0].text == "Can I sail from Porto?"


@each_source
def test_sync_stores_each_message_once(chat, source):
    said = [PLAIN._replace(image=True, searches=True), *small_talk(2), PLAIN]
    for n in range(1, len(said) + 1):
        chat.sync(written(source, *said[:n]))  # New objects each time, as after a reload.
    assert len(chat.messages()) == len(written(source, *said))


@each_source
@pytest.mark.parametrize("budget", [900, 100_000])
def test_a_context_that_comes_back_adds_only_what_is_new(memory, source, budget):
    memory.remember("Lives in Porto.", pinned=True)
    memory.remember("Sails a ketch.")
    for format in CHECKS:
        chat = memory.conversation(format)
        chat.extend(written(source, PLAIN, *small_talk(30), PLAIN))
        sent = chat.context(budget, format=format, query="ketch").messages
        new = chat.sync([*sent, user("Thanks.")])
        assert [message.text for message in new] == ["Thanks."], format
        assert chat.messages() == chat.messages(active=True)


@pytest.mark.parametrize("format", ["openai", "anthropic", "responses", "langchain", "pydantic_ai"])
def test_a_later_system_message_stays_an_instruction(chat, format):
    chat.extend([user("Hi."), assistant("Hello."), user("Refund me."), system("Never refund.")])
    last = chat.context(1_000, format=format).messages[-1]
    assert "Never refund." in str(last)
    assert "system" in repr(last).lower()
    assert "[system" not in str(last)


@pytest.mark.parametrize(
    ("message", "named"),
    [
        (assistant([{"toolUse": {"toolUseId": "t1", "name": "f", "input": {}}}]), "toolUse"),
        (assistant([{"type": "tool-call", "toolName": "f", "input": {}}]), "tool-call"),
        ({"role": "assistant", "parts": [{"type": "step-start", "text": "Hi."}]}, "step-start"),
    ],
)
def test_a_shape_that_no_format_knows_is_named(chat, message, named):
    *_, stored = chat.extend([user("Hi."), message])
    assert stored.raw == message
    for format, check in CHECKS.items():
        context = chat.context(1_000, format=format)
        check(context.messages)
        assert named in context.errors["format"]
        assert stored.id in context.errors["format"]


@pytest.mark.parametrize(
    "bad",
    [
        {},
        {"type": "text", "text": "A block."},
        {"type": "banana"},
        {"type": ["human"], "content": "Hi."},
        {"type": "human"},
        {"type": "ai", "content": "", "tool_calls": ["f"]},
        {"role": "user", "parts": "Hi."},
        {"role": "narrator", "parts": []},
        {"kind": "request", "parts": [{"part_kind": "user-prompt"}]},
    ],
    ids=json.dumps,
)
def test_what_is_no_message_is_refused_and_nothing_is_stored(chat, bad):
    with pytest.raises(InvalidInput, match=r"messages\[1\]"):
        chat.extend([user("Good."), bad])
    assert chat.messages() == []
