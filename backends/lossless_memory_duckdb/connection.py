"""One DuckDB file, which threads and processes share by attaching it one at a time.

DuckDB lets one process at a time open a file. Nothing here opens it by other means, because
closing any descriptor of a file drops all the locks that the process has on it.
"""

import logging
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Connection

from lossless_memory.backend import (
    FORMAT_VERSION,
    FileLock,
    check_format,
    closed,
    damaged,
    make_folder,
    not_a_store,
    read_only,
    sync_folder,
    unusable,
)
from lossless_memory.errors import IncompatibleStore, InvalidInput, StoreBusy, StoreError
from lossless_memory_duckdb import database, wal

_log = logging.getLogger("lossless_memory.store")

_WAL_AT_REST = 16 * 1024  # Whoever attaches next replays this much.
_WAL_IN_USE = 512 * 1024
_HELD_ELSEWHERE = re.compile(
    "Could not set lock|Unique file handle conflict|already attached"
    "|File is already open in|being used by another process"  # Windows.
)
_DAMAGED = re.compile(
    "corrupt|checksum|could not read (all|enough) bytes|serializ|INTERNAL Error|Catalog Error"
    "|WAL .*(not match|version)",
    re.I,
)


class SharedConnection:
    """A connection to the file, which caches each scope's last row until someone else writes."""

    def __init__(self, path: Path, timeout: float) -> None:
        self.path = path
        self._wal = database.log_of(path)
        # A log in another folder would be missed by whoever copies the store's, so it stays empty.
        self._wal_apart = self._wal.parent != path.parent
        self._timeout = timeout
        self._lock = FileLock(Path(f"{path}.lock"), timeout, self._detach)
        self._db: Connection | None = None
        self._writing: bool | None = None  # How the file is attached, if it is.
        self._known: tuple[object, dict[str, tuple[int, str]]] = (None, {})
        self._wrote = self._in_use = self._closed = False
        self.note_change = self._lock.note_change
        self.keep_for_retry = self._lock.keep_for_retry
        self.release = self._lock.release
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    @property
    def last_rows(self) -> dict[str, tuple[int, str]]:
        """The cached `seq` and id of each scope's last row. Touch them only inside `use`."""
        return self._known[1]

    def known_last_row(self, scope: str) -> tuple[int, str] | None:
        """Return a cached last row without taking the lock, if nobody has written since."""
        in_use, (state, last_rows) = self._in_use, self._known
        last = last_rows.get(scope)
        with suppress(OSError):  # The locked read that follows reports it.
            return last if in_use or state == self._state() else None
        return None

    @contextmanager
    def use(self, *, write: bool = False) -> Iterator[Connection]:
        """Hold the lock, with the file as the connection's default database.

        Nothing after the block raises, so that no stored commit is reported as failed.
        """
        self._check_writable(write)
        with self._own_errors(), self._lock.hold(write=write):
            try:
                db = self._prepare(write=write)
                self._in_use = True  # Nobody else can write now, so the cache stays true.
                yield db
                self._tidy(wal_limit=0 if self._wal_apart else _WAL_IN_USE)
            except BaseException:
                self._disconnect()  # DuckDB may refuse all further work after a failed write.
                raise
            finally:
                self._in_use = False

    @contextmanager
    def lend(self, other: Connection, *, checkpoint: bool = False) -> Iterator[None]:
        """Hold the lock, with the file attached to another connection as `store`, to be read."""
        with self.use(write=checkpoint) as db:
            if checkpoint:
                db.execute("CHECKPOINT store")
            self._detach()
            self._attach_when_free(other, write=False)
            try:
                yield
            except BaseException:
                other.close()  # It must let go of the file before we let go of the lock.
                raise
            other.execute("DETACH DATABASE IF EXISTS store")

    @contextmanager
    def replacement(self) -> Iterator[Path]:
        """Yield the path at which to build the file's replacement, which one builds at a time."""
        self._check_writable(True)
        new, lock_file = Path(f"{self.path}.rewrite"), Path(f"{self.path}.rewrite.lock")
        lock = FileLock(lock_file, self._timeout)
        with self._own_errors(), lock.hold(write=True):
            try:
                _remove(new)
                yield new
            finally:
                _remove(new)
                with suppress(PermissionError):  # Windows cannot remove an open file.
                    lock_file.unlink(missing_ok=True)

    def replace_with(self, new: Path, *, mode: int | None = None) -> None:
        """Put a complete, detached file in the store's place. Call it with the lock held."""
        new.chmod(mode or stat.S_IMODE(self.path.stat().st_mode))
        database.remove_logs(self.path)
        new.replace(self.path)
        sync_folder(self.path.parent)

    def close(self) -> None:
        if self._closed:
            return
        try:
            if self._wrote and database.size(self._wal) and self.path.exists():
                with self.use(write=True):  # Leave one file that is whole by itself.
                    self._tidy(wal_limit=0)
            if self._wal_apart and self._wal.parent.exists():
                with self._own_errors(), self._lock.hold(write=True):
                    self._detach()
                    if not database.size(self._wal):
                        database.remove_logs(self.path)
                    database.remove_log_folders(self.path)
        except StoreError as error:
            _log.warning("%s keeps its latest commits for now: %s", self._wal, error)
        finally:
            self._closed = True
            self._lock.release()
            self._disconnect()

    def _open(self) -> None:
        lock = Path(f"{self.path}.lock")
        if "\\" in self.path.as_posix() and not self.path.exists():
            raise InvalidInput(
                f"DuckDB would take the backslash in {self.path} for a slash, and write "
                "elsewhere. Choose a path without one."
            )
        with self._own_errors():
            if self.path.exists() and not self.path.is_file():
                raise not_a_store(self.path)
            make_folder(self.path.parent)
            places = [place for place in (self.path, self.path.parent) if place.exists()]
            self._writable = all(os.access(place, os.W_OK) for place in places)
            first = not lock.exists()
            if not database.size(self.path):
                self._create()
            try:
                with self.use():
                    pass
            except IncompatibleStore:
                if first:
                    lock.unlink(missing_ok=True)
                raise

    def _create(self) -> None:
        with self._lock.hold(write=True):
            if database.size(self.path):
                return
            # An empty file, as `mkstemp` leaves one, is ours to use unless a store was there.
            if self.path.exists() and (self._lock.change_token() or database.size(self._wal)):
                raise damaged(self.path, "the file is empty")
            with self.replacement() as new, closing(database.connect()) as db:
                database.attach(db, new, "fresh", write=True)
                db.execute("USE fresh; BEGIN")
                db.execute(files(__package__).joinpath("schema.sql").read_text("utf-8"))
                db.execute(f"INSERT INTO lossless_memory VALUES ({FORMAT_VERSION}); COMMIT")
                db.execute("CHECKPOINT fresh; USE memory; DETACH fresh")
                self.replace_with(new, mode=0o600)
            self.note_change()

    def _check_writable(self, write: bool) -> None:
        if write and not self._writable:
            raise read_only(self.path)

    def _prepare(self, *, write: bool) -> Connection:
        db = self._connect()
        changed = self._known[0] != self._state()
        if changed or self._writing is None or (write and not self._writing):
            self._attach(db, write=write)
        if changed:
            self._known = (None, {})
            self._check_format(db)
        if write:
            self._wrote = True
            if not self._wal.exists():  # DuckDB would let everyone read it.
                make_folder(self._wal.parent)
                self._wal.touch(stat.S_IMODE(self.path.stat().st_mode))
                sync_folder(self._wal.parent)
        return db

    def _connect(self) -> Connection:
        if self._closed:
            raise closed(self.path)
        if self._db is None:
            self._db = database.connect()
        return self._db

    def _disconnect(self) -> None:
        db, self._db, self._writing, self._known = self._db, None, None, (None, {})
        if db is not None:
            with suppress(duckdb.Error):  # All that it committed is in the WAL.
                db.close()

    def _attach(self, db: Connection, *, write: bool) -> None:
        if self._writing is not None:
            db.execute("USE memory; DETACH store")
        wal.check(self._wal)
        self._attach_when_free(db, write=write)
        db.execute("USE store")
        self._writing = write

    def _attach_when_free(self, db: Connection, *, write: bool) -> None:
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                database.attach(db, self.path, "store", write=write)
                return
            except duckdb.Error as error:
                if not _HELD_ELSEWHERE.search(str(error)):
                    raise
                if time.monotonic() > deadline:
                    raise StoreBusy(
                        f"Another DuckDB connection kept {self.path} open for {self._timeout:g} "
                        "s. Close that connection, and try again."
                    ) from error
            time.sleep(0.02)

    def _detach(self) -> None:
        if self._writing is not None:
            self._tidy(wal_limit=_WAL_AT_REST, detach=True)

    def _tidy(self, *, wal_limit: int, detach: bool = False) -> None:
        """Checkpoint if the WAL is over a size, and note the files' state. Never raises."""
        if self._db is None:
            return
        try:
            if self._writing and database.size(self._wal) > wal_limit:
                database.checkpoint(self._db, "store")
                detach = True  # Until then DuckDB keeps in memory all that it has written.
            if detach:
                self._db.execute("USE memory; DETACH store")
                self._writing = None
            self._known = (self._state(), self.last_rows)
        except (duckdb.Error, OSError) as error:
            _log.warning("%s keeps its latest commits for now: %s", self._wal, error)
            self._disconnect()

    def _check_format(self, db: Connection) -> None:
        try:
            found = db.execute("SELECT format FROM store.main.lossless_memory").fetchone()
        except (duckdb.CatalogException, duckdb.BinderException):
            found = None
        if not found or not isinstance(found[0], int):
            raise not_a_store(self.path)
        check_format(found[0], self.path)

    def _state(self) -> object:
        # The token shows every write of this library. The rest shows those of other programs.
        file = self.path.stat()
        return self._lock.change_token(), file.st_ino, file.st_mtime_ns, database.size(self._wal)

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            cause = str(error).partition("\n")[0][:300].rstrip(".")
            if "not a valid DuckDB" in cause:
                raise not_a_store(self.path) from error
            explain = damaged if _DAMAGED.search(cause) else unusable
            raise explain(self.path, cause) from error


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    database.remove_logs(path)
