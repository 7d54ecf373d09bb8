import itertools
import os
import random
import shutil
import subprocess
import sys
from contextlib import closing, suppress
from datetime import UTC, datetime

import duckdb
import psutil
import pytest

from lossless_memory import Memory, Segment
from lossless_memory.config import StoreConfig
from lossless_memory.errors import IncompatibleStore, StoreBusy
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import add, make_rows, read_all, segment
from lossless_memory_duckdb import database, rewrite, wal
from tests.support import assistant, user


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.duckdb"


def select(path, query):
    with duckdb.connect(path, read_only=True) as db:
        db.execute("SET TimeZone = 'Asia/Tokyo'")  # The views' times must stay in UTC.
        return db.execute(query).fetchall()


def test_the_views_show_messages_of_every_shape(path):
    def text(words):
        return {"type": "text", "text": words}

    def result(content):
        return {"type": "tool_result", "tool_use_id": "t", "content": content}

    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    cases = [
        (user("plain", at="2024-01-19T14:30:00Z"), "plain"),
        (user("a\0b\ud83d \\ud83d \\\ud83d 🙂", big=10**40), "a\0b\ufffd \\ud83d \\\ufffd 🙂"),
        (user([text("one"), {"type": "image", "source": {}}, text("two")]), "one\ntwo"),
        (user([result("bare"), result([text("nested")])]), "nested\nbare"),
        (assistant(None, tool_calls=[call]), None),
    ]
    with Memory.open(path, embedder=None) as memory:
        memory.conversation("c").extend([message for message, _ in cases])
    expected = [("c", message["role"], shown) for message, shown in cases]
    assert select(path, "SELECT conversation, role, text FROM messages ORDER BY seq") == expected
    [(at, count)] = select(path, "SELECT first_at, messages FROM conversations")
    assert (at.replace(tzinfo=UTC), count) == (datetime(2024, 1, 19, 14, 30, tzinfo=UTC), 5)


def test_the_views_show_what_was_derived_and_hide_what_is_forgotten(path):
    with Memory.open(path, embedder=None) as memory:
        chat = memory.conversation("c")
        said = chat.extend([user(f"Message {n} is about the ferry to Porto.") for n in range(40)])
        summary = chat.context(300).items[0]
        memory.remember("likes tea", tags=["drink"], sources=[said[0].id], expires_at="2099-01-01")
    with closing(open_store(path)) as store:  # A forget that was killed before its purge.
        Journal(store).commit(lambda _: [Tombstone(target=said[-1].id, was="message")])
        head = store.head("default")
        store.commit("default", [make_rows(head, "")[0]._replace(payload="{no json")], head)
    assert (summary.id, summary.text) in select(path, "SELECT id, text FROM summaries")
    notes = select(
        path, "SELECT kind, text, tags, sources, year(expires_at) FROM notes ORDER BY seq"
    )
    assert notes[0] == ("fact", "likes tea", ["drink"], [said[0].id], 2099)
    assert select(path, "SELECT count(*) FROM messages") == [(39,)]
    for (view,) in select(path, "SELECT view_name FROM duckdb_views() WHERE NOT internal"):
        select(path, f"SELECT * FROM {view}")


def test_a_closed_store_is_one_file_that_duckdb_1_4_can_read(path, tmp_path):
    with closing(open_store(path)) as store:
        rows = add(store, "s", "a", "b")
        store.purge("s", [1])
        rows += add(store, "s", "c")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["agent.duckdb", "agent.duckdb.lock"]
    with closing(open_store(shutil.copy(path, tmp_path / "copy"))) as store:
        assert read_all(store, "s")[1:] == rows[1:]
    [(tags,)] = select(path, "SELECT tags FROM duckdb_databases() WHERE database_name = 'agent'")
    assert tags["storage_version"].startswith("v1.4")


def test_a_plain_connection_in_this_process_holds_writers_off(path):
    # The system's lock is per process, so it would let both in, and one would lose its commits.
    with closing(open_store(path, StoreConfig(timeout=0.1))) as store:
        rows = add(store, "s", "a")
        with duckdb.connect(path) as db:
            with pytest.raises(StoreBusy, match="Close that connection"):
                add(store, "s", "b")
            db.execute("CREATE TABLE mine AS SELECT 1 AS a")
        rows += add(store, "s", "c")
        store.purge("s", [1])
        assert read_all(store, "s")[1:] == rows[1:]
    assert select(path, "SELECT a FROM mine") == [(1,)]


