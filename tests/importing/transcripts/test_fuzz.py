"""A damaged file is refused with our own error, or else is stored and can be used."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Conflict, InvalidInput, Memory
from tests.importing.transcripts.samples import (
    CHAT,
    chain,
    chatgpt,
    codex_log,
    event,
    gemini_log,
    queue,
)
from tests.support import assistant, calling, result, user

KEYS = """role Role content messages system user assistant tool type message uuid timestamp at id
name tool_calls function mapping parent author parts current_node create_time sessionId
tool_use tool_result tool_use_id tool_call_id text input arguments image source thinking
parentUuid payload parentId info toolCalls result sender memory from value operation enqueue"""
WORDS = st.sampled_from(KEYS.split())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=6,
)
USE = {"type": "tool_use", "id": "t", "name": "f", "input": {"city": "Lisbon"}}
RESULT = {"type": "tool_result", "tool_use_id": "t", "content": [{"type": "text", "text": "Sun"}]}
SAMPLES = [
    CHAT,
    [user("hi"), calling("c"), result("c", "Sun")],
    {"system": "s", "messages": [user("hi"), assistant([USE]), user([RESULT])]},
    [event("1", user("hi")), event("2", assistant([USE]))],
    [chatgpt()],
    [queue("enqueue", "hi"), *chain(user("hi"), assistant([USE]), user([RESULT]))],
    codex_log(("user", "hi"), ("assistant", "yo")),
    gemini_log(("user", "hi"), ("assistant", "yo")),
    [{"type": "session", "id": "s"}, {"type": "message", "id": "1", "message": user("hi")}],
    {
        "info": {"id": "s"},
        "messages": [{"info": {"role": "user"}, "parts": [RESULT["content"][0]]}],
    },
    {"uuid": "c", "chat_messages": [{"uuid": "1", "sender": "human", "content": [USE]}]},
    {"id": "c", "conversations": [{"from": "human", "value": "hi"}]},
    {"results": [{"id": "1", "memory": "Likes tea", "categories": ["food"], "user_id": "al"}]},
]


def mutate(draw, value):
    """Put any JSON in the place of one part of a valid file."""
    if not (isinstance(value, dict | list) and value and draw(st.integers(0, 7))):
        return draw(VALUES)
    copy = value.copy()
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy[key] = mutate(draw, value[key])
    return copy


@st.composite
def damaged_files(draw):
    sample = draw(st.sampled_from(SAMPLES))
    if draw(st.booleans()):
        return json.dumps(mutate(draw, sample), indent=1).encode()
    saved = json.dumps(sample, indent=1).encode()
    at = draw(st.integers(0, len(saved)))
    return saved[:at] + draw(st.binary(max_size=4)) + saved[at + 1 :]


@settings(max_examples=200)
@given(saved=damaged_files())
def test_only_our_own_error_comes_out(tmp_path_factory, saved):
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_bytes(saved)
    with Memory.open("memory://", embedder=None) as memory:
        try:
            imported = memory.import_file(path)
        except (InvalidInput, Conflict) as error:  # The latter: one id for two messages.
            imported, said = [], str(error)
        if not imported:
            assert ("damaged.json" in said, memory.scopes()) == (True, [])
        for chat in (memory.conversation(each.conversation) for each in imported if each.messages):
            assert all(chat.context(2_000, format=f).items for f in ("openai", "anthropic"))
        if imported:
            assert not any(each.added for each in memory.import_file(path))
            assert not memory.recall("Lisbon").errors
