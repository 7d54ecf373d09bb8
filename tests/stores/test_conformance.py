from functools import partial

import pytest

from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing import StoreConformance
from lossless_memory_inmemory import InMemoryStore
from tests.support import url_for


class TestInMemory(StoreConformance):
    @pytest.fixture
    def open_store(self):
        store = InMemoryStore()
        return lambda: store

    @pytest.fixture
    def stored_bytes(self, store):
        def held():
            segments = [each.data for kept in store._segments.values() for each in kept]
            return repr((store._rows, segments)).encode()

        return held


class TestDuckDB(StoreConformance):
    @pytest.fixture
    def open_store(self, tmp_path):
        return partial(open_store, url_for("duckdb", tmp_path))


class TestLanceDB(StoreConformance):
    @pytest.fixture
    def open_store(self, tmp_path):
        return partial(open_store, url_for("lancedb", tmp_path))
