"""A scope's segments, as a table with one in each fragment."""

import uuid
from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
from lancedb.expr import col

from lossless_memory.backend import Segment
from lossless_memory_lancedb.cache_table import CacheTable
from lossless_memory_lancedb.location import UNCOMPRESSED

NAME = "segments"
_SCHEMA = pa.schema(
    [
        ("key", pa.string()),  # Random, for deletes to go by.
        ("producer", pa.string()),
        ("first", pa.int64()),
        ("last", pa.int64()),
        ("head", pa.int64()),
        pa.field("data", pa.large_binary(), metadata=UNCOMPRESSED),
    ]
)
_FRAGMENT_ROWS = 1  # Deleting a segment then frees its file, and rewrites no other.


def save(stored: CacheTable, segment: Segment) -> None:
    within = (col("first") >= segment.first) & (col("last") <= segment.last)
    replaced = stored.select(["key"], within & (col("producer") == segment.producer))
    values = uuid.uuid4().hex, segment.producer, segment.first, segment.last, segment.head
    stored.add(pa.table([[value] for value in (*values, segment.data)], schema=_SCHEMA))
    _delete(stored, replaced)


def load(stored: CacheTable, producer: str, after: int) -> list[Segment]:
    where = (col("producer") == producer) & (col("last") > after)
    found = [Segment(**row) for row in stored.select(_SCHEMA.names[1:], where)]
    return sorted(found, key=lambda segment: (segment.first, segment.last))


def producers(stored: CacheTable) -> list[str]:
    return sorted({row["producer"] for row in stored.select(["producer"])})


def drop(stored: CacheTable, producer: str) -> None:
    _delete(stored, stored.select(["key"], col("producer") == producer))


def purge(stored: CacheTable, seqs: Collection[int]) -> None:
    ordered = sorted(seqs)
    spanning = [
        row
        for row in stored.select(["key", "first", "last"])
        if bisect_left(ordered, row["first"]) < bisect_left(ordered, row["last"] + 1)
    ]
    _delete(stored, spanning, erasing=True)


def _delete(stored: CacheTable, rows: Sequence[dict[str, Any]], *, erasing: bool = False) -> None:
    stored.delete("key", [row["key"] for row in rows])
    if rows or erasing:
        stored.compact(_FRAGMENT_ROWS, erasing=erasing)
