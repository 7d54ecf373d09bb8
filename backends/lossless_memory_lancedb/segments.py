"""One scope's derived data, as a Lance table with one segment in each fragment."""

import uuid
from bisect import bisect_left
from collections.abc import Collection, Sequence
from typing import Any

import lancedb
import pyarrow as pa
from lancedb.expr import Expr, col
from lancedb.table import Table

from lossless_memory.protocols import Segment
from lossless_memory_lancedb.place import AT_ONCE, UNCOMPRESSED, Place

NAME = "segments"
_SCHEMA = pa.schema(
    [
        ("key", pa.string()),  # Deletes go by this, since Lance keeps their filters on disk.
        ("producer", pa.string()),
        ("first", pa.int64()),
        ("last", pa.int64()),
        ("head", pa.int64()),
        pa.field("data", pa.large_binary(), metadata=UNCOMPRESSED),
    ]
)


class Segments:
    """The table as it stands now. Make a new instance for each call."""

    def __init__(self, place: Place, db: lancedb.DBConnection) -> None:
        self._place = place
        self._db = db
        self._table = place.open(db, NAME)

    def save(self, segment: Segment) -> None:
        within = (col("first") >= segment.first) & (col("last") <= segment.last)
        replaced = self._select(["key"], within & (col("producer") == segment.producer))
        values = uuid.uuid4().hex, segment.producer, segment.first, segment.last, segment.head
        row = pa.table([[value] for value in (*values, segment.data)], schema=_SCHEMA)
        if self._table is None:
            self._table = self._place.create(self._db, NAME, _SCHEMA)
        self._table.add(row)
        self._delete(replaced)

    def load(self, producer: str, after: int) -> list[Segment]:
        where = (col("producer") == producer) & (col("last") > after)
        found = [Segment(**row) for row in self._select(_SCHEMA.names[1:], where)]
        return sorted(found, key=lambda segment: (segment.first, segment.last))

    def producers(self) -> list[str]:
        return sorted({row["producer"] for row in self._select(["producer"])})

    def drop(self, producer: str) -> None:
        self._delete(self._select(["key"], col("producer") == producer))

    def purge(self, seqs: Collection[int]) -> None:
        if self._table is None:  # A killed creation or drop may have left files.
            self.discard()
            return
        ordered = sorted(seqs)
        self._delete(
            [
                row
                for row in self._select(["key", "first", "last"])
                if bisect_left(ordered, row["first"]) < bisect_left(ordered, row["last"] + 1)
            ]
        )
        # On S3 this can break a save that is under way. The table is then discarded and rebuilt.
        _clean(self._table, unverified=True)

    def discard(self) -> None:
        self._db.drop_table(NAME, ignore_missing=True)

    def _select(self, columns: Sequence[str], where: Expr | None = None) -> list[dict[str, Any]]:
        if self._table is None:
            return []
        query = self._table.search().select(list(columns)).limit(None)
        return list((query if where is None else query.where(where)).to_list())

    def _delete(self, rows: Sequence[dict[str, Any]]) -> None:
        if self._table is not None and rows:
            self._table.delete(col("key").isin([row["key"] for row in rows]))
            _clean(self._table, unverified=self._place.folder is not None)


def _clean(table: Table, *, unverified: bool) -> None:
    # Fragments are never merged, so deleting a segment frees its file and rewrites no other.
    table.optimize(
        cleanup_older_than=AT_ONCE,
        delete_unverified=unverified,
        compaction_options={"target_rows_per_fragment": 1},
    )
