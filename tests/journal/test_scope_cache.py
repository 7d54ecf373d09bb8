import os

import pytest

from lossless_memory import InvalidInput, Memory, NotFound, StoreError
from lossless_memory.config import StoreConfig
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.scope_cache import ScopeCache
from lossless_memory_inmemory import InMemoryStore
from tests.support import chatter, user


def fill(journal):
    """Write about 0.4 MB."""
    journal.commit(lambda _: [Message(conversation="c", raw=user("x" * 40_000)) for _ in range(10)])


def test_nothing_crosses_from_one_scope_to_another(url):
    names = ["Ana", "ana", "../ana", "a' OR 'b'='b", "集群 🙂"]
    with Memory.open(url, embedder=None) as memory:
        said = [memory.scope(n).conversation("chat").append(user(f"tea {n}")) for n in names]
        assert memory.scopes() == sorted(names)
        assert memory.conversations() == []
        for name, message in zip(names, said, strict=True):
            assert [hit.id for hit in memory.scope(name).recall("tea")] == [message.id]
            with pytest.raises(NotFound):
                memory.get(message.id)


@pytest.mark.parametrize("name", ["", " ", "a\nb", "\ud83d", "x" * 513, 7, None])
def test_a_bad_name_is_refused(memory, name):
    for call in (memory.scope, memory.conversation):
        with pytest.raises(InvalidInput):
            call(name)


def test_the_scopes_idle_for_longest_are_evicted_by_bytes():
    scopes = ScopeCache(InMemoryStore(), StoreConfig(cache_mb=1))
    for name in "abc":
        fill(scopes.journal(name))
        with scopes.journal("a").read():
            pass
    assert [journal.scope for journal in scopes.loaded()] == ["c", "a"]
    with scopes.journal("b").read() as view:
        assert view.head == 10


def test_a_scope_in_use_is_never_evicted():
    scopes = ScopeCache(InMemoryStore(), StoreConfig(cache_mb=0))
    with scopes.journal("held").read() as view:
        fill(scopes.journal("other"))
        with scopes.journal("held").read() as again:
            assert again is view


def test_scopes_that_were_only_looked_at_do_not_pile_up():
    scopes = ScopeCache(InMemoryStore(), StoreConfig(cache_mb=1))
    for n in range(1_000):
        with scopes.journal(str(n)).read():
            pass
    assert len(scopes.loaded()) < 200


def test_eviction_changes_no_answer(url):
    with Memory.open(url, config={"store": {"cache_mb": 0}}, embedder=None) as memory:
        answers = []
        for name in "abab":
            scope = memory.scope(name)
            chat = scope.conversation("chat")
            chat.sync(chatter(60))
            hits = [(hit.id, hit.score) for hit in scope.recall("depot 3", kinds="message")]
            answers.append((chat.context(600).messages, [id for id, _ in hits]))
    assert answers[:2] == answers[2:]


def test_a_memory_from_before_a_fork_says_what_to_do(memory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", lambda: -1)
        with pytest.raises(StoreError, match="spawn"):
            memory.conversations()
