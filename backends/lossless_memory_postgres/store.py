"""The `Store` calls, as SQL. All but the largest commits are one statement and one round trip."""

from collections.abc import Collection, Iterator, Sequence
from importlib.resources import files
from typing import Any

from psycopg import errors

from lossless_memory import backend
from lossless_memory.backend import FORGOTTEN, FORMAT_VERSION, Row, Segment, row_batches
from lossless_memory.errors import HeadMoved, IncompatibleStore, StoreError
from lossless_memory_postgres.pool import Connection, Pool
from lossless_memory_postgres.url import parse_url

_HEAD = "SELECT coalesce(max(seq), 0) FROM {journal} WHERE scope = %s"
_ROWS = "SELECT seq, commit, id, type, at, recorded_at, payload FROM {journal} WHERE scope = %s"
# Of two writers that both find the head as expected, the primary key lets only one through.
_INSERT_ROW = f"INSERT INTO {{journal}} SELECT %s, %s, %s, %s, %s, %s, %s, %s WHERE ({_HEAD}) = %s"
_INSERT_COLUMNS = f"""
    INSERT INTO {{journal}} SELECT %s, * FROM unnest(
        %b::bigint[], %b::bigint[], %b::text[], %b::text[], %b::bigint[], %b::bigint[], %b::text[]
    ) WHERE ({_HEAD}) = %s"""
# One step through the index for each scope, where DISTINCT would read every row.
_SCOPES = """
    WITH RECURSIVE found AS (
        SELECT min(scope) AS scope FROM {journal}
        UNION ALL
        SELECT (SELECT min(scope) FROM {journal} WHERE scope > found.scope)
        FROM found WHERE scope IS NOT NULL
    ) SELECT scope FROM found WHERE scope IS NOT NULL"""
_PURGE = """
    WITH dropped AS (
        DELETE FROM {segments} WHERE scope = %(scope)s AND EXISTS (
            SELECT FROM unnest(%(seqs)s::bigint[]) AS seq WHERE seq BETWEEN first AND last
        )
    ) UPDATE {journal} SET type = %(type)s, payload = %(payload)s
    WHERE scope = %(scope)s AND seq = ANY(%(seqs)s::bigint[]) AND type <> %(type)s"""
_SAVE_SEGMENT = """
    WITH replaced AS (
        DELETE FROM {segments} WHERE scope = %(scope)s AND producer = %(producer)s
        AND first >= %(first)s AND last <= %(last)s AND (first, last) <> (%(first)s, %(last)s)
    ) INSERT INTO {segments}
    VALUES (%(scope)s, %(producer)s, %(first)s, %(last)s, %(head)s, %(data)s)
    ON CONFLICT (scope, producer, first, last)
    DO UPDATE SET head = excluded.head, data = excluded.data"""
_SEGMENTS = """
    SELECT first, last, head, data FROM {segments}
    WHERE scope = %s AND producer = %s AND last > %s AND (first, last) > (%s, %s)
    ORDER BY first, last LIMIT %s"""
_OBJECTS = """
    SELECT relname::text FROM pg_namespace LEFT JOIN pg_class ON relnamespace = pg_namespace.oid
    WHERE nspname = %s"""
_SEGMENTS_PAGE = 32
_CHUNK_CHARS = 8 * 2**20  # In one statement, far below the protocol's limit of 1 GB.


