import copy
import io
import json
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lossless_memory import Conflict, IncompatibleStore, InvalidInput, Memory, NotFound
from lossless_memory.forgetting import erasure
from lossless_memory.journal import backup
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import add, read_all
from lossless_memory_inmemory import InMemoryStore
from tests.support import url_for, user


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
            erasure.forget(journal, lambda _: [notes[0].id, notes[6].id])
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
