import copy
import io
import json
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lossless_memory import Conflict, IncompatibleStore, InvalidInput, Memory, NotFound, StoreError
from lossless_memory.forgetting import cascade, erasure
from lossless_memory.journal import backup, view_snapshots
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import add, read_all
from lossless_memory_inmemory import InMemoryStore
from tests.support import chatter, url_for, user


def everything(store):
    return {scope: read_all(store, scope) for scope in store.scopes()}


def dumped(store, **options):
    backup.dump(store, out := io.BytesIO(), **options)
    return out.getvalue()


def restored(data, **options):
    store = InMemoryStore()
    backup.restore(lambda: store, io.BytesIO(data), **options)
    return store


def remember(journal, *texts):
    return journal.commit(lambda _: [Note(text=text) for text in texts])


@pytest.fixture
def store():
    store = InMemoryStore()
    remember(Journal(store, "a"), "one", "a\0b\ud83d \u2028\n🙂")
    remember(Journal(store, "a"), "three")
    remember(Journal(store, "b"), "four")
    return store


def test_moving_between_backends_changes_no_answer(tmp_path):
    def answers(store):
        with Memory.open(store=store, embedder=None) as memory:
            return (
                memory.conversation("c").context(300).messages,
                [(hit.id, hit.text) for hit in memory.recall("ferry to Porto")],
                [memory.provenance(note.id) for note in memory.notes()],
            )

    with (
        closing(open_store(tmp_path / "first.duckdb")) as first,
        closing(open_store(url_for("lancedb", tmp_path))) as second,
        closing(open_store(tmp_path / "third.duckdb")) as third,
    ):
        with Memory.open(store=first, embedder=None) as memory:
            texts = [f"Message {n} is about the ferry to Porto. \ud83d" for n in range(40)]
            said = memory.conversation("c").extend(map(user, texts))
            notes = [memory.remember(each.text, sources=each.id) for each in said[:2]]
            memory.consolidate([note.id for note in notes], "takes the ferry")
            memory.forget(said[5].id)
            memory.scope("other").remember("likes tea", metadata={"x": [1e-7, 10**30]})
        expected = answers(first)
        backup.copy(first, lambda: second)
        backup.dump(second, tmp_path / "dump.jsonl")
        counts = backup.restore(lambda: third, tmp_path / "dump.jsonl")
        assert counts == {scope: first.head(scope) for scope in ("default", "other")}
        assert everything(first) == everything(second) == everything(third)
        assert answers(second) == answers(third) == expected


def test_a_dump_is_json_lines_and_survives_an_editors_line_ends(store):
    data = dumped(store)
    header, scope, row, *_, end = map(json.loads, data.split(b"\n")[:-1])
    assert (header, scope) == ({"lossless_memory": "dump", "format": 1}, {"scope": "a"})
    assert list(row) == ["seq", "commit", "id", "type", "at", "recorded_at", "payload"]
    assert (row["payload"], list(end)) == ({"text": "one"}, ["sha256"])
    saved = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n")
    assert everything(restored(saved)) == everything(store)


def test_scopes_can_be_chosen(store):
    assert restored(dumped(store), scopes="b").scopes() == ["b"]
    assert restored(dumped(store, scopes=["b"])).scopes() == ["b"]
    assert restored(dumped(InMemoryStore())).scopes() == []
    with pytest.raises(NotFound, match="'c'"):
        dumped(store, scopes=["c"])


def test_a_scope_that_has_records_is_refused_before_anything_is_written(store):
    rows = add(target := InMemoryStore(), "b", "mine")
    with pytest.raises(Conflict, match="'b'"):
        backup.copy(store, lambda: target)
    with pytest.raises(Conflict, match="'b'"):
        backup.restore(lambda: target, io.BytesIO(dumped(store)))
    assert everything(target) == {"b": rows}


@given(data=st.data())
def test_a_damaged_dump_is_refused_whole(store, data):
    good = dumped(store)
    start = data.draw(st.integers(0, len(good) - 2))
    stop = data.draw(st.integers(start, len(good)) | st.just(len(good)))
    filler = data.draw(st.binary(max_size=3) | st.sampled_from([b"null", b"[]", b"9" * 30]))
    target = InMemoryStore()
    with suppress(InvalidInput, IncompatibleStore):
        backup.restore(lambda: target, io.BytesIO(good[:start] + filler + good[stop:]))
        assert everything(target) == everything(store)
        return
    assert target.scopes() == []


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda data: data[: data.rindex(b'{"sha')], InvalidInput, "line 7: it is cut off"),
        (lambda data: data.replace(b"three", b"tree"), InvalidInput, "checksum"),
        (lambda data: data + data, InvalidInput, "after its end"),
        (lambda data: b'{"role": "user"}\n', InvalidInput, "not a dump"),
        (lambda data: data.replace(b'"format":1', b'"format":2'), IncompatibleStore, "Upgrade"),
    ],
)
def test_the_refusal_names_the_cause(store, change, error, words):
    with pytest.raises(error, match=words):
        restored(change(dumped(store)))


def test_a_dump_is_private_and_replaces_only_a_dump_and_only_when_whole(store, tmp_path):
    def interrupt(done, total):
        raise KeyboardInterrupt

    backup.dump(store, path := tmp_path / "dump", scopes="b")
    backup.dump(store, path)
    with pytest.raises(KeyboardInterrupt):
        backup.dump(store, path, scopes="b", progress=interrupt)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], dumped(store))
    assert path.stat().st_mode & 0o077 == 0
    path.write_text("my thesis")
    with pytest.raises(InvalidInput, match="not an earlier dump"):
        backup.dump(store, path)
    with pytest.raises(InvalidInput, match="Cannot read"):
        backup.restore(lambda: store, tmp_path / "missing")


