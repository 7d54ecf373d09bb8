"""A large scope opens from snapshots, and reads only the payloads that are asked for."""

import attrs
import pytest

from lossless_memory import Memory, NotFound
from lossless_memory.journal import view_snapshots
from lossless_memory.journal.scope_cache import open_store
from tests.support import chatter


@pytest.fixture
def store(url, monkeypatch):
    monkeypatch.setattr(view_snapshots, "BLOCK", 128)
    opened = open_store(url)
    with Memory.open(store=opened, embedder=None) as memory:
        memory.remember("The depot is in Porto.")
        memory.conversation("chat").extend(chatter(600))
    yield opened
    opened.close()


def everything(store):
    with Memory.open(store=store, embedder=None) as memory:
        assert memory.doctor().ok
        return memory.status(), memory.notes(), memory.conversation("chat").messages()


def without_snapshots(store):
    store.drop_segments("default", view_snapshots.PRODUCER)
    return everything(store)


def test_a_recall_reads_few_of_the_rows(store, monkeypatch):
    asked, read = [], store.read
    monkeypatch.setattr(store, "read", lambda *given: asked.append(given[-1]) or read(*given))
    with Memory.open(store=store, embedder=None) as memory:
        assert memory.recall("1200", k=1)[0].text.startswith("Turn 200:")
    assert sum(asked) < 400


def test_forgotten_records_stay_forgotten(store):
    with Memory.open(store=store, embedder=None) as memory:
        chat = memory.conversation("chat")
        memory.forget(gone := chat.messages()[200].id)
        chat.extend(chatter(100, 600))
    assert len(list(store.segments("default", view_snapshots.PRODUCER))) == 5
    with Memory.open(store=store, embedder=None) as memory, pytest.raises(NotFound, match="forgot"):
        memory.get(gone)
    assert everything(store) == without_snapshots(store)


def test_a_damaged_snapshot_is_passed_over_and_repaired(store):
    before = everything(store)
    segment = list(store.segments("default", view_snapshots.PRODUCER))[1]
    store.save_segment("default", attrs.evolve(segment, data=segment.data[::-1]))
    with Memory.open(store=store, embedder=None) as memory:
        assert memory.conversation("chat").messages() == before[2]
        assert memory.doctor(repair=True).ok
    assert everything(store) == before
