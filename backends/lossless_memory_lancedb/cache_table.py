"""A table of a scope beside its journal. It can be derived again, so damage only discards it."""

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
from lancedb.db import LanceDBConnection
from lancedb.expr import Expr, col
from lancedb.table import Table

from lossless_memory_lancedb.location import NO_RETENTION, Location


class CacheTable:
    """The table as it stands now, or None. Make a new instance for each call."""

    def __init__(self, location: Location, db: LanceDBConnection, name: str) -> None:
        self._location = location
        self._db = db
        self._name = name
        self.table = location.open(db, name)

    def add(self, rows: pa.Table) -> Table:
        if self.table is None:
            self.table = self._location.create(self._db, self._name, rows.schema)
        known = self.table.schema.names
        missing = [field for field in rows.schema if field.name not in known]
        if missing:
            self.table.add_columns(missing)
        self.table.add(rows)
        return self.table

    def column(self, name: str) -> pa.Array:
        if self.table is None:
            return pa.array([])
        return self.table.search().select([name]).limit(None).to_arrow()[name].combine_chunks()

    def select(self, columns: Sequence[str], where: Expr | None = None) -> list[dict[str, Any]]:
        if self.table is None:
            return []
        query = self.table.search().select(list(columns)).limit(None)
        return list((query if where is None else query.where(where)).to_list())

    def delete(self, column: str, values: Collection[int | str]) -> None:
        """Delete rows. Lance keeps the filter on disk, so the values must hold no content."""
        if self.table is not None and values:
            self.table.delete(col(column).isin(list(values)))

    def compact(self, fragment_rows: int, *, erasing: bool = False) -> None:
        """Merge fragments, bring the indexes up to date, and drop all older versions.

        `erasing` also removes files that belong to no version. On S3 that can break a write that
        is under way, and the table is then discarded.
        """
        if self.table is None:  # A killed creation or drop may have left files.
            self._db.drop_table(self._name, ignore_missing=True)
            return
        if erasing:
            for index in self.table.list_indices():
                self.table.drop_index(index.name)
        self.table.optimize(
            cleanup_older_than=NO_RETENTION,
            delete_unverified=erasing or self._location.folder is not None,
            compaction_options={
                "target_rows_per_fragment": fragment_rows,
                "materialize_deletions": True,
                "materialize_deletions_threshold": 0.0,
            },
        )
