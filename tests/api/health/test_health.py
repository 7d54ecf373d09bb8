import json

import attrs
import pytest

from lossless_memory import Memory, Reply, StoreError
from lossless_memory_inmemory import InMemoryStore
from tests.support import chatter, user


class Fallible(InMemoryStore):
    """A store whose rows can be damaged, and whose purge can fail."""

    can_purge = True

    def purge(self, scope, seqs):
        if not self.can_purge:
            raise StoreError("The disk is read-only.")
        super().purge(scope, seqs)

    def damage(self, id, change):
        rows = self._rows["default"]
        rows[:] = [change(row) if row.id == id else row for row in rows]


def edited(**changes):
    def change(row):
        fields = json.loads(row.payload)
        fields |= {name: new(fields[name]) for name, new in changes.items()}
        return row._replace(payload=json.dumps(fields))

    return change


@pytest.fixture
def store():
    return Fallible()


@pytest.fixture
def memory(store):
    with Memory.open(store=store, embedder=None) as opened:
        yield opened


def test_a_sound_store_has_no_problems_and_the_doctor_writes_nothing(url):
    with Memory.open(url, embedder=None) as memory:
        assert memory.doctor().ok
        chat = memory.conversation("chat")
        first, second, *_ = chat.extend(chatter(200))
        memory.supersede(memory.remember("Depot 1", sources=[first.id, second.id]).id)
        chat.context(600)
        memory.forget(first.id)
        memory.conversation("next", continues="chat").context(600)
        before = memory.status()
        assert attrs.astuple(memory.doctor(repair=True)) == ((), ())
        assert memory.status() == before


@pytest.mark.parametrize(
    ("victim", "change", "problem"),
    [
        ("message", lambda row: row._replace(payload="{"), "cannot be read"),
        ("message", lambda row: row._replace(seq=row.seq + 1), "is damaged"),
        ("message", lambda row: row.blanked(), "A row is blank"),
        ("message", edited(parent=lambda _: "msg_0"), "follows msg_0, which is missing"),
        ("note", edited(sources=lambda _: ["msg_0"]), "derives from msg_0, which is missing"),
        ("summary", edited(sources=lambda ids: ids[:-1]), "does not cover what it says"),
        ("summary", edited(sources=lambda ids: [*ids[:2], *ids[:-2]]), "does not cover"),
        ("summary", edited(sources=lambda ids: [ids[0], *ids[:0:-1]]), "each message once"),
    ],
    ids=["unreadable", "gap", "blank", "parent", "source", "count", "overlap", "order"],
)
def test_damage_is_found_and_never_passed_off_as_repaired(memory, store, victim, change, problem):
    chat = memory.conversation("chat")
    message = chat.extend(chatter(40))[3]
    records = message, memory.remember("Depot 3", sources=message.id), chat.context(600).items[0]
    assert memory.doctor().ok
    store.damage(next(record.id for record in records if record.type == victim), change)
    for repair in (False, True):
        assert problem in " ".join(memory.doctor(repair=repair).problems)


def test_an_unfinished_purge_is_found_and_finished(memory, store):
    secret = memory.conversation("chat").append(user("The code is zanzibar"))
    store.can_purge = False
    with pytest.raises(StoreError):
        memory.forget(secret.id)
    assert "still be in the store's files" in memory.doctor().problems[0]
    assert memory.status().pending["purges"] == 1
    assert "read-only" in memory.doctor(repair=True).problems[-1]

    store.can_purge = True
    diagnosis = memory.doctor(repair=True)
    assert (diagnosis.ok, len(diagnosis.repaired)) == (True, 1)
    assert "zanzibar" not in repr(store.read("default", 0, 10))


