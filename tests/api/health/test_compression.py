from lossless_memory import Memory
from lossless_memory.journal.scope_cache import open_store
from tests.support import chatter


def test_status_counts_only_what_changed_and_agrees_with_a_fresh_one():
    store = open_store("memory://")
    with Memory.open(store=store, embedder=None) as memory:
        chat = memory.conversation("0")
        for n in range(1, 5):
            chat.extend(chatter(40, 40 * n))
            assert chat.compact(600).summaries
            if n == 3:
                memory.forget(chat.messages()[0].id)
            with Memory.open(store=store, embedder=None) as fresh:
                assert memory.status() == fresh.status()
            chat = memory.conversation(str(n), continues=chat.id)
        assert memory.status().compression > 2
        chat.extend(chatter(1))
        counted, count = [], memory._runtime.count
        memory._runtime.count = lambda text: counted.append(text) or count(text)
        memory.status()
        assert set(counted) == {chatter(1)[0]["content"]}