def test_what_is_forgotten_stays_out_even_before_its_purge():
    journal = Journal(InMemoryStore())
    secret, _ = remember(journal, "secret", "kept")
    journal.commit(lambda _: [Tombstone(target=secret.id, was="note")])
    assert (b"secret" in dumped(journal.store), b"kept" in dumped(journal.store)) == (False, True)


@pytest.mark.parametrize("way", ["copy", "dump"])
@pytest.mark.parametrize("moment", range(8))
def test_a_backup_beside_writers_and_a_forget_is_a_state_that_was(way, moment, monkeypatch):
    monkeypatch.setattr(backup, "_PAGE", 2)
    store, reads = InMemoryStore(), iter(range(99))
    source = copy.copy(store)  # The same rows, but the writers do not go through its `read`.
    journal, read = Journal(store), store.read
    notes = [note for n in range(4) for note in remember(journal, f"secret {n}", f"kept {n}")]

    def read_beside_writers(*arguments):
        remember(journal, "later", "and later")
        if next(reads) == moment:
            erasure.erase(journal, lambda view: cascade.named(view, [notes[0].id, notes[6].id], {}))
        return read(*arguments)

    monkeypatch.setattr(source, "read", read_beside_writers)
    if way == "copy":
        target = InMemoryStore()
        backup.copy(source, lambda: target)
    else:
        target = restored(dumped(source))
    rows = read_all(target, "default")
    assert rows == read("default", 0, len(rows))
    following = read("default", len(rows), 1)
    assert all(row.seq == row.commit for row in following)
    with Journal(target).read() as view:
        assert sorted(view.erased) == [1, 7]
        assert not view.awaits_tombstones


def seen(memory):
    chat = memory.conversation("c")
    return (
        chat.messages(),
        memory.notes(include_retired=True),
        [hit.id for hit in memory.recall("order 1003 from the depot")],
        chat.context(400).messages,
        memory.status().forgotten,
    )


def fill(memory):
    said = memory.conversation("c").extend(chatter(30))
    memory.remember("Takes the ferry.", sources=said[0].id)
    memory.forget(said[9].id)
    memory.conversation("c").context(400)


def overwrite(store, data):
    return backup.overwrite(lambda: store, io.BytesIO(data), "default")


def check_overwriting(store):
    """A backup brings a scope back for an open worker and a new one, as often as is needed."""
    with Memory.open(store=store, embedder=None) as worker:
        fill(worker)
        worker.scope("other").remember("Stays.")
        expected, data = seen(worker), dumped(store)
        for _ in range(2):
            worker.forget_scope()
            worker.remember("Written after the backup.")
            overwrite(store, data)
            with Memory.open(store=store, embedder=None) as new:
                assert seen(worker) == seen(new) == expected
                assert new.doctor().ok
        assert all("after the backup" not in row.payload for row in read_all(store, "default"))
        assert [note.text for note in worker.scope("other").notes()] == ["Stays."]
        worker.conversation("c").append(user("Back again."))
        worker.forget(expected[0][0].id)
        assert (worker.notes(), worker.doctor().ok) == ([], True)
        expected = seen(worker)
        with Memory.open(store=restored(dumped(store)), embedder=None) as moved:
            assert seen(moved) == expected
            assert moved.doctor().ok


def test_a_scope_is_overwritten_under_an_open_worker(url):
    with closing(open_store(url)) as store:
        check_overwriting(store)


def test_overwriting_leaves_no_saved_snapshot_that_misleads(monkeypatch):
    monkeypatch.setattr(view_snapshots, "BLOCK", 8)
    store = InMemoryStore()
    with Memory.open(store=store, embedder=None) as memory:
        fill(memory)
        expected, data = seen(memory), dumped(store)
        memory.forget_scope()

    def save_snapshots():
        with Journal(store).read() as view:
            segments = list(iter(lambda: view_snapshots.take_unsaved(view), None))
        for segment in segments:
            store.save_segment("default", segment)
        return segments

    stale = save_snapshots()
    overwrite(store, data)
    for segment in stale:  # As a worker does that saves late, and dies before it checks.
        store.save_segment("default", segment)
    for _ in range(2):
        with Memory.open(store=store, embedder=None) as memory:
            assert seen(memory) == expected
        save_snapshots()


@pytest.mark.parametrize("failing", ["commit", "purge"])
def test_a_failed_overwrite_leaves_the_scope_as_it_was_or_whole(failing, monkeypatch):
    def fail(*_):
        raise StoreError("The disk is full.")

    store = InMemoryStore()
    with Memory.open(store=store, embedder=None) as memory:
        fill(memory)
        expected, data = seen(memory), dumped(store)
        memory.remember("Written after the backup.")
        before = everything(store)
        with pytest.raises(InvalidInput, match="cut off"):
            overwrite(store, data[:-90])
        monkeypatch.setattr(store, failing, fail)
        with pytest.raises(StoreError, match="disk is full"):
            overwrite(store, data)
        monkeypatch.undo()
        if failing == "commit":
            assert everything(store) == before
            return
        assert seen(memory) == expected
        assert b"after the backup" not in dumped(store)
    with Memory.open(store=store, embedder=None) as memory:
        assert seen(memory) == expected  # Its first use finishes the purge.
    assert all("after the backup" not in row.payload for row in read_all(store, "default"))
