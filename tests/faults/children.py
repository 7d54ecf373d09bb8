"""What the tests do in processes of their own. A failed assertion is the exit code 1."""

import os
import resource
import sys
import time
from pathlib import Path

import pytest

from lossless_memory import Memory, StoreError
from lossless_memory.backend import FileLock
from lossless_memory.config import StoreConfig
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import add, make_rows, read_all, segment
from tests.support import user

KILLED = 9


def append_and_vanish(url):
    Memory.open(url, embedder=None).conversation("c").append(user("last words"))
    os._exit(0)


def die_at_step(url, step, call):
    """Exit without any clean-up just before the backend's `step`th call of Python's or DuckDB's."""
    store, steps = open_store(url), iter(range(1, 10**6))
    names = {"execute", "replace", "unlink", "add", "delete", "optimize", "drop_table", "create"}

    def count(frame, event, function):
        caller = frame if event == "c_call" else frame.f_back
        name = function.__name__ if event == "c_call" else frame.f_code.co_name
        ours = caller and caller.f_globals["__name__"].startswith("lossless_memory_")
        if event.endswith("call") and ours and name in names and next(steps) == step:
            os._exit(KILLED)

    store.head("s")
    sys.setprofile(count)
    store.purge("s", [2]) if call == "purge" else add(store, "new", "a", "b")
    sys.setprofile(None)


def fill_the_disk(url):
    """No file may pass 1 MB for a while, which makes writes fail as on a full disk."""
    store = open_store(url)
    rows = add(store, "s", "a", "b")
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, unlimited[1]))
    large = os.urandom(2**20)
    with pytest.raises(StoreError, match="free space"):
        store.commit("s", make_rows(2, "small", large.hex()), 2)
    with pytest.raises(StoreError, match="free space"):
        store.save_segment("s", segment(1, 2, data=large * 2))
    assert read_all(store, "s") == rows
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    rows += add(store, "s", large.hex())
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, unlimited[1]))
    with pytest.raises(StoreError, match="free space"):
        store.purge("s", [1])
    assert read_all(store, "s")[1:] == rows[1:]
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    store.purge("s", [1])
    assert read_all(open_store(url), "s") == [rows[0].blanked(), *rows[1:]]


def write_while_the_disk_fills(url):
    """Small files can still be written, as DuckDB's WAL and Lance's fragments are. Large cannot."""
    store = open_store(url)
    rows = add(store, "s", os.urandom(2**18).hex())
    unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**17, unlimited[1]))
    failures = 0
    for _ in range(10):
        try:
            rows += add(store, "s", os.urandom(10_000).hex())
        except StoreError:
            failures += 1
    resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    assert failures < 10
    assert read_all(open_store(url), "s") == rows


def read_without_write_access(url, rehearsal_url):
    def read(memory):
        assert memory.recall("ferry")[0].text == "the ferry leaves at nine"
        assert memory.conversation("c").context(1_000).messages
        assert memory.scopes() == ["default"]
        assert not memory.scope("other").conversations()

    with Memory.open(rehearsal_url, embedder=None) as memory:  # Loads what root alone may read.
        memory.conversation("c").append(user("the ferry leaves at nine"))
        read(memory)
    store = type(open_store(rehearsal_url))
    backend = sys.modules[store.__module__.partition(".")[0]]
    if os.geteuid() == 0:  # Permissions don't bind root.
        os.setuid(65534)
    with Memory.open(store=backend.open_store(url, StoreConfig()), embedder=None) as memory:
        read(memory)
        with pytest.raises(StoreError, match="read-only"):
            memory.conversation("c").append(user("more"))


def fork_in_a_burst(url):
    memory = Memory.open(url, embedder=None, config={"store": {"timeout": 20}})
    chat = memory.conversation("c")
    for number in range(20):
        chat.append(user(f"before {number}"))
    if (pid := os.fork()) == 0:
        code = 1
        try:
            with pytest.raises(StoreError, match="fork"):
                chat.append(user("inherited"))
            if url.startswith("duckdb"):  # LanceDB itself may deadlock in a forked child.
                with Memory.open(url, embedder=None) as own:
                    own.conversation("child").append(user("opened again"))
            memory.close()
            code = 0
        finally:
            os._exit(code)
    assert os.waitpid(pid, 0)[1] == 0
    chat.append(user("after"))
    assert len(chat.messages()) == 21


def hold_the_lock(lock, ready):
    with FileLock(Path(lock), 10).hold(write=True):
        ready.set()
        time.sleep(120)
