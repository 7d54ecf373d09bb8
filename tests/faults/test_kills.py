import itertools
import shutil
from contextlib import closing

import pytest

from lossless_memory import Memory
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import add, read_all, segment
from tests.faults import children
from tests.harness import faults, soak
from tests.support import url_for, user

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("backend", ["duckdb", "lancedb"])
def test_random_kills_lose_duplicate_and_tear_nothing(backend, tmp_path):
    problems, counts = faults.run(backend, 5, tmp_path)
    assert problems == []
    assert counts["append"] > 0
    assert counts["cut short"] > 0


def test_the_harness_sees_what_it_looks_for():
    with Memory.open("memory://", embedder=None) as memory:
        texts = ["said torn 0 2", "said twice 0 1", "said twice 0 1", "secretkept"]
        memory.conversation("left").extend(map(user, texts))
        memory.supersede(memory.remember("noted alone 0 1").id)
        diary = [
            {"job": "append", "event": "done", "key": "lost"},
            {"job": "forget", "event": "done", "key": "kept"},
        ]
        found = [problem.split()[0] for problem in faults.check_history(memory, diary)]
    assert found == ["torn", "twice", "Lost:", "Still", "A"]


def test_the_soak_sees_a_leak():
    flat = {"rss_mb": 100, "handles": 9, "threads": 5, "disk_per_append": 500}
    assert soak.leaks([flat] * 9) == []
    assert soak.leaks([flat | {"handles": 9 + 9 * n} for n in range(9)]) == ["handles"]


def test_a_message_survives_an_exit_without_close(disk_url, in_child):
    assert in_child(children.append_and_vanish, disk_url) == 0
    with Memory.open(disk_url, embedder=None) as memory:
        assert [message.text for message in memory.conversation("c").messages()] == ["last words"]


@pytest.mark.parametrize("backend", ["duckdb", "lancedb"])
@pytest.mark.parametrize("call", ["purge", "commit"])
def test_a_kill_at_each_step_leaves_a_whole_store(backend, call, tmp_path, in_child):
    with closing(open_store(url_for(backend, tmp_path / "0"))) as store:
        kept, doomed = add(store, "s", "kept-marker", "doomed-marker")
        store.save_segment("s", segment(1, 2, data=b"doomed-marker"))
    for step in itertools.count(1):
        home = shutil.copytree(tmp_path / "0", tmp_path / str(step))
        with closing(open_store(url := url_for(backend, home))) as store:
            assert (store.head("s"), store.head("new")) == (2, 0)  # It stays open meanwhile.
            code = in_child(children.die_at_step, url, step, call)
            assert code in (0, children.KILLED)
            assert read_all(store, "s") in ([kept, doomed], [kept, doomed.blanked()])
            assert len(read_all(store, "new")) in (0, 2)
            later = add(store, "s", "later")
            store.purge("s", [2])
            assert read_all(store, "s") == [kept, doomed.blanked(), *later]
        left = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
        assert b"kept-marker" in left
        assert b"doomed-marker" not in left
        if code == 0:
            break
    assert step > 2
