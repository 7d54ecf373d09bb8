import itertools
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import attrs
import pytest

from lossless_memory import Memory, StoreBusy, StoreError
from lossless_memory.config import StoreConfig
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import add, read_all
from lossless_memory_inmemory import InMemoryStore
from tests.faults import children
from tests.harness.forking import forkserver
from tests.harness.soak import embed
from tests.support import url_for, user


def test_a_full_disk_fails_the_write_and_nothing_else(disk_url, in_child):
    assert in_child(children.fill_the_disk, disk_url) == 0


def test_on_a_nearly_full_disk_a_write_is_stored_or_raises_and_never_both(disk_url, in_child):
    assert in_child(children.write_while_the_disk_fills, disk_url) == 0


@pytest.mark.parametrize("backend", ["duckdb", "lancedb"])
@pytest.mark.parametrize("with_locks", [True, False])
def test_a_read_only_folder_can_be_read(backend, with_locks, tmp_path, in_child):
    with tempfile.TemporaryDirectory() as name:  # Other users cannot enter `tmp_path`.
        folder = Path(name)
        with Memory.open(url := url_for(backend, folder), embedder=None) as memory:
            memory.conversation("c").append(user("the ferry leaves at nine"))
        for lock in [] if with_locks else list(folder.rglob("*lock")):
            lock.unlink()
        paths = [folder, *folder.rglob("*")]
        for path in paths:
            path.chmod(0o555 if path.is_dir() else 0o444)
        assert in_child(children.read_without_write_access, url, url_for(backend, tmp_path)) == 0
        assert [folder, *folder.rglob("*")] == paths


def test_a_fork_is_refused_in_the_child_and_harmless_to_the_parent(disk_url, in_child):
    assert in_child(children.fork_in_a_burst, disk_url) == 0


def test_a_lock_wait_ends_in_store_busy_and_a_kill_frees_the_lock(disk_url, tmp_path):
    with closing(open_store(disk_url, StoreConfig(timeout=0.2))) as store:
        rows = add(store, "s", "a")
        [lock], ready = tmp_path.rglob("*lock"), forkserver().Event()
        holder = forkserver().Process(target=children.hold_the_lock, args=(lock, ready))
        holder.start()
        try:
            assert ready.wait(60)
            assert store.head("s") == 1  # Nothing changed, so this needs no turn.
            with pytest.raises(StoreBusy, match=r"store\.timeout"):
                add(store, "s", "b")
        finally:
            holder.kill()
            holder.join()
        rows += add(store, "s", "c")
        assert read_all(store, "s") == rows


def test_a_damaged_saved_index_is_rebuilt(url):
    with closing(open_store(url)) as store:
        with Memory.open(store=store, embedder=embed) as memory:
            memory.conversation("c").extend([user(f"ticket{n} is open") for n in range(1_100)])
            expected = [hit.id for hit in memory.recall("ticket7")]
        saved = [each for p in store.producers("default") for each in store.segments("default", p)]
        assert saved
        for each in saved:
            store.save_segment("default", attrs.evolve(each, data=each.data[:-9] + b"\xff" * 9))
        with Memory.open(store=store, embedder=embed) as memory:
            assert memory.doctor(repair=True).ok
            assert [hit.id for hit in memory.recall("ticket7")] == expected


class Failing:
    """A store whose `step`th call fails, before or after it took effect."""

    def __init__(self, step, after):
        self.store, self.left, self.after = InMemoryStore(), step, after

    def __getattr__(self, name):
        method = getattr(self.store, name)

        def call(*arguments, **keywords):
            self.left -= 1
            if self.left or self.after:
                result = method(*arguments, **keywords)
            if not self.left:
                raise StoreError("The disk is on fire.")
            return result

        return call


@pytest.mark.parametrize("after", [False, True])
def test_a_failing_store_call_at_each_step_tears_nothing(after):
    said = [user(f"Message {n} is about the ferry to Porto on Monday.") for n in range(30)]
    for step in itertools.count(1):
        store, done = Failing(step, after), []
        with Memory.open(store=store, embedder=embed) as memory, suppress(StoreError):
            chat = memory.conversation("c")
            done += chat.extend(said)
            chat.context(300, query="ferry")
            done += [memory.remember("likes tea"), memory.remember("likes coffee")]
            done += [memory.consolidate([note.id for note in done[-2:]], "likes hot drinks")]
            memory.forget(chat.append(user("the PIN is 1234")).id)
            assert "the PIN" not in repr(read_all(store.store, "default"))
        with Memory.open(store=store.store, embedder=embed) as memory:
            assert [memory.get(record.id).text for record in done] == [r.text for r in done]
            assert [m.raw for m in memory.conversation("c").messages()][:30] in ([], said)
            current = {note.text for note in memory.notes()}
            assert current <= {"likes tea", "likes coffee"} or current == {"likes hot drinks"}
            assert memory.doctor(repair=True).ok
        if store.left > 0:
            break
    assert step > 15