class PostgresStore:
    """Implements `Store` in one schema, which any number of machines can share."""

    keeps_after_purge = (
        "PostgreSQL keeps the old rows as dead tuples until VACUUM lets their space be reused or "
        "VACUUM FULL rewrites the tables, and in its write-ahead log (WAL), WAL archives and "
        "replicas until those move on.",
    )

    def __init__(self, url: str, timeout: float) -> None:
        self._url = parse_url(url, timeout)
        self._schema = f'"{self._url.schema}"'  # `parse_url` allows no quote in it.
        self._tables = {name: f"{self._schema}.{name}" for name in ("journal", "segments")}
        self._pool = Pool(self._url, timeout)
        try:
            backend.check_format(self._pool.run(self._set_up), self._url)
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        return f"<PostgresStore {self._url}>"

    def scopes(self) -> Sequence[str]:
        return sorted(scope for (scope,) in self._query(_SCOPES, ()))

    def head(self, scope: str) -> int:
        return self.last_row(scope)[0]

    def last_row(self, scope: str) -> tuple[int, str]:
        query = "SELECT seq, id FROM {journal} WHERE scope = %s ORDER BY seq DESC LIMIT 1"
        seq, id = next(iter(self._query(query, [scope])), (0, ""))
        return seq, id

    def commit(self, scope: str, rows: Sequence[Row], expected_head: int) -> None:
        in_doubt = False

        def attempt(db: Connection) -> bool:
            nonlocal in_doubt
            try:
                if not in_doubt:
                    return self._insert(db, scope, rows, expected_head)
                # The lost attempt may still be running. It and this one want the same keys, so at
                # most one of them gets in, and a second look shows whether it did.
                return (
                    self._holds(db, scope, rows[0])
                    or self._insert(db, scope, rows, expected_head)
                    or self._holds(db, scope, rows[0])
                )
            finally:
                in_doubt |= db.closed

        try:
            stored = self._pool.run(attempt) if rows else self.head(scope) == expected_head
        except StoreError as error:
            if not in_doubt:
                raise
            raise StoreError(
                "The connection was lost during a commit, which was stored whole or not at all. "
                f"Look before you write it again, unless its messages have ids. {error}"
            ) from error
        if not stored:
            raise HeadMoved(f"The head is not {expected_head}.")

    def read(self, scope: str, after: int, limit: int) -> Sequence[Row]:
        return self._rows("seq > %s AND seq <= %s", scope, after, after + limit)

    def fetch(self, scope: str, ids: Collection[str]) -> Sequence[Row]:
        return self._rows("id = ANY(%s::text[])", scope, list(ids))

    def purge(self, scope: str, seqs: Collection[int]) -> None:
        self._query(_PURGE, {"scope": scope, "seqs": [*seqs], "type": FORGOTTEN, "payload": "{}"})

    def save_segment(self, scope: str, segment: Segment) -> None:
        fields = ("producer", "first", "last", "head", "data")
        self._query(_SAVE_SEGMENT, {"scope": scope} | {f: getattr(segment, f) for f in fields})

    def segments(self, scope: str, producer: str, after: int = 0) -> Iterator[Segment]:
        first = last = 0
        while True:  # A page at a time, so that a large scope's vectors are not in memory twice.
            page = self._query(_SEGMENTS, [scope, producer, after, first, last, _SEGMENTS_PAGE])
            for first, last, head, data in page:
                yield Segment(producer=producer, first=first, last=last, head=head, data=data)
            if len(page) < _SEGMENTS_PAGE:
                return

    def producers(self, scope: str) -> Sequence[str]:
        found = self._query("SELECT DISTINCT producer FROM {segments} WHERE scope = %s", [scope])
        return sorted(producer for (producer,) in found)

    def drop_segments(self, scope: str, producer: str) -> None:
        self._query("DELETE FROM {segments} WHERE scope = %s AND producer = %s", [scope, producer])

    def close(self) -> None:
        self._pool.close()

    def _set_up(self, db: Connection) -> int:
        """Create the tables if they are missing, and return the store's format."""
        encoding = db.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise IncompatibleStore(
                f"The database of {self._url} is in {encoding}, which cannot hold every text. "
                "Use one that was created with ENCODING 'UTF8'."
            )
        if "lossless_memory" not in self._objects(db):
            self._create(db)
        [(version,)] = db.execute(f"SELECT format FROM {self._schema}.lossless_memory")
        return int(version)

    def _create(self, db: Connection) -> None:
        with db.transaction():
            # Workers that start together take turns, and each sees what the last one made.
            db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            db.execute("SELECT pg_advisory_xact_lock(hashtext('lossless_memory'))")
            objects = self._objects(db)
            if "lossless_memory" in objects:
                return
            if any(objects):
                raise IncompatibleStore(
                    f"{self._url} holds other tables than a lossless_memory store's, and was left "
                    "as it is. Name an empty or a new schema in the URL, with ?schema=NAME."
                )
            if not objects:  # IF NOT EXISTS would need the right to create it all the same.
                db.execute(f"CREATE SCHEMA {self._schema}")
            db.execute(f"SET LOCAL search_path = {self._schema}")
            db.execute(files(__package__).joinpath("schema.sql").read_bytes())
            db.execute("INSERT INTO lossless_memory VALUES (%s)", [FORMAT_VERSION])

    def _objects(self, db: Connection) -> list[str | None]:
        """Return the names in the schema: one None if it is empty, and nothing if it is missing."""
        return [name for (name,) in db.execute(_OBJECTS, [self._url.schema])]

    def _insert(self, db: Connection, scope: str, rows: Sequence[Row], head: int) -> bool:
        """Add the rows in one transaction if `head` is the scope's, and tell whether it was."""
        chunks = list(row_batches(rows, _CHUNK_CHARS))
        try:
            if len(chunks) == 1:
                return self._insert_chunk(db, scope, rows, head)
            with db.transaction():  # Only the first chunk can find another head.
                heads = [head, *(chunk[-1].seq for chunk in chunks[:-1])]
                pairs = zip(chunks, heads, strict=True)
                return all(self._insert_chunk(db, scope, *pair) for pair in pairs)
        except errors.UniqueViolation:
            return False

    def _insert_chunk(self, db: Connection, scope: str, rows: Sequence[Row], head: int) -> bool:
        values: Sequence[object] = rows[0]
        query = _INSERT_ROW
        if len(rows) > 1:
            query, values = _INSERT_COLUMNS, [list(column) for column in zip(*rows, strict=True)]
        cursor = db.execute(query.format_map(self._tables), [scope, *values, scope, head])
        return cursor.rowcount > 0

    def _holds(self, db: Connection, scope: str, row: Row) -> bool:
        query = "SELECT id FROM {journal} WHERE scope = %s AND seq = %s".format_map(self._tables)
        return db.execute(query, [scope, row.seq]).fetchone() == (row.id,)

    def _rows(self, condition: str, *parameters: object) -> list[Row]:
        found = self._query(f"{_ROWS} AND {condition} ORDER BY seq", parameters)
        return list(map(Row._make, found))

    def _query(self, query: str, parameters: Sequence[object] | dict[str, Any]) -> list[Any]:
        """Run a statement that is safe to repeat, and return its rows."""

        def run(db: Connection) -> list[Any]:
            cursor = db.execute(query.format_map(self._tables), parameters, binary=True)
            return [] if cursor.rownumber is None else cursor.fetchall()

        return self._pool.run(run)
