import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from types import SimpleNamespace

import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lossless_memory import (
    HeadMoved,
    IncompatibleStore,
    Memory,
    Message,
    Note,
    NotFound,
    Row,
    StoreBusy,
    StoreError,
)
from lossless_memory.config import StoreConfig
from lossless_memory.forgetting import cascade, erasure
from lossless_memory.journal import codec, leases
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import segment
from lossless_memory.text import times
from lossless_memory_duckdb import DuckDBStore
from lossless_memory_inmemory import InMemoryStore
from lossless_memory_lancedb.journal_table import JournalTable
from tests.support import user

strings = st.text(st.characters(exclude_categories=()), max_size=8).filter(
    # JSON itself reads two halves of a surrogate pair as one character.
    lambda text: (
        len(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")) == len(text)
    )
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | strings,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
    max_leaves=8,
)


def message(text):
    return Message(conversation="chat", raw=user(text))


def say(journal, *texts):
    return journal.commit(lambda _: [message(text) for text in texts])


def heard(journal, **options):
    with journal.read(**options) as view:
        return [record.text for record in view.all(Message)]


@pytest.fixture
def store(url):
    with closing(open_store(url)) as opened:
        yield opened


@given(values)
def test_any_json_survives_the_codec(value):
    record = Message(conversation="chat", raw=user("x", extra=value))
    row = codec.encode(record, seq=1, commit=1, recorded_at=record.recorded_at)
    payload = row.payload.encode().decode()
    assert codec.decode(row.id, row.type, row.at, row.recorded_at, payload) == record


def test_a_commit_that_loses_a_race_is_planned_again_on_the_newer_view(store):
    ours, theirs, heads = Journal(store), Journal(store), []

    def plan(view):
        heads.append(view.head)
        if len(heads) == 1:
            say(theirs, "first")
        return [message("second")]

    ours.commit(plan)
    assert heads == [0, 1]
    assert heard(ours) == heard(theirs) == ["first", "second"]


def test_racing_writers_lose_nothing_and_their_commits_stay_whole(store):
    def write(writer):
        journal = Journal(store)
        for n in range(4):
            say(journal, *[f"{writer}.{n}"] * 2)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    texts = heard(Journal(store))
    assert texts[::2] == texts[1::2]
    assert len(set(texts)) == 12


def test_a_store_that_stays_busy_says_so():
    class Contended(InMemoryStore):
        def commit(self, *_):
            raise HeadMoved("Another writer was first.")

    journal = Journal(Contended(), config=StoreConfig(timeout=0.01))
    with pytest.raises(StoreBusy, match=r"store\.timeout"):
        say(journal, "lost")
    assert heard(journal) == []


def test_a_stale_read_is_allowed_only_by_config_and_never_for_a_commit():
    store = InMemoryStore()
    lagging = Journal(store, config=StoreConfig(staleness=3600))
    assert heard(lagging) == []
    say(Journal(store), "first")
    assert heard(lagging) == []
    say(lagging, "second")
    assert heard(lagging) == ["first", "second"]


def test_a_large_payload_stays_in_the_store_until_it_is_read(store):
    journal = Journal(store)
    say(journal, "word " * 200_000)
    assert journal.nbytes < 20_000
    assert heard(journal) == ["word " * 200_000]


def test_what_another_writer_forgets_is_gone_here_too(store):
    ours = Journal(store)
    secret, _ = say(ours, "secret", "public")
    erasure.erase(Journal(store), lambda view: cascade.named(view, [secret.id], {}))
    assert heard(ours) == heard(Journal(store)) == ["public"]
    with ours.read() as view, pytest.raises(NotFound, match="forgotten"):
        view.get(secret.id)


def test_a_later_versions_types_and_fields_are_passed_over(store):
    payload = '{"conversation":"chat","raw":{"role":"user","content":"Hi"},"mood":"new"}'
    rows = [Row(1, 1, "msg_1", "message", 0, 0, payload), Row(2, 1, "x_2", "novel", 0, 0, "{}")]
    store.commit("default", rows, 0)
    journal = Journal(store)
    say(journal, "again")
    assert heard(journal) == ["Hi", "again"]
    assert list(store.read("default", 0, 2)) == rows


@pytest.mark.parametrize(
    "row", [Row(1, 1, "msg_1", "message", 0, 0, "{"), Row(2, 2, "msg_1", "message", 0, 0, "{}")]
)
def test_a_damaged_journal_is_refused(row):
    store = InMemoryStore()
    store.commit("default", [row], 0)
    with pytest.raises(IncompatibleStore, match="backup"):
        heard(Journal(store))


def test_an_interrupt_while_loading_leaves_no_half_read_row(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    store = InMemoryStore()
    say(Journal(store), "first", "second")
    journal = Journal(store)
    with monkeypatch.context() as patch:
        patch.setattr("lossless_memory.journal.view.sys", SimpleNamespace(intern=interrupt))
        with pytest.raises(KeyboardInterrupt):
            heard(journal)
    assert heard(journal) == ["first", "second"]


def test_a_store_that_was_replaced_is_noticed():
    journal = Journal(InMemoryStore())
    say(journal, "first")
    journal.store = InMemoryStore()
    with pytest.raises(StoreError, match="replaced"):
        heard(journal)


def test_a_claim_ends_with_its_block_its_time_or_its_process():
    journal = Journal(InMemoryStore())
    with leases.claimed(journal, "job", seconds=60), journal.read() as view:
        claim = view.record(view.head)
        assert leases.holder(view, "job", claim.at) == claim.holder
        assert leases.holder(view, "job", claim.until) is None
    with journal.read() as view:
        assert leases.holder(view, "job", claim.at) is None
    journal.commit(lambda _: [attrs.evolve(claim, id="clm_1", pid=2**31 - 1)])
    with journal.read() as view:
        assert leases.holder(view, "job", claim.at) is None


@pytest.mark.parametrize("stored_first", [False, True])
def test_a_slow_commit_does_not_hold_up_recall(stored_first):
    started, finish = threading.Event(), threading.Event()

    class Slow(InMemoryStore):
        def commit(self, scope, rows, head):
            if stored_first or not head:
                super().commit(scope, rows, head)
            if head:
                started.set()
                assert finish.wait(60)
                if not stored_first:
                    super().commit(scope, rows, head)

    with Memory.open(store=Slow(), embedder=None) as memory, ThreadPoolExecutor(2) as pool:
        memory.remember("Likes kites")
        writing = pool.submit(memory.remember, "Likes tea")
        assert started.wait(60)
        try:
            assert pool.submit(memory.recall, "kites").result(30)[0].text == "Likes kites"
        finally:
            finish.set()
        writing.result()
        assert sorted(note.text for note in memory.notes()) == ["Likes kites", "Likes tea"]


def test_a_slow_disk_does_not_hold_up_reads(disk_url, monkeypatch):
    writer = DuckDBStore if disk_url.startswith("duckdb") else JournalTable
    insert, read = writer._insert, []

    def read_amid_the_write(*arguments):
        result = insert(*arguments)
        read.append(pool.submit(heard, journal).result(30))
        return result

    with ThreadPoolExecutor(1) as pool, closing(open_store(disk_url)) as store:
        journal = Journal(store)
        say(journal, "first")
        monkeypatch.setattr(writer, "_insert", read_amid_the_write)
        say(journal, "second")
        assert (read, heard(journal)) == ([["first"]], ["first", "second"])


def test_a_users_subclass_of_a_record_changes_nothing(memory):
    @attrs.frozen(kw_only=True)
    class RatedNote(Note):
        rating: int

    codec._writer.cache_clear()
    codec._reader.cache_clear()
    assert type(memory.get(memory.remember("Likes kites").id)) is Note


def test_a_write_under_a_lagging_clock_still_comes_last(store):
    ahead, behind = (Memory.open(store=store, embedder=None) for _ in range(2))
    with ahead, behind:
        ahead.remember("Porto", key="city")
        tea = ahead.remember("Likes tea")
        ahead.supersede(tea.id)
        first = ahead.conversation("c").append(user("first"))
        behind._journal().clock = lambda: times.now() - timedelta(hours=1)
        behind.remember("Lisbon", key="city")
        behind.restore(tea.id)
        assert behind.conversation("c").append(user("second")).at > first.at
        for memory in (ahead, behind):
            assert sorted(note.text for note in memory.notes()) == ["Likes tea", "Lisbon"]
            assert [hit.text for hit in memory.recall("Lisbon Porto")] == ["Lisbon"]


@pytest.mark.parametrize("since_then", [["new"], ["new", "newer"]])
def test_a_store_that_was_replaced_is_noticed_however_long_it_has_grown(since_then):
    journal, restored = Journal(InMemoryStore()), InMemoryStore()
    say(journal, "undone")
    say(Journal(restored), *since_then)
    journal.store = restored
    with pytest.raises(StoreError, match="replaced"):
        say(journal, "after")
    assert heard(Journal(restored)) == since_then


def test_a_backup_put_back_under_an_open_worker_is_noticed(disk_url, tmp_path, tmp_path_factory):
    with closing(open_store(disk_url)) as store:
        say(Journal(store), "kept")
    backup = shutil.copytree(tmp_path, tmp_path_factory.mktemp("backup") / "copy")
    with closing(open_store(disk_url)) as stale:
        say(worker := Journal(stale), "undone")
        shutil.rmtree(tmp_path)
        backup.rename(tmp_path)
        with closing(open_store(disk_url)) as store:
            say(Journal(store), "new")
            with pytest.raises(StoreError, match="replaced"):
                heard(worker)
            with pytest.raises(StoreError, match="replaced"):
                say(worker, "after")
            assert not worker.save_segment(segment(1, 2))
            assert (heard(Journal(store)), store.producers("default")) == (["kept", "new"], [])
