"""One scope's rows, as a series of Lance tables of which the newest counts.

All rows of a commit carry the same `txn`, the table's primary key, so of two commits that follow
the same head only one can land. A purge takes the next `txn` with a *seal*, which closes the
table for good and names the rows to blank. Any writer that meets a seal copies the rows into the
next table, and drops the old one whole: its versions, and the files of commits that lost a race
or were killed. Lance's own cleanup cannot remove those beside writers that it does not know of.
"""

import json
import time
import uuid
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from lancedb.db import LanceDBConnection
from lancedb.expr import Expr, col
from lancedb.table import Table

from lossless_memory.backend import FORGOTTEN, Row, damaged
from lossless_memory.errors import StoreBusy, StoreError
from lossless_memory_lancedb.location import NO_RETENTION, UNCOMPRESSED, Location

PREFIX = "journal-"
_FIRST = f"{PREFIX}{0:08d}"
_SCHEMA = pa.schema(
    [
        ("seq", pa.int64()),  # 0 in a seal.
        ("commit", pa.int64()),
        ("id", pa.string()),
        ("type", pa.string()),
        ("at", pa.int64()),
        ("recorded_at", pa.int64()),
        pa.field("payload", pa.large_string(), metadata=UNCOMPRESSED),
        pa.field("txn", pa.int64(), False, {"lance-schema:unenforced-primary-key:position": "1"}),
        ("token", pa.string()),  # Tells a writer whether its commit landed, when that is unclear.
    ]
)
_FRAGMENT_ROWS = 4096  # Compaction leaves larger fragments alone, which bounds its cost.
_ROLL_VERSIONS = 128  # On S3, where only a new table sheds old versions. Large ones wait longer.
_FOR_EVER = timedelta(days=3650)

_T = TypeVar("_T")


