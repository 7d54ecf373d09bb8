"""The `Store` calls, each handed to its scope's shard."""

import threading
from collections.abc import Collection, Sequence
from functools import partial

from cachetools import LRUCache
from lancedb.expr import col

from lossless_memory.backend import Row, Segment, closed
from lossless_memory_lancedb import segments
from lossless_memory_lancedb.journal_table import JournalTable
from lossless_memory_lancedb.location import Location
from lossless_memory_lancedb.shard import Shard, key_of

_OPEN_SHARDS = 1024


class LanceDBStore:
    """Implements `Store` in a folder that processes share, or on S3 for many machines."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self._lock = threading.Lock()
        self._shards: LRUCache[str, Shard] = LRUCache(_OPEN_SHARDS)
        self._names: dict[str, str] = {}  # By key. A scope that has rows keeps them.
        self._closed = False

    def scopes(self) -> Sequence[str]:
        def name(journal: JournalTable) -> str | None:
            return journal.scope if journal.head else None

        self._check_open()
        with self._location.own_errors():
            keys = self._location.names_in("scopes")
        for key in keys:
            if key not in self._names:
                shard = Shard(self._location, key)
                scope = shard.read(name, None)
                if scope is not None:
                    self._names[key] = scope
                shard.close()
        return sorted(self._names[key] for key in keys if key in self._names)

    def head(self, scope: str) -> int:
        return self.last_row(scope)[0]

    def last_row(self, scope: str) -> tuple[int, str]:
        return self._shard(scope).last_row()

    def commit(self, scope: str, rows: Sequence[Row], expected_head: int) -> None:
        self._shard(scope).commit(rows, expected_head)

    def read(self, scope: str, after: int, limit: int) -> Sequence[Row]:
        where = (col("seq") > after) & (col("seq") <= after + limit)
        return self._shard(scope).read(lambda journal: journal.rows(where), [])

    def fetch(self, scope: str, ids: Collection[str]) -> Sequence[Row]:
        shard = self._shard(scope)
        return shard.read(lambda journal: journal.rows(col("id").isin(ids)), []) if ids else []

    def purge(self, scope: str, seqs: Collection[int]) -> None:
        self._shard(scope).purge(seqs)

    def save_segment(self, scope: str, segment: Segment) -> None:
        save = partial(segments.save, segment=segment)
        self._shard(scope).with_cache(segments.NAME, save, None, write=True)

    def segments(self, scope: str, producer: str, after: int = 0) -> Sequence[Segment]:
        load = partial(segments.load, producer=producer, after=after)
        return self._shard(scope).with_cache(segments.NAME, load, [])

    def producers(self, scope: str) -> Sequence[str]:
        return self._shard(scope).with_cache(segments.NAME, segments.producers, [])

    def drop_segments(self, scope: str, producer: str) -> None:
        drop = partial(segments.drop, producer=producer)
        self._shard(scope).with_cache(segments.NAME, drop, None, write=True)

    def close(self) -> None:
        with self._lock:
            shards, self._closed = list(self._shards.values()), True
            self._shards.clear()
        for shard in shards:
            shard.close()

    def _check_open(self) -> None:
        if self._closed:
            raise closed(self._location.uri)

    def _shard(self, scope: str) -> Shard:
        with self._lock:
            self._check_open()
            if scope not in self._shards:
                self._shards[scope] = Shard(self._location, key_of(scope), scope)
            return self._shards[scope]