def test_marked_summaries_are_written_again_leaves_first(store):
    with Memory.open(store=store, embedder=None, llm=lambda _: "") as memory:
        memory.conversation("chat").extend(chatter(300))
        marked = memory.conversation("chat").compact(600).summaries
    with Memory.open(store=store, embedder=None) as memory:
        assert "with a model configured" in memory.doctor(repair=True).problems[0]

    class Summarizer:
        def summarize(self, request):
            requests.append(request)
            return "Mended."

    requests = []
    with Memory.open(store=store, embedder=None, summarizer=Summarizer()) as memory:
        assert memory.status().pending["repairs"] == len(marked)
        assert memory.doctor(repair=True).ok
        assert memory.status().summaries == 2 * len(marked)
    condensed = [request.text for request in requests if request.depth]
    assert condensed
    assert {word for text in condensed for word in text.split()} == {"Mended."}


def test_missing_vectors_are_found_and_filled_in(store):
    def embed(texts):
        if not online:
            raise OSError("No network.")
        return [[1.0, len(text)] for text in texts]

    online = False
    with Memory.open(store=store, embedder=embed) as memory:
        memory.conversation("chat").extend(chatter(5))
        assert memory.status().pending["vectors"] == 5
        assert not memory.doctor().ok
        assert not memory.doctor(repair=True).ok
        online = True
        assert memory.doctor(repair=True).ok
        memory.conversation("chat").extend(chatter(60))
        assert memory.conversation("chat").compact(600).summaries
        assert memory.embed_pending() == memory.status().pending["vectors"] == 0


def test_a_damaged_index_is_found_and_rebuilt(store):
    with Memory.open(store=store, embedder=lambda texts: [[1.0, 2.0]] * len(texts)) as memory:
        memory.conversation("chat").extend(chatter(2_000))
        memory.recall("depot")
    for producer in store.producers("default"):
        for segment in store.segments("default", producer):
            store.save_segment("default", attrs.evolve(segment, data=segment.data[::-1]))
    with Memory.open(store=store, embedder=lambda texts: [[1.0, 2.0]] * len(texts)) as memory:
        assert not memory.doctor().ok
        assert memory.doctor(repair=True).ok
        assert memory.recall("order 1003")[0].text.startswith("Turn 3:")


def test_a_damaged_segment_of_the_profile_is_found_too(store):
    with Memory.open(store=store, embedder=None) as memory:
        memory.conversation("chat").extend(chatter(1_100))
        memory.profile()
        [producer] = (name for name in store.producers("default") if "statements" in name)
        for segment in list(store.segments("default", producer)):
            store.save_segment("default", attrs.evolve(segment, data=segment.data[::-1]))
        assert not memory.doctor().ok
        assert memory.doctor(repair=True).ok


def test_a_model_that_cannot_be_asked_is_a_problem():
    config = {"llm": {"max_calls_per_hour": 1}}
    with Memory.open("memory://", config=config, embedder=None, llm=lambda _: "Done.") as memory:
        memory.conversation("chat").extend(chatter(200))
        memory.conversation("chat").context(600)
        assert "max_calls_per_hour" in " ".join(memory.doctor().problems)


def test_status_counts_what_the_scope_holds():
    reply = Reply("They went through the orders.", "real-7b", input_tokens=90, output_tokens=7)
    with Memory.open("memory://", embedder=None, llm=lambda _: reply) as memory:
        chat = memory.conversation("chat")
        first, *_ = chat.extend(chatter(300))
        memory.forget(first.id)
        memory.remember("Depot 3 is closed")
        written = chat.compact(600).summaries
        status, empty = memory.status(), memory.scope("other").status()
    assert (status.conversations, status.messages, status.notes, status.forgotten) == (1, 299, 1, 1)
    assert status.summaries == len(written) == status.models["real-7b"].calls
    assert status.models["real-7b"].output_tokens == 7 * len(written)
    assert status.depth == max(summary.depth for summary in written) + 1
    assert status.compression > 10
    assert not any(status.pending.values())
    assert (empty.messages, empty.depth, empty.compression, empty.models) == (0, 0, 1.0, {})
