"""A reopened scope takes its messages' places from saved blocks, and finds the same histories."""

import pytest

from lossless_memory import Memory
from lossless_memory.history import saved_refs
from lossless_memory.journal import codec
from lossless_memory_inmemory import InMemoryStore
from tests.support import assistant, chatter, system, user


def histories(memory):
    chats = map(memory.conversation, memory.conversations())
    return [(chat.id, chat.outline(), chat.messages(active=True)) for chat in chats]


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(saved_refs, "BLOCK", 16)
    return InMemoryStore()


def test_edits_rollovers_summaries_and_forgetting_come_back_the_same(store):
    with Memory.open(store=store, embedder=None) as memory:
        one, two = memory.conversation("one"), memory.conversation("two")
        said = one.extend([system("Be brief."), *chatter(30)])
        two.sync([user("Ready?", id="a"), assistant("Yes."), *chatter(9)])
        two.sync([user("Ready?", id="a"), assistant("Not yet.")])
        one.context(300)
        memory.conversation("three", continues="two").extend(chatter(20))
        memory.forget(said[5].id)
        one.extend(chatter(40, start=30))
        expected = histories(memory)
    assert len(list(store.segments("default", saved_refs.PRODUCER))) > 4
    with Memory.open(store=store, embedder=None) as memory:
        assert histories(memory) == expected
        assert memory.conversation("two").extend([user("Ready?", id="a")]) == expected[1][2][:1]


def test_reopening_decodes_few_messages(store, monkeypatch):
    with Memory.open(store=store, embedder=None) as memory:
        memory.conversation("chat").extend(chatter(200))
    decoded, decode = [], codec.decode
    monkeypatch.setattr(codec, "decode", lambda *row: decoded.append(row) or decode(*row))
    with Memory.open(store=store, embedder=None) as memory:
        assert len(memory.conversation("chat").outline().messages) == 200
    assert len(decoded) < 20