class JournalTable:
    """Not for several threads at once. Call `refresh` first, unless nothing can have changed."""

    def __init__(self, location: Location, db: LanceDBConnection, scope: str) -> None:
        self.head = 0
        self._last_id = ""
        self._location = location
        self._db = db
        self._schema = _SCHEMA.with_metadata({"scope": scope})
        self._names: list[str] = []
        self._table: Table | None = None
        self._to_blank: list[int] | None = None  # What the seal names, if the table has one.

    @property
    def exists(self) -> bool:
        return self._table is not None

    @property
    def last_row(self) -> tuple[int, str]:
        return self.head, self._last_id

    @property
    def scope(self) -> str:
        """The name that the stored table gives."""
        return str((self._current.schema.metadata or {})[b"scope"].decode())

    @property
    def version(self) -> int:
        return self._current.version

    def refresh(self) -> None:
        self._retry_until_tables_stable(self._open_newest)

    def rows(self, where: Expr) -> list[Row]:
        if self._table is None:
            return []
        found = self._select(where & (col("seq") > 0), Row._fields).sort_by("seq")
        return list(map(Row._make, zip(*(c.to_pylist() for c in found.columns), strict=True)))

    def unblanked(self, seqs: Collection[int]) -> list[int]:
        if self._table is None or not seqs:
            return []
        near = (col("seq") >= max(1, min(seqs))) & (col("seq") <= max(seqs))
        found = self._select(near & (col("type") != FORGOTTEN), ["seq"])["seq"].to_pylist()
        return sorted(set(found).intersection(seqs))

    def make_writable(self) -> None:
        """Create the first table, or finish what a seal began."""
        while self._table is None or self._to_blank is not None:
            if self._table is None:
                self._location.create(self._db, _FIRST, self._schema)
                self.refresh()
            else:
                self._copy_to_next_table()

    def append(self, rows: Sequence[Row]) -> bool:
        """Add rows after `head`, or return False if another writer got there first."""
        token, txn, name = uuid.uuid4().hex, self.head + 1, self._current.name
        failure = None
        try:
            with self._location.own_errors():
                # A table that was dropped meanwhile takes the commit too, and loses it.
                if self._insert(rows, token) and (
                    self._location.folder or self._listed()[-1] == name
                ):
                    self.head, self._last_id = rows[-1].seq, rows[-1].id
                    return True
        except StoreError as error:
            failure = error
        if self._landed(token, txn):
            return True
        if failure and (self.head, self._current.name, self._to_blank) == (txn - 1, name, None):
            raise failure
        return False

    def purge(self, seqs: Collection[int]) -> None:
        deadline = time.monotonic() + self._location.timeout
        while doomed := self.unblanked(seqs):
            # Retry at once: with a query between the tries, a busy writer would win them all.
            while not self._seal(doomed):
                if time.monotonic() > deadline:
                    raise StoreBusy("Other writers kept the purge from starting. Try it again.")
        self._drop_older()

    def compact(self) -> None:
        """Merge small fragments, and drop what that leaves behind once it is safe to."""
        alone = self._location.folder is not None
        if not alone and self.version > _ROLL_VERSIONS + self.head // 200:
            # Without a lock, dropping a version could hide a commit from a slow writer.
            self._seal([])
            return
        self._current.optimize(
            cleanup_older_than=NO_RETENTION if alone else _FOR_EVER,
            delete_unverified=alone,
            compaction_options={"target_rows_per_fragment": _FRAGMENT_ROWS},
        )

    @property
    def _current(self) -> Table:
        assert self._table is not None
        return self._table

    def _listed(self) -> list[str]:
        return [name for name in self._location.names(self._db) if name.startswith(PREFIX)]

    def _retry_until_tables_stable(self, action: Callable[[], _T]) -> _T:
        """Run `action` again until no table was created or dropped while it ran."""
        while True:
            before = self._names
            try:
                result = action()
            except Exception:
                self._table, self._names = None, self._listed()
                if self._names == before:
                    raise
            else:
                self._names = self._listed()
                if self._names == before:
                    return result

    def _open_newest(self) -> None:
        known, self._table = self._table, None
        for name in reversed(self._names):
            if known is not None and known.name == name:
                known.checkout_latest()  # type: ignore[no-untyped-call]
                self._table = known
            else:
                self._table = self._location.open(self._db, name)
            if self._table is not None:
                break
        count = 0 if self._table is None else self._table.count_rows()
        self._last_id, self._to_blank = self._read_end(count) if count else ("", None)
        self.head = count - (self._to_blank is not None)
        # The newest table may be half created only if it is the first, or follows a seal.
        newest = self._table is not None and self._table.name == self._names[-1]
        if not newest and self._to_blank is None and self._names not in ([], [_FIRST]):
            raise damaged(self._location.uri, f"{self._db.uri}/{self._names[-1]} has no manifest")

    def _read_end(self, count: int) -> tuple[str, list[int] | None]:
        """Return the last row's id, and the rows that the table's seal names if it has one."""
        # Rows nearly always lie in order, and then one of them shows that there is no seal.
        [last] = self._current.take_offsets([count - 1]).select(["seq", "id"]).to_list()
        if last["seq"] == count:
            return last["id"], None
        seals = self._select(col("seq") == 0, ["payload"])["payload"].to_pylist()
        ids = self._select(col("seq") == count - len(seals), ["id"])["id"].to_pylist()
        return "".join(ids), list(json.loads(seals[0])) if seals else None

    def _select(self, where: Expr, columns: Sequence[str]) -> pa.Table:
        return self._current.search().where(where).select(list(columns)).limit(None).to_arrow()

    def _insert(self, rows: Sequence[Row], token: str) -> bool:
        columns = [*zip(*rows, strict=True), [self.head + 1] * len(rows), [token] * len(rows)]
        batch = pa.table(columns, schema=self._schema)
        if (
            self._location.folder
        ):  # The lock has kept the head still, and this is five times quicker.
            self._current.add(batch)
            return True
        merge = self._current.merge_insert("txn").when_not_matched_insert_all()
        return bool(merge.execute(batch).num_inserted_rows)

    def _landed(self, token: str, txn: int) -> bool:
        def look() -> bool:
            self._open_newest()
            found: list[str] = self._select(col("seq") == txn, ["token"])["token"].to_pylist()
            return found == [token]

        try:
            with self._location.own_errors():
                return self._retry_until_tables_stable(look)
        except StoreError as error:
            raise StoreError(
                f"The write may or may not have been stored: read it back before you repeat it. "
                f"{error}"
            ) from error

    def _seal(self, doomed: list[int]) -> bool:
        """Try to seal the table. True is no proof, since it may have been dropped meanwhile."""
        self.make_writable()
        won = self._insert([Row(0, 0, "", "seal", 0, 0, json.dumps(doomed))], "")
        self.refresh()
        self.make_writable()
        return won

    def _copy_to_next_table(self) -> None:
        old, doomed = self._current, pa.array(self._to_blank, pa.int64())
        batches = old.search().where(col("seq") > 0).limit(None).to_batches()
        blanked = (_blank(batch, doomed) for batch in batches)
        name = f"{PREFIX}{int(old.name.removeprefix(PREFIX)) + 1:08d}"
        data = pa.RecordBatchReader.from_batches(self._schema, blanked)
        self._location.create(self._db, name, self._schema, data)
        self.refresh()
        self._drop_older()

    def _drop_older(self) -> None:
        for name in self._names:
            if self._table is not None and name < self._table.name:
                self._db.drop_table(name, ignore_missing=True)


def _blank(batch: pa.RecordBatch, doomed: pa.Array) -> pa.RecordBatch:
    hit = pc.is_in(batch["seq"], doomed)
    columns = {name: batch[name] for name in _SCHEMA.names}
    columns["type"] = pc.if_else(hit, FORGOTTEN, batch["type"])
    columns["payload"] = pc.if_else(hit, "{}", batch["payload"])
    return pa.record_batch(columns, schema=_SCHEMA)
