"""Purging, by replacing the file with a copy of its live data: nothing less removes deleted bytes.

The copy is made a slice at a time. The store is locked only while a slice is read into memory,
and at the end, to add what was written meanwhile and swap the files.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

from duckdb import DuckDBPyConnection as Connection

from lossless_memory.backend import FORGOTTEN
from lossless_memory.errors import StoreBusy
from lossless_memory_duckdb import database
from lossless_memory_duckdb.connection import SharedConnection

_SLICE_BYTES = 16 * 2**20
_BLOCK_BYTES = 256 * 1024
_HEAVY_ROWS = 64  # How many rows to read at once where they may be large.

_BYTES = {"segments": "octet_length(data)", "journal": "strlen(payload)"}
_ROW_GROUPS = f"""
    SELECT sum(count), sum(1 + coalesce(len(additional_block_ids), 0)) * {_BLOCK_BYTES}
    FROM pragma_storage_info('store.main.journal')
    WHERE column_name = 'payload' AND segment_type = 'VARCHAR'
    GROUP BY row_group_id ORDER BY row_group_id"""
_TABLES = """
    SELECT schema_name, table_name, sql FROM duckdb_tables()
    WHERE database_name = 'store' ORDER BY table_oid"""
_SEGMENT_KEY = "scope, producer, first, last, head"
_SEGMENTS = f"""
    SELECT {_SEGMENT_KEY}, count(*) AS parts, sum(part) AS total, min(rowid) AS a, max(rowid) AS z
    FROM {{}}.main.segments GROUP BY ALL"""
_SPANS_ERASED = "USING erased WHERE scope = ? AND erased.seq BETWEEN first AND last"


def purge(shared: SharedConnection, scope: str, seqs: Collection[int]) -> None:
    with shared.replacement() as new, closing(database.connect()) as db:
        copy = _Copy(db, new, scope, seqs)
        with shared.lend(db):
            copy.begin()
            inode = shared.path.stat().st_ino
        if database.size(shared.path) > _SLICE_BYTES:
            _copy_in_slices(shared, db, copy)
        with shared.lend(db, checkpoint=True):
            if shared.path.stat().st_ino != inode or not copy.finish():
                raise StoreBusy(f"Another program changed {shared.path} meanwhile. Try again.")
            db.execute("DETACH fresh; DETACH store")
            shared.replace_with(new)


class _Copy:
    """Copies `store` to the new file, through in-memory tables of the same names."""

    def __init__(self, db: Connection, new: Path, scope: str, seqs: Collection[int]) -> None:
        self._db, self._new, self._scope = db, new, scope
        self._stops: dict[str, Iterator[int]] = {}  # The row ids at which reads may pause.
        self._copied = dict.fromkeys(_BYTES, 0)
        self._tables: list[tuple[str, str, str]] = []
        erased = "CREATE TABLE erased AS SELECT unnest(?::JSON::BIGINT[]) AS seq"
        db.execute(erased, [json.dumps(list(seqs))])

    def begin(self) -> None:
        self._attach()
        self._db.execute("COPY FROM DATABASE store TO fresh (SCHEMA)")
        self._tables = self._db.execute(_TABLES).fetchall()
        self._stops = {
            "segments": count(database.ROW_GROUP, database.ROW_GROUP),
            "journal": _stops(self._db.execute(_ROW_GROUPS).fetchall()),
        }
        for table in _BYTES:
            self._empty(table)

    def read_slice(self, table: str) -> bool:
        """Read the next rows into memory, and tell whether more are left."""
        end = self._number(f"SELECT max(rowid) + 1 FROM store.main.{table}")
        while self._copied[table] < end:
            if self._number(f"SELECT sum({_BYTES[table]}) FROM {table}") > _SLICE_BYTES:
                return True
            start = self._copied[table]
            self._copied[table] = min(end, next(n for n in self._stops[table] if n > start))
            self._read(table, start, self._copied[table])
        return False

    def write_slice(self, table: str) -> None:
        """Take what is purged out of the rows in memory, and move them to the new file."""
        if table == "segments":
            self._db.execute(f"DELETE FROM segments {_SPANS_ERASED}", [self._scope])
            self._db.execute("INSERT INTO fresh.main.segments FROM segments")
        else:
            erased = "scope = $1 AND seq IN (FROM erased)"
            self._db.execute(
                f"INSERT INTO fresh.main.journal SELECT * REPLACE (if({erased}, '{FORGOTTEN}', "
                f"type) AS type, if({erased}, '{{}}', payload) AS payload) "
                "FROM journal WHERE seq > 0",
                [self._scope],
            )
        self._empty(table)

    def free_memory(self) -> None:
        """DuckDB keeps all that it has written until the file is detached."""
        database.checkpoint(self._db, "fresh")
        self._db.execute("DETACH fresh")
        self._attach()

    def finish(self) -> bool:
        """Copy all that is left. Return False if the copy does not match the store."""
        if sorted(self._db.execute(_TABLES).fetchall()) != sorted(self._tables):
            return False
        for table in _BYTES:
            more = True
            while more:
                more = self.read_slice(table)
                self.write_slice(table)
        self._reconcile_segments()
        for schema, table, _ in self._tables:  # The format's stamp, and tables that users added.
            if schema != "main" or table not in _BYTES:
                name = ".".join('"' + part.replace('"', '""') + '"' for part in (schema, table))
                self._db.execute(f"INSERT INTO fresh.{name} FROM store.{name}")
        database.checkpoint(self._db, "fresh")
        rows = "SELECT count(*) FROM {}.main.journal WHERE seq > 0"
        return self._number(rows.format("fresh")) == self._number(rows.format("store"))

    def _reconcile_segments(self) -> None:
        """Unlike the journal's rows, segments were deleted and renumbered while we copied."""
        db, same = self._db, f"USING ({_SEGMENT_KEY}, parts, total)"
        db.execute(f"CREATE TABLE wanted AS {_SEGMENTS.format('store')}")
        db.execute(f"DELETE FROM wanted {_SPANS_ERASED}", [self._scope])
        db.execute(f"CREATE TABLE copied AS {_SEGMENTS.format('fresh')}")
        stale = f"SELECT {_SEGMENT_KEY} FROM copied ANTI JOIN wanted {same}"
        db.execute(f"DELETE FROM fresh.main.segments WHERE ({_SEGMENT_KEY}) IN ({stale})")
        for a, z in db.execute(f"SELECT a, z FROM wanted ANTI JOIN copied {same}").fetchall():
            self._read("segments", a, z + 1)  # A segment's parts lie in a row.
        self.write_slice("segments")

    def _attach(self) -> None:
        database.attach(self._db, self._new, "fresh", write=True)
        for file in (self._new, database.log_of(self._new)):  # DuckDB would let everyone read them.
            if not file.exists():
                file.touch(0o600)
            file.chmod(0o600)

    def _read(self, table: str, start: int, stop: int) -> None:
        rows = f"FROM store.main.{table} WHERE rowid >= {start} AND rowid < {stop}"
        self._db.execute(f"INSERT INTO {table} {rows}")

    def _empty(self, table: str) -> None:
        self._db.execute(f"CREATE OR REPLACE TABLE {table} AS FROM fresh.main.{table} LIMIT 0")

    def _number(self, query: str) -> int:
        [(number,)] = self._db.execute(query).fetchall()
        return int(number or 0)


def _copy_in_slices(shared: SharedConnection, db: Connection, copy: _Copy) -> None:
    """Copy what the store holds so far, and let other calls in between the slices."""
    for table in _BYTES:
        more = True
        while more:
            with shared.lend(db):
                more = copy.read_slice(table)
            copy.write_slice(table)
            copy.free_memory()


def _stops(row_groups: list[tuple[int, int]]) -> Iterator[int]:
    """Yield the end of each light row group, and small steps through heavy and later rows."""
    end = 0
    for rows, size in row_groups:
        if size > 2 * database.HEAVY_GROUP_BYTES:
            yield from range(end + _HEAVY_ROWS, end + rows, _HEAVY_ROWS)
        end += rows
        yield end
    yield from count(end + _HEAVY_ROWS, _HEAVY_ROWS)
