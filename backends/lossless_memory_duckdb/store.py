"""The `Store` calls, as SQL."""

import json
from base64 import b64encode
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, get_type_hints

from duckdb import DuckDBPyConnection as Connection
from duckdb import Statement

from lossless_memory.backend import Row, Segment, row_batches
from lossless_memory.errors import HeadMoved
from lossless_memory_duckdb import rewrite
from lossless_memory_duckdb.connection import SharedConnection

_ROWS = 'SELECT seq, "commit", id, type, "at", recorded_at, payload FROM journal WHERE scope = ?'
_LAST_ROW = """
    SELECT seq, id FROM journal
    WHERE scope = $1 AND seq = (SELECT max(seq) FROM journal WHERE scope = $1)"""
_OF_PRODUCER = "FROM segments WHERE scope = ? AND producer = ?"
_ROW_VALUES = "(?, ?, ?, ?, ?, ?, ?, ?)"
_FEW_ROWS = 4
_INSERT_COLUMNS = "INSERT INTO journal SELECT ?, " + ", ".join(
    f"unnest(?::JSON::{'TEXT' if kind is str else 'BIGINT'}[])"
    for kind in get_type_hints(Row).values()
)
_CHUNK_CHARS = 4 * 2**20
# A checkpoint rewrites a table's last group of rows. With whole segments for rows, that would be
# every segment, so each is stored in small parts. They are cut in Python: SQL's slice would copy
# the whole segment for each.
_PART_BYTES = 2048
_PARTS_AT_ONCE = 512
_INSERT_PARTS = (
    "INSERT INTO segments SELECT ?, ?, ?, ?, ?, "
    "unnest(range(?, ?)), from_base64(unnest(?::JSON::TEXT[]))"
)
_SEGMENTS_PAGE = 64


class DuckDBStore:
    """Implements `Store` in one file, which any number of threads and processes can share."""

    def __init__(self, path: Path, timeout: float) -> None:
        self._shared = SharedConnection(path, timeout)
        self._inserts: dict[int, Statement] = {}

    def scopes(self) -> Sequence[str]:
        return sorted(scope for (scope,) in self._select("SELECT DISTINCT scope FROM journal"))

    def head(self, scope: str) -> int:
        return self.last_row(scope)[0]

    def last_row(self, scope: str) -> tuple[int, str]:
        known = self._shared.known_last_row(scope)
        if known:
            return known
        with self._shared.use() as db:
            return self._last_row(db, scope)

    def commit(self, scope: str, rows: Sequence[Row], expected_head: int) -> None:
        with self._shared.use(write=True) as db:
            head, _ = self._last_row(db, scope)
            if head != expected_head:
                self._shared.keep_for_retry()
            elif rows:
                self._shared.note_change()
                self._insert(db, scope, rows)
                self._shared.last_rows[scope] = rows[-1].seq, rows[-1].id
        if head != expected_head:
            raise HeadMoved(f"The head is {head}, not {expected_head}.")

    def read(self, scope: str, after: int, limit: int) -> Sequence[Row]:
        return self._rows(f"{_ROWS} AND seq > ? AND seq <= ?", scope, after, after + limit)

    def fetch(self, scope: str, ids: Collection[str]) -> Sequence[Row]:
        # By `seq`, so that only the row groups that hold these rows have their payloads read.
        seqs = "SELECT seq FROM journal WHERE scope = ? AND id IN (SELECT unnest(?::JSON::TEXT[]))"
        return self._rows(
            f"{_ROWS} AND seq > 0 AND seq IN ({seqs})", scope, scope, json.dumps(list(ids))
        )

    def purge(self, scope: str, seqs: Collection[int]) -> None:
        rewrite.purge(self._shared, scope, seqs)

    def save_segment(self, scope: str, segment: Segment) -> None:
        key = [scope, segment.producer, segment.first, segment.last]
        with self._shared.use(write=True) as db:
            db.execute("BEGIN")
            db.execute(f"DELETE {_OF_PRODUCER} AND first >= ? AND last <= ?", key)
            for parts in _parts(segment.data):
                db.execute(_INSERT_PARTS, [*key, segment.head, *parts])
            db.execute("COMMIT")

    def segments(self, scope: str, producer: str, after: int = 0) -> Iterator[Segment]:
        # A page at a time, or a large scope's vectors would be in memory three times over.
        wanted = f"{_OF_PRODUCER} AND last > ?"
        firsts = sorted(self._select(f"SELECT DISTINCT first {wanted}", scope, producer, after))
        query = f"SELECT first, last, head, part, data {wanted} AND first BETWEEN ? AND ?"
        for start in range(0, len(firsts), _SEGMENTS_PAGE):
            page = firsts[start : start + _SEGMENTS_PAGE]
            parts = sorted(self._select(query, scope, producer, after, *page[0], *page[-1]))
            if len(page) == _SEGMENTS_PAGE:
                self._shared.release()  # DuckDB keeps all that it has read until it detaches.
            for (first, last, head), own in groupby(parts, lambda part: part[:3]):
                data = b"".join(part[-1] for part in own)
                yield Segment(producer=producer, first=first, last=last, head=head, data=data)

    def producers(self, scope: str) -> Sequence[str]:
        found = self._select("SELECT DISTINCT producer FROM segments WHERE scope = ?", scope)
        return sorted(producer for (producer,) in found)

    def drop_segments(self, scope: str, producer: str) -> None:
        with self._shared.use(write=True) as db:
            db.execute(f"DELETE {_OF_PRODUCER}", [scope, producer])

    def close(self) -> None:
        self._shared.close()

    def _last_row(self, db: Connection, scope: str) -> tuple[int, str]:
        known = self._shared.last_rows
        if scope not in known:
            found = db.execute(_LAST_ROW, [scope]).fetchone()
            known[scope] = (found[0], found[1]) if found else (0, "")
        return known[scope]

    def _insert(self, db: Connection, scope: str, rows: Sequence[Row]) -> None:
        count = len(rows)
        if count > _FEW_ROWS:
            _insert_columns(db, scope, rows)
            return
        if count not in self._inserts:  # Parsing it each time would slow an append markedly.
            insert = f"INSERT INTO journal VALUES {', '.join([_ROW_VALUES] * count)}"
            [self._inserts[count]] = db.extract_statements(insert)
        db.execute(self._inserts[count], [value for row in rows for value in (scope, *row)])

    def _rows(self, query: str, *parameters: object) -> list[Row]:
        return sorted(map(Row._make, self._select(query, *parameters)))

    def _select(self, query: str, *parameters: object) -> list[Any]:
        with self._shared.use() as db:
            return db.execute(query, parameters).fetchall()


def _insert_columns(db: Connection, scope: str, rows: Sequence[Row]) -> None:
    # Columns as JSON load about as fast as through Arrow, and spare the import of pyarrow.
    db.execute("BEGIN")
    for chunk in row_batches(rows, _CHUNK_CHARS):
        columns = [json.dumps(column, ensure_ascii=False) for column in zip(*chunk, strict=True)]
        db.execute(_INSERT_COLUMNS, [scope, *columns])
    db.execute("COMMIT")


def _parts(data: bytes) -> Iterator[tuple[int, int, str]]:
    """Yield runs of parts: the range of their numbers, and their bytes as a JSON list."""
    offsets = range(0, len(data) or 1, _PART_BYTES)
    for first in range(0, len(offsets), _PARTS_AT_ONCE):
        run = offsets[first : first + _PARTS_AT_ONCE]
        parts = [b64encode(data[at : at + _PART_BYTES]).decode() for at in run]
        yield first, first + len(parts), json.dumps(parts)
