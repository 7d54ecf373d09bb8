"""What both stores on a local disk promise beyond the conformance suite."""

import os
import shutil
import threading
from contextlib import closing

import duckdb
import lancedb
import pytest

from lossless_memory.config import StoreConfig
from lossless_memory.errors import IncompatibleStore, InvalidInput, StoreError
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import add, read_all

on_both = pytest.mark.parametrize("backend", ["duckdb", "lancedb"])


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def foreign_duckdb(path):
    with duckdb.connect(path) as db:
        db.execute("CREATE TABLE journal AS SELECT 1 AS day")


FOREIGN = {
    "text": lambda path: path.write_text("Dear diary\n" * 2000),
    "one byte": lambda path: path.write_text("x"),
    "sqlite": lambda path: path.write_bytes(b"SQLite format 3\0" + bytes(20_000)),
    "folder": lambda path: (path / "photos").mkdir(parents=True),
    "duckdb": foreign_duckdb,
    "lancedb": lambda path: lancedb.connect(path).create_table("mine", [{"a": 1}]),
}


@on_both
@pytest.mark.parametrize("kind", FOREIGN)
def test_something_else_is_refused_and_left_alone(backend, kind, tmp_path):
    FOREIGN[kind](path := tmp_path / "mine.csv")
    before = contents(tmp_path)
    with pytest.raises(IncompatibleStore, match="not a lossless_memory store"):
        open_store(f"{backend}://{path}")
    assert contents(tmp_path) == before


@on_both
@pytest.mark.parametrize("name", ['it\'s a "name"; --', "a%20b#c?d=e", "记忆 *[1]", "a/b/c.json"])
def test_any_path_will_do(backend, name, tmp_path):
    url = f"{backend}://{tmp_path / name}"
    with closing(open_store(url)) as store:
        rows = add(store, "s", "a", "b")
        store.purge("s", [1])
    with closing(open_store(url)) as store:
        assert read_all(store, "s") == [rows[0].blanked(), rows[1]]
    assert (tmp_path / name).exists()


@on_both
@pytest.mark.parametrize("location", ["", " ", ":memory:", "a\0b", "a\ud83d"])
def test_what_is_no_path_is_refused(backend, location):
    with pytest.raises(InvalidInput, match="not a path"):
        open_store(f"{backend}://{location}")


@on_both
def test_a_path_under_a_file_is_a_store_error(backend, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Check its path"):
        open_store(f"{backend}://{tmp_path}/file/store")


@on_both
def test_a_link_and_its_target_are_one_store(backend, tmp_path):
    with closing(open_store(f"{backend}://{tmp_path}/real")) as real:
        (tmp_path / "link").symlink_to(tmp_path / "real")
        with closing(open_store(f"{backend}://{tmp_path}/link")) as link:
            [row] = add(real, "s", "a")
            link.purge("s", [1])
            assert read_all(real, "s") == [row.blanked()]
    assert (tmp_path / "link").is_symlink()


def test_only_the_owner_can_reach_the_files(disk_url, tmp_path):
    umask = os.umask(0)
    try:
        with closing(open_store(disk_url)) as store:
            add(store, "s", "a")
            store.purge("s", [1])
            add(store, "s", "b")
            assert {path.stat().st_mode & 0o077 for path in tmp_path.iterdir()} == {0}
    finally:
        os.umask(umask)


def test_a_closed_store_says_so(disk_url):
    store = open_store(disk_url)
    add(store, "s", "a")
    store.close()
    for call in [store.scopes, lambda: store.head("s"), lambda: store.purge("s", [1])]:
        with pytest.raises(StoreError, match="closed"):
            call()


def test_a_store_that_is_deleted_while_open_is_not_written_to(disk_url, tmp_path):
    with closing(open_store(disk_url)) as store:
        journal = Journal(store)
        journal.commit(lambda _: [Note(text="a")])
        shutil.rmtree(tmp_path)
        with pytest.raises(StoreError):
            journal.commit(lambda _: [Note(text="b")])
    assert not tmp_path.exists()


def test_a_slow_writer_is_not_starved_by_a_quick_one(disk_url):
    done = threading.Event()

    def plan(view):
        done.wait(0.06)
        return [Note(text="slow")]

    def hammer(store):
        while not done.is_set():
            add(store, "default", "quick")

    with closing(open_store(disk_url)) as quick, closing(open_store(disk_url)) as slow:
        thread = threading.Thread(target=hammer, args=(quick,))
        thread.start()
        try:
            journal = Journal(slow, config=StoreConfig(timeout=20))
            stored = [journal.commit(plan)[0].id for _ in range(2)]
        finally:
            done.set()
            thread.join()
        assert len(quick.fetch("default", stored)) == 2
