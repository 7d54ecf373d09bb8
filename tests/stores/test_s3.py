import logging
import secrets
import traceback
from functools import partial
from unittest.mock import Mock

import lancedb
import pytest

from lossless_memory import Config, Memory
from lossless_memory.config import StoreConfig
from lossless_memory.errors import IncompatibleStore, StoreError
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing import StoreConformance
from lossless_memory.testing.conformance import add, read_all, segment
from tests.harness.seaweed import BUCKET, KEY, SECRET

pytestmark = pytest.mark.slow


@pytest.fixture
def prefix():
    return secrets.token_hex(4)


@pytest.fixture
def open_s3(seaweed, prefix):
    return partial(open_store, f"s3://{BUCKET}/{prefix}", StoreConfig(options=seaweed.options))


def test_a_restart_of_the_server_loses_nothing(seaweed, open_s3, prefix):
    options = seaweed.options | {"client_max_retries": "0"}
    store = open_store(f"s3://{BUCKET}/{prefix}", StoreConfig(options=options))
    first, second = add(store, "s", "a", "b")
    store.save_segment("s", segment(2, 2))
    store.purge("s", [1])
    seaweed.stop()
    try:
        with pytest.raises(StoreError, match="endpoint") as failure:
            add(store, "s", "c")
    finally:
        seaweed.start()
    assert not isinstance(failure.value, IncompatibleStore)
    rows = [first.blanked(), second, *add(store, "s", "d")]
    assert read_all(open_s3(), "s") == rows
    assert store.segments("s", "p") == [segment(2, 2)]


class TestS3(StoreConformance):
    """Runs on the server that the test above has restarted."""

    @pytest.fixture
    def open_store(self, open_s3):
        return open_s3

    @pytest.fixture
    def stored_bytes(self, seaweed, prefix):
        return lambda: b"".join(seaweed.objects(prefix).values())


@pytest.mark.parametrize("key", ["aws_access_key_id", "aws_secret_access_key"])
def test_a_wrong_key_is_explained_and_not_shown(seaweed, key):
    config = StoreConfig(options=seaweed.options | {key: "hunter2"})
    with pytest.raises(StoreError, match=r"keys in store\.options") as failure:
        open_store(f"s3://{BUCKET}/a", config)
    assert "hunter2" not in "".join(traceback.format_exception(failure.value, limit=0))


def test_keys_reach_no_log_repr_or_object(seaweed, prefix, caplog):
    caplog.set_level(logging.DEBUG)
    config = Config(url=f"s3://{BUCKET}/{prefix}", store=StoreConfig(options=seaweed.options))
    with Memory.open(config=config, embedder=None) as memory:
        memory.forget(memory.remember("likes tea").id)
        shown = repr([config, memory, memory.status(), memory.doctor()])
    everything = f"{shown} {caplog.text} {seaweed.objects(prefix)}"
    assert "tombstone" in everything
    assert (KEY in everything, SECRET in everything) == (False, False)


@pytest.mark.parametrize(
    ("bucket", "options"),
    [("absent", {}), (BUCKET, {"allow_http": "false"}), (BUCKET, {"timeout": "x"})],
)
def test_a_wrong_setting_is_not_taken_for_damage(seaweed, bucket, options):
    with pytest.raises(StoreError, match=r"store\.options") as failure:
        open_store(f"s3://{bucket}/a", StoreConfig(options=seaweed.options | options, timeout=1))
    assert not isinstance(failure.value, IncompatibleStore)


def test_a_prefix_with_other_tables_is_refused(seaweed, prefix, open_s3):
    db = lancedb.connect(f"s3://{BUCKET}/{prefix}", storage_options=seaweed.options)
    db.create_table("mine", [{"a": 1}])
    before = seaweed.objects(prefix)
    with pytest.raises(IncompatibleStore, match="not a lossless_memory store"):
        open_s3()
    assert seaweed.objects(prefix) == before


def test_staleness_saves_the_round_trip_on_reads_but_never_on_writes(open_s3):
    store = Mock(wraps=open_s3())
    stale = Journal(store, config=StoreConfig(staleness=3600))
    stale.commit(lambda _: [Note(text="a")])
    add(open_s3(), "default", "b")
    store.reset_mock()
    with stale.read() as view:
        assert view.head == 1
    assert store.mock_calls == []
    stale.commit(lambda view: [Note(text=f"after {view.head}")])
    assert "after 2" in read_all(open_s3(), "default")[2].payload
