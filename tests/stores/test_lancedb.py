import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pyarrow as pa
import pytest

from lossless_memory.config import StoreConfig
from lossless_memory.errors import HeadMoved, IncompatibleStore, InvalidInput
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import add, make_rows, read_all, segment
from lossless_memory_lancedb import LanceDBStore
from lossless_memory_lancedb.journal_table import JournalTable
from lossless_memory_lancedb.location import Location


@pytest.fixture
def url(tmp_path):
    return f"lancedb://{tmp_path}/store"


@pytest.fixture
def lockless(url):
    """Opens the folder as if it were a bucket, where only Lance's own commits keep order."""

    def open_store():
        location = Location(url, StoreConfig())
        location.folder = None
        return LanceDBStore(location)

    return open_store


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def before_next(monkeypatch, owner, name, rival):
    """Let `rival` run in the middle of a call, just before that next uses `owner.name`."""
    original = getattr(owner, name)

    def interrupted(*arguments, **keywords):
        monkeypatch.setattr(owner, name, original)
        rival()
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, interrupted)


def test_upkeep_keeps_single_commits_near_a_batch(tmp_path):
    texts = [f"{n:x}" * 300 for n in range(4096, 4096 + 76)]
    for name, commits in {"batch": [texts], "single": [[text] for text in texts]}.items():
        with closing(open_store(f"lancedb://{tmp_path}/{name}")) as store:
            for commit in commits:
                add(store, "s", *commit)
            assert len(list((tmp_path / name).rglob("data/*"))) <= 32
    batch, single = (sum(map(len, files(tmp_path / name).values())) for name in ("batch", "single"))
    assert single < 2 * batch


def test_every_table_is_synced_to_disk(url):
    # LanceDB ignores the option on a connection, and does not sync without it.
    with closing(open_store(url)) as creator, closing(open_store(url)) as opener:
        for store in (creator, opener):
            add(store, "s", "a")
            options = store._shard("s")._journal._table.initial_storage_options()
            assert options["local_fsync"] == "true"


def cut(pattern):
    def damage(table):
        path = min(table.glob(pattern))  # The newest manifest sorts first.
        path.write_bytes(path.read_bytes()[:40])

    return damage


DAMAGE = {
    "a cut-off manifest": cut("_versions/*.manifest"),
    "a cut-off data file": cut("data/*"),
    "no data": lambda table: shutil.rmtree(table / "data"),
    "no manifests": lambda table: shutil.rmtree(table / "_versions"),
    "no table": shutil.rmtree,
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_journal_is_reported_and_left_alone(url, tmp_path, kind):
    with closing(open_store(url)) as store:
        add(store, "s", "a")
        neighbours = add(store, "t", "b")
    DAMAGE[kind](next(tmp_path.rglob("s-*/journal-*")))
    before = files(tmp_path)
    with closing(open_store(url)) as store:
        for call in [lambda: read_all(store, "s"), lambda: store.commit("s", make_rows(0, "c"), 0)]:
            with pytest.raises(IncompatibleStore, match="damaged"):
                call()
        assert read_all(store, "t") == neighbours
    assert files(tmp_path) == before


@pytest.mark.parametrize("kind", DAMAGE)
def test_damaged_segments_are_discarded(url, tmp_path, kind):
    with closing(open_store(url)) as store:
        add(store, "s", "a", "b")
        store.save_segment("s", segment(1, 1))
    DAMAGE[kind](next(tmp_path.rglob("segments.lance")))
    with closing(open_store(url)) as store:
        assert store.segments("s", "p") == []
        store.save_segment("s", segment(2, 2))
        assert store.segments("s", "p") == [segment(2, 2)]


@pytest.mark.parametrize("purges", [0, 1, 2])
def test_without_a_lock_a_late_commit_loses_and_leaves_no_bytes(
    lockless, tmp_path, monkeypatch, purges
):
    slow, quick = lockless(), lockless()
    rows = add(quick, "s", "a", "b")

    def overtake():
        rows.extend(add(quick, "s", "c"))
        for index in range(purges):
            quick.purge("s", [index + 1])
            rows[index] = rows[index].blanked()

    before_next(monkeypatch, JournalTable, "_insert", overtake)
    with pytest.raises(HeadMoved):
        slow.commit("s", make_rows(2, "loser-marker", "d"), 2)
    assert read_all(slow, "s") == rows
    quick.purge("s", [3])
    assert b"loser-marker" not in b"".join(files(tmp_path).values())


def test_without_a_lock_a_commit_that_a_purge_carried_on_counts_once(lockless, monkeypatch):
    writer, purger = lockless(), lockless()
    [first] = add(writer, "s", "a")
    insert = JournalTable._insert

    def insert_then_purge(*arguments):
        monkeypatch.setattr(JournalTable, "_insert", insert)
        won = insert(*arguments)
        purger.purge("s", [1])
        return won

    monkeypatch.setattr(JournalTable, "_insert", insert_then_purge)
    writer.commit("s", rows := make_rows(1, "b"), 1)
    assert read_all(purger, "s") == [first.blanked(), *rows]


def test_a_commit_whose_answer_was_lost_is_settled(lockless, monkeypatch):
    store, insert = lockless(), JournalTable._insert

    def insert_then_fail(*arguments):
        insert(*arguments)
        raise RuntimeError("error sending request")

    monkeypatch.setattr(JournalTable, "_insert", insert_then_fail)
    store.commit("s", rows := make_rows(0, "a"), 0)
    assert read_all(store, "s") == rows


def test_without_a_lock_a_slow_creation_overwrites_nothing(lockless):
    location, schema = lockless()._location, pa.schema([("a", pa.int64())])
    db, writing, overtaken = location.connect(), Event(), Event()

    def batches():
        yield from [pa.record_batch([range(10_000)], schema=schema)] * 30
        writing.set()
        overtaken.wait(60)

    with ThreadPoolExecutor(1) as pool:
        data = pa.RecordBatchReader.from_batches(schema, batches())
        slow = pool.submit(location.create, db, "t", schema, data)
        assert writing.wait(60)
        location.create(db, "t", schema).add([{"a": -1}])
        overtaken.set()
        assert slow.result().to_arrow()["a"].to_pylist() == [-1]


def test_without_a_lock_upkeep_bounds_the_files_and_a_stale_reader_follows(
    lockless, tmp_path, monkeypatch
):
    monkeypatch.setattr("lossless_memory_lancedb.journal_table._ROLL_VERSIONS", 16)
    writer, reader = lockless(), lockless()
    rows = add(writer, "s", "first")
    assert reader.head("s") == 1
    for _ in range(36):
        rows += add(writer, "s", "more")
    assert len(list(tmp_path.rglob("data/*"))) < 10
    assert read_all(reader, "s") == rows


def test_commits_leave_nothing_in_lances_index_cache(url, monkeypatch):
    monkeypatch.setattr("lossless_memory_lancedb.location._METADATA_CACHE", 0)
    location = Location(url, StoreConfig())
    with closing(LanceDBStore(location)) as store:
        for _ in range(40):
            add(store, "s", "more")
        assert location._session.approx_num_items == 0
        assert location._indexed_session.approx_num_items == 0


@pytest.mark.parametrize("url", ["s3://", "s3://key:hunter2@bucket/a", "s3://bucket/a?key=hunter2"])
def test_an_s3_url_holds_no_keys(url):
    with pytest.raises(InvalidInput, match=r"store\.options") as refusal:
        open_store(url)
    assert "hunter2" not in str(refusal.value)
