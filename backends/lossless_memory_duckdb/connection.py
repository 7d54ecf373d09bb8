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
from contextlib import contextmanager, suppress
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
from lossless_memory.errors import IncompatibleStore, StoreBusy, StoreError

_log = logging.getLogger("lossless_memory.store")

_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "storage_compatibility_version": "v1.4.0",  # The oldest DuckDB that we support can read it.
    "temp_directory": "",  # A spill file would be a copy that no purge knows of.
    "checkpoint_threshold": "1TB",  # Ours run apart from commits, so that they cannot fail one.
    "threads": 1,
}
_WAL_AT_REST = 16 * 1024  # Whoever attaches next replays this much.
_WAL_IN_USE = 512 * 1024
_ROW_GROUP = 4096  # A checkpoint may rewrite the last row group, so they are kept small.
_HELD_ELSEWHERE = re.compile("Could not set lock|Unique file handle conflict|already attached")
_DAMAGED = re.compile(
    "corrupt|checksum|could not read (all|enough) bytes|serializ|INTERNAL Error|Catalog Error", re.I
)


class SharedConnection:
    """A connection to the file, which caches the scopes' heads until someone else writes."""

    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._wal = Path(f"{path}.wal")
        self._timeout = timeout
        self._lock = FileLock(Path(f"{path}.lock"), timeout, self._detach)
        self._db: Connection | None = None
        self._writing: bool | None = None  # How the file is attached, if it is.
        self._known: tuple[object, dict[str, int]] = (None, {})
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
    def heads(self) -> dict[str, int]:
        """The cached heads. Touch them only inside `use`."""
        return self._known[1]

    def known_head(self, scope: str) -> int | None:
        """Return a head without taking the lock, if nothing has changed since it was read."""
        in_use, (state, heads) = self._in_use, self._known
        head = heads.get(scope)
        with suppress(OSError):  # The locked read that follows reports it.
            return head if in_use or state == self._state() else None
        return None

    @contextmanager
    def use(self, *, write: bool = False) -> Iterator[Connection]:
        """Hold the lock, with the file as the connection's default database."""
        if write and not self._writable:
            raise read_only(self._path)
        with self._own_errors(), self._lock.hold(write=write):
            try:
                db = self._prepare(write=write)
                self._in_use = True  # Nobody else can write now, so the cached heads stay true.
                yield db
                self._checkpoint(over=_WAL_IN_USE)
                self._known = (self._state(), self.heads)
            except BaseException:
                self._disconnect()  # DuckDB may refuse all further work after a failed write.
                raise
            finally:
                self._in_use = False

    def rewrite(self, db: Connection) -> None:
        """Replace the file by a copy of its live data: nothing less removes deleted bytes."""
        db.execute("CHECKPOINT store")
        with self._replacement(db, mode=stat.S_IMODE(self._path.stat().st_mode)):
            db.execute("COPY FROM DATABASE store TO fresh")

    def close(self) -> None:
        if self._closed:
            return
        try:
            if self._wrote and self._size(self._wal) and self._path.exists():
                with self.use(write=True):  # Leave one file that is whole by itself.
                    self._checkpoint(over=0)
        except StoreError as error:
            _log.warning("%s keeps its latest commits for now: %s", self._wal, error)
        finally:
            self._closed = True
            self._lock.release()
            self._disconnect()

    def _open(self) -> None:
        lock = Path(f"{self._path}.lock")
        with self._own_errors():
            if self._path.exists() and not self._path.is_file():
                raise not_a_store(self._path)
            make_folder(self._path.parent)
            places = [place for place in (self._path, self._path.parent) if place.exists()]
            self._writable = all(os.access(place, os.W_OK) for place in places)
            first = not lock.exists()
            if not self._size(self._path):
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
            if self._size(self._path):
                return
            # An empty file, as `mkstemp` leaves one, is ours to use unless a store was there.
            if self._path.exists() and (self._lock.change_token() or self._size(self._wal)):
                raise damaged(self._path, "the file is empty")
            db = self._connect()
            with self._replacement(db, mode=0o600):
                db.execute("USE fresh; BEGIN")
                db.execute(files(__package__).joinpath("schema.sql").read_text("utf-8"))
                db.execute(f"INSERT INTO lossless_memory VALUES ({FORMAT_VERSION}); COMMIT")
            self.note_change()

    @contextmanager
    def _replacement(self, db: Connection, *, mode: int) -> Iterator[None]:
        """Attach a new file as `fresh`, and put it in the store's place once it is complete."""
        new = Path(f"{self._path}.rewrite")
        self._remove(new, *self._logs(new))
        try:
            db.execute(_attach_sql(new, "fresh", write=True))
            new.chmod(mode)
            Path(f"{new}.wal").touch(0o600)
            yield
            db.execute(
                "CHECKPOINT fresh; USE memory; DETACH fresh; DETACH DATABASE IF EXISTS store"
            )
            self._writing = None
            self._remove(*self._logs(self._path))
            new.replace(self._path)
            sync_folder(self._path.parent)
        finally:
            self._remove(new, *self._logs(new))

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
                self._wal.touch(stat.S_IMODE(self._path.stat().st_mode))
                sync_folder(self._path.parent)
        return db

    def _connect(self) -> Connection:
        if self._closed:
            raise closed(self._path)
        if self._db is None:
            self._db = duckdb.connect(config=_SETTINGS)
            self._db.execute("PRAGMA disable_checkpoint_on_shutdown")
            # In a notebook without ipywidgets the bar is off, and touching its setting raises.
            with suppress(duckdb.InvalidInputException):
                self._db.execute("PRAGMA disable_progress_bar")
        return self._db

    def _disconnect(self) -> None:
        db, self._db, self._writing, self._known = self._db, None, None, (None, {})
        if db is not None:
            db.close()

    def _attach(self, db: Connection, *, write: bool) -> None:
        if self._writing is not None:
            db.execute("USE memory; DETACH store")
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                db.execute(_attach_sql(self._path, "store", write=write) + "; USE store")
                self._writing = write
                return
            except duckdb.Error as error:
                if not _HELD_ELSEWHERE.search(str(error)):
                    raise
                if time.monotonic() > deadline:
                    raise StoreBusy(
                        f"Another DuckDB connection kept {self._path} open for {self._timeout:g} "
                        "s. Close that connection, and try again."
                    ) from error
            time.sleep(0.02)

    def _detach(self) -> None:
        if self._db is None or self._writing is None:
            return
        try:
            self._checkpoint(over=_WAL_AT_REST)
            self._db.execute("USE memory; DETACH store")
            self._writing = None
            self._known = (self._state(), self.heads)
        except (duckdb.Error, OSError) as error:
            _log.warning("Could not detach %s, so its connection is closed: %s", self._path, error)
            self._disconnect()

    def _checkpoint(self, *, over: int) -> None:
        if self._db is not None and self._writing and self._size(self._wal) > over:
            try:
                self._db.execute("CHECKPOINT store")
            except duckdb.Error as error:
                _log.warning("Could not checkpoint %s; its WAL stays: %s", self._path, error)
                self._disconnect()

    def _check_format(self, db: Connection) -> None:
        try:
            found = db.execute("SELECT format FROM store.main.lossless_memory").fetchone()
        except (duckdb.CatalogException, duckdb.BinderException):
            found = None
        if not found or not isinstance(found[0], int):
            raise not_a_store(self._path)
        check_format(found[0], self._path)

    def _state(self) -> object:
        # The token shows every write of this library. The rest shows those of other programs.
        file = self._path.stat()
        return self._lock.change_token(), file.st_ino, file.st_mtime_ns, self._size(self._wal)

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError) as error:
            cause = str(error).partition("\n")[0][:300].rstrip(".")
            if "not a valid DuckDB" in cause:
                raise not_a_store(self._path) from error
            explain = damaged if _DAMAGED.search(cause) else unusable
            raise explain(self._path, cause) from error

    @staticmethod
    def _logs(path: Path) -> list[Path]:
        return [Path(f"{path}.wal{suffix}") for suffix in ("", ".checkpoint", ".recovery")]

    @staticmethod
    def _remove(*paths: Path) -> None:
        for path in paths:
            path.unlink(missing_ok=True)

    @staticmethod
    def _size(path: Path) -> int:
        try:
            return path.stat().st_size
        except FileNotFoundError:
            return 0


def _attach_sql(path: Path, name: str, *, write: bool) -> str:
    quoted = str(path).replace("'", "''")  # ATTACH takes no parameters.
    mode = f"ROW_GROUP_SIZE {_ROW_GROUP}" if write else "READ_ONLY"
    return f"ATTACH '{quoted}' AS {name} (TYPE duckdb, {mode})"