def test_a_reader_in_another_process_holds_off_writers_alone(path):
    script = (
        "import duckdb, sys; db = duckdb.connect(sys.argv[1], True); print(flush=True); input()"
    )
    with closing(open_store(path, StoreConfig(timeout=0.1))) as store:
        rows = add(store, "s", "a")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as reader:
            reader.stdout.readline()
            assert read_all(store, "s") == rows
            with pytest.raises(StoreBusy, match="Close that connection"):
                add(store, "s", "b")
            reader.communicate(b"\n")
        assert add(store, "s", "c")[0].seq == 2


DAMAGE = {
    "emptied": lambda data: b"",
    "cut to its header": lambda data: data[:12_288],
    "cut in half": lambda data: data[: len(data) // 2],
    "a changed row": lambda data: data.replace(b"marker", b"market"),
    "zeroed": lambda data: data[:4096] + bytes(len(data) - 4096),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_reported_and_left_alone(path, kind):
    with closing(open_store(path)) as store:
        add(store, "s", *["marker" * 50] * 3000)
    path.write_bytes(damaged := DAMAGE[kind](path.read_bytes()))
    with pytest.raises(IncompatibleStore, match="damaged"), closing(open_store(path)) as store:
        read_all(store, "s")
    assert path.read_bytes() == damaged


def test_a_commit_that_was_cut_off_in_the_wal_is_absent_and_writing_goes_on(path, tmp_path):
    with closing(open_store(path)) as store:
        rows = add(store, "s", "a")
        add(store, "s", "b" * 500, "c" * 500)
        copy = shutil.copy(path, tmp_path / "copy")
        (tmp_path / "copy.wal").write_bytes((tmp_path / "agent.duckdb.wal").read_bytes()[:-300])
    with closing(open_store(copy)) as store, closing(open_store(copy)) as other:
        rows += add(store, "s", "d")
        assert read_all(other, "s") == rows


def test_an_empty_file_becomes_a_store_and_a_stray_wal_is_not_replayed(path, tmp_path):
    path.touch()
    with closing(open_store(path)) as store:
        add(store, "s", "a")
        path.unlink()
    with closing(open_store(path)) as store:
        assert store.scopes() == []


def test_single_commits_keep_the_wal_small_and_replaced_segments_free_their_space(path, tmp_path):
    with closing(open_store(path)) as store:
        for number in range(1, 41):
            add(store, "s", "x" * 20_000)
            store.save_segment("s", segment(number, number, "kept"))
            store.save_segment("s", segment(1, number, data=os.urandom(500_000)))
        assert sum(each.stat().st_size for each in tmp_path.iterdir()) < 8_000_000


def test_the_store_downloads_no_extension_and_imports_no_arrow(path):
    script = """if True:
        import sys
        sys.modules["pandas"] = None  # DuckDB 1.4 imports it if it can, and it imports Arrow.
        from lossless_memory.journal.scope_cache import open_store
        from lossless_memory.protocols import Row
        store = open_store(sys.argv[1])
        store.commit("s", [Row(n, 1, str(n), "note", 0, 0, "{}") for n in range(1, 99)], 0)
        with store._shared.use() as db:
            print(db.execute("SELECT current_setting('autoinstall_known_extensions')").fetchone())
        print("pyarrow" in sys.modules)
    """
    output = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert output.split() == ["(False,)", "False"]


def test_large_segments_come_back_whole_across_pages(path):
    sizes = [0, 1, 2048, 2049, 300_000, *[10] * 70]
    saved = [
        Segment(producer="p", first=n, last=n, head=n, data=random.Random(n).randbytes(size))
        for n, size in enumerate(sizes, 1)
    ]
    with closing(open_store(path)) as store:
        for each in reversed(saved):
            store.save_segment("s", each)
        assert list(store.segments("s", "p")) == saved


def test_a_segment_comes_back_whole_wherever_its_parts_end(path):
    sizes = [0, 1, 2047, 2048, 2049, 2**20 - 1, 2**20, 2**20 + 1, 3 * 2**20]
    saved = [
        segment(n, n, data=random.Random(n).randbytes(size)) for n, size in enumerate(sizes, 1)
    ]
    with closing(open_store(str(path))) as store:
        add(store, "s", *"abcdefghi")
        for each in saved:
            store.save_segment("s", each)
        assert list(store.segments("s", "p")) == saved


def test_no_flipped_bit_in_the_wal_drops_commits_silently(path, tmp_path):
    with closing(open_store(path)) as store:
        rows = [*add(store, "s", "a"), *add(store, "s", "b")]
        whole = (tmp_path / "agent.duckdb.wal").read_bytes()
        copy = shutil.copy(path, tmp_path / "copy")
    log, header = tmp_path / "copy.wal", wal._HEADER.match(whole).end()
    checkpoint_number = itertools.product([header - 3], range(8))
    others = [(at, at % 8) for at in [*range(9), *range(header - 2, header + 9), -21, -15, -1]]
    for at, bit in [*checkpoint_number, *others]:
        flipped = bytearray(whole)
        flipped[at] ^= 1 << bit
        log.write_bytes(flipped)
        with suppress(IncompatibleStore), closing(open_store(copy)) as store:
            assert read_all(store, "s") == rows, (at, bit)
        assert log.read_bytes() == flipped


def test_a_wal_that_is_cut_off_anywhere_is_not_called_damaged(path, tmp_path):
    with closing(open_store(path)) as store:
        add(store, "s", "a")
        add(store, "s", "b")
        whole = (tmp_path / "agent.duckdb.wal").read_bytes()
    log = tmp_path / "cut.wal"
    for size in range(len(whole) + 1):
        log.write_bytes(whole[:size])
        wal.check(log)
    log.write_bytes(b"?" + whole[1:])
    with pytest.raises(IncompatibleStore, match="last 2 commits cannot be read"):
        wal.check(log)


def written():
    """How many bytes this process has written."""
    if not sys.platform.startswith("linux"):
        pytest.skip("only Linux counts writes to its cache")
    return psutil.Process().io_counters().write_chars


def test_large_rows_are_not_written_again_at_later_checkpoints(path):
    with closing(open_store(path)) as store:
        rows = add(store, "s", *(os.urandom(100_000).hex() for _ in range(50)))
        before = written()
        rows += add(store, "s", "x" * 600_000)
        assert written() - before < 3_000_000
        assert (read_all(store, "s"), store.scopes(), store.fetch("s", [""])) == (rows, ["s"], [])
    assert select(path, "SELECT count(*) FROM records") == [(51,)]


def test_others_work_between_the_slices_of_a_purge_and_lose_nothing(path, tmp_path, monkeypatch):
    free_memory, turns = rewrite._Copy.free_memory, itertools.count(1)
    saved = {n: segment(n, n, data=bytes([n]) * 30_000) for n in range(1, 5)}

    def work_meanwhile(copy):
        free_memory(copy)
        turn = next(turns)
        rows.extend(add(other, "t", f"turn {turn}"))
        if turn < 4:  # This renumbers the rows of the segments that are yet to be copied.
            saved[turn] = segment(turn, turn, data=b"new" * 200_000 * turn)
            other.save_segment("t", saved[turn])
            other.save_segment("s", segment(1, 2, data=b"the secret"))

    monkeypatch.setattr(rewrite, "_SLICE_BYTES", 10_000)
    monkeypatch.setattr(rewrite._Copy, "free_memory", work_meanwhile)
    monkeypatch.setattr(rewrite, "_stops", lambda _: itertools.count(16, 16))
    monkeypatch.setattr(rewrite, "count", lambda *_: iter([20, 40, *range(4096, 10**5, 4096)]))
    config = StoreConfig(timeout=5)
    with closing(open_store(path)) as store, closing(open_store(path, config)) as other:
        secret, kept = add(store, "s", "the secret", "kept")
        rows = add(store, "t", *["x" * 1000] * 40)
        for each in saved.values():
            store.save_segment("t", each)
        store.purge("s", [1])
        assert next(turns) > 4
        assert (read_all(other, "s"), read_all(other, "t")) == ([secret.blanked(), kept], rows)
        assert (list(other.segments("t", "p")), other.producers("s")) == ([*saved.values()], [])
        assert b"the secret" not in b"".join(each.read_bytes() for each in tmp_path.iterdir())


@pytest.mark.parametrize(
    "message",
    [
        'IO Error: Cannot open file "a.duckdb": The process cannot access the file because it is '
        "being used by another process.",
        'IO Error: Cannot open file "a.duckdb": Der Prozess kann nicht auf die Datei zugreifen.\n'
        "File is already open in\nduckdb.exe (PID 7)",
    ],
)
def test_the_lock_message_of_windows_means_busy(path, monkeypatch, message):
    def refuse(*_, **__):
        raise duckdb.IOException(message)

    with closing(open_store(path, StoreConfig(timeout=0.05))) as store:
        monkeypatch.setattr(database, "attach", refuse)
        with pytest.raises(StoreBusy, match="Close that connection"):
            add(store, "s", "a")
