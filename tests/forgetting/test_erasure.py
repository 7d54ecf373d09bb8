"""What a forget takes with it, and what it leaves."""

import json

import pytest

from lossless_memory import InvalidInput, Memory, NotFound, StoreError
from lossless_memory.forgetting import cascade, erasure
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.notes import Note
from lossless_memory.protocols import Row
from lossless_memory_inmemory import InMemoryStore
from tests.support import calling, chatter, result, user


@pytest.fixture
def store():
    return InMemoryStore()


@pytest.fixture
def memory(store):
    with Memory.open(store=store, embedder=None) as opened:
        yield opened


def payloads(store):
    return "\n".join(row.payload for row in store.read("default", 0, 10**6))


def test_a_summary_goes_with_its_background_and_with_what_it_replaces(store):
    def summary(source, **links):
        fields = {"depth": 0, "since": source.at, "messages": 1, "budget": 9, "model": "m"}
        return Summary(conversation="c", text="s", sources=(source.id,), **fields, **links)

    one, two = (Message(conversation="c", raw=user(text)) for text in "12")
    first, apart = summary(one), summary(two)
    second = summary(two, background=(first.id,))
    repaired = summary(two, replaces=second.id)
    journal = Journal(store)
    journal.commit(lambda _: [one, two, first, apart, second, repaired])
    receipt = erasure.erase(journal, lambda view: cascade.named(view, [one.id, one.id], {}))
    assert receipt.ids == (one.id, first.id, second.id, repaired.id)
    assert receipt.counts == {"message": 1, "summary": 3}


def test_a_record_of_a_later_version_goes_with_its_source(store, memory):
    note = memory.remember("x")
    row = Row(2, 2, "new_1", "novel", 0, 0, f'{{"sources":["{note.id}"],"words":"secret"}}')
    store.commit("default", [row], 1)
    assert memory.forget(note.id).counts == {"note": 1, "novel": 1}
    assert "secret" not in payloads(store)


def test_the_cascade_takes_in_what_a_rival_commits_meanwhile(store):
    journal, rival = Journal(store), Journal(store)
    (note,) = journal.commit(lambda _: [Note(text="x")])

    def select(view):
        if view.head == 1:
            rival.commit(lambda _: [Note(text="derived", sources=(note.id,))])
        return cascade.named(view, [note.id], {})

    assert erasure.erase(journal, select).counts == {"note": 2}


def test_forgetting_a_replacement_revives_nothing_and_takes_the_reason(store, memory):
    old, new = memory.remember("Porto", at="2020-01-01"), memory.remember("Lisbon")
    memory.supersede(old.id, new.id, reason="moved to Lisbon", at="2021-01-01")
    memory.forget(new.id)
    assert "Lisbon" not in payloads(store)
    with Memory.open(store=store, embedder=None) as reopened:
        assert (reopened.notes(), reopened.notes(as_of="2020-06-01")) == ([], [old])
        assert [(event.by, event.reason) for event in reopened.provenance(old.id).chain] == [
            (None, "")
        ]
        reopened.restore(old.id)
    assert memory.notes() == [old]


def test_what_a_repeat_added_goes_with_the_repeat_s_source(memory):
    note, said = memory.remember("likes tea"), memory.conversation("c").append(user("oolong"))
    memory.remember("likes tea", tags="oolong", sources=said.id)
    memory.forget(said.id)
    assert memory.notes() == [note]
    assert not memory.recall("tea", tags="oolong")


def test_a_forgotten_scope_stays_empty_when_a_host_or_a_file_replays_it(memory, tmp_path):
    def replay():
        added = memory.conversation("c").sync(history[:2])
        added += memory.conversation("d", continues="c").sync(history)
        return len(added) + memory.import_file(path)[0].added

    history, path = chatter(3), tmp_path / "log.jsonl"
    path.write_text("\n".join(map(json.dumps, chatter(4))))
    assert replay() == memory.forget_scope().counts["message"] == 7
    assert (replay(), memory.activity()) == (0, [])


def test_a_forgotten_message_on_an_abandoned_branch_stays_forgotten(memory, chat):
    history = [*chatter(2), user("secret")]
    chat.sync(history)
    chat.sync([*history[:2], user("edited")])
    memory.forget_scope()
    assert chat.sync(history) == []


def test_the_excerpt_that_a_host_still_holds_is_not_stored(store, memory, chat):
    said = chat.extend([user("hi"), calling("a"), result("a", "secret " * 5000), user("ok")])
    held = chat.context(900).messages
    assert "secret" in json.dumps(held)
    memory.forget(said[2].id)
    assert [message.text for message in chat.sync([*held, user("next")])] == ["next"]
    assert "secret" not in payloads(store)


def test_a_dry_run_shows_the_cascade_and_writes_nothing(store, memory):
    said = memory.conversation("c").append(user("hello"))
    note, head = memory.remember("greets", sources=said.id), store.head("default")
    for planned in (memory.forget(said.id, dry_run=True), memory.forget_scope(dry_run=True)):
        assert (planned.ids, store.head("default")) == ((said.id, note.id), head)
        assert str(planned).startswith("Would forget message: 1, note: 1.")
    receipt = str(memory.forget(said.id)).lower()
    assert all(word in receipt for word in ("exports", "backups", "provider", "fingerprint"))


def test_a_bad_id_erases_nothing(store, memory):
    note, theirs = memory.remember("mine"), memory.scope("other").remember("theirs")
    for id in ("a' OR 'b'='b", theirs.id):
        with pytest.raises(NotFound):
            memory.forget(note.id, id)
    gone = memory.remember("gone")
    memory.forget(gone.id)
    tombstone = store.read("default", 2, 1)[0]
    for id in (None, 7, tombstone.id):
        with pytest.raises(InvalidInput):
            memory.forget(note.id, id)
    assert memory.forget().ids == memory.forget(gone.id).ids == ()
    assert memory.notes() == [note]


def test_a_failed_purge_is_reported_and_a_repeat_finishes_it(store, memory, monkeypatch):
    def full(scope, seqs):
        raise StoreError("The disk is full.")

    note = memory.remember("secret")
    with monkeypatch.context() as patched:
        patched.setattr(store, "purge", full)
        with pytest.raises(StoreError, match=r"may still be in the store's files.*disk is full"):
            memory.forget(note.id)
    assert (memory.notes(), memory.doctor().ok) == ([], False)
    assert "secret" in payloads(store)
    memory.forget(note.id)
    assert memory.doctor().ok
    assert "secret" not in payloads(store)


@pytest.mark.parametrize("how", ["id", "conversation", "age"])
def test_a_stored_result_of_our_tools_goes_with_what_it_quotes(memory, chat, how):
    said = memory.conversation("old").append(user("I take lithium.", at="2020-01-01"))
    found = json.dumps(memory.tools().call("recall", {"query": "lithium"}))
    ours = calling("a")
    ours["tool_calls"][0]["function"]["name"] = "recall"
    stored = chat.extend([ours, result("a", found), calling("b"), result("b", f"Saw {said.id}.")])
    forget = {
        "id": lambda: memory.forget(said.id),
        "conversation": memory.conversation("old").forget,
        "age": lambda: memory.forget(before="2021-01-01"),
    }[how]
    assert forget().ids == (said.id, stored[1].id)
    assert not memory.grep("lithium")
