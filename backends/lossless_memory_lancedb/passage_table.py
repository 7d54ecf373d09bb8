"""A retriever's table: a row for each passage, with one column that LanceDB indexes."""

from collections.abc import Callable, Collection
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from lancedb.table import Table

from lossless_memory.errors import StoreError
from lossless_memory_lancedb.cache_table import CacheTable

Build: TypeAlias = Callable[[Table, int], None]
"""Creates a table's index if it needs a new one, given how many rows were just added."""

PREFIX = "index-"
_FRAGMENT_ROWS = 16_384
_COMPACT_VERSIONS = 16
_COMPACT_ROWS = 256


def head(stored: CacheTable) -> int:
    return int(pc.max(stored.column("seq")).as_py() or 0)


def add(stored: CacheTable, rows: pa.Table, seqs: range, build: Build) -> None:
    """Add the passages of the rows `seqs`, apart from those that another writer has added."""
    indexed_to = head(stored)
    if indexed_to < seqs.start - 1:
        raise was_reset()
    if indexed_to >= seqs[-1]:
        return
    new = rows.filter(pc.field("seq") > indexed_to)
    if not len(new) or new["seq"][-1].as_py() < seqs[-1]:
        # A row without a passage carries the head past the records that have none.
        new = pa.concat_tables([new, pa.Table.from_pylist([{"seq": seqs[-1]}], new.schema)])
    table = stored.add(new)
    indexed = stored.column("seq")
    due = len(new) > _COMPACT_ROWS or table.version % _COMPACT_VERSIONS == 0
    build(table, len(new))
    if due:
        stored.compact(_FRAGMENT_ROWS)
    table.checkout_latest()  # type: ignore[no-untyped-call]
    if not pc.all(pc.is_in(indexed, stored.column("seq"))).as_py():
        stored.compact(_FRAGMENT_ROWS, erasing=True)  # On S3, a purge has missed the new index.


def purge(stored: CacheTable, seqs: Collection[int]) -> None:
    """Erase these rows' passages, and the index. The others' vectors need not be made again."""
    stored.delete("seq", seqs)
    stored.compact(_FRAGMENT_ROWS, erasing=True)


def was_reset() -> StoreError:
    return StoreError("LanceDB's index was reset during this recall. The next one rebuilds it.")
