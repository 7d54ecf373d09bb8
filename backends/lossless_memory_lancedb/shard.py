"""One scope: a database of its own, so that scopes never contend."""

import hashlib
import logging
import re
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import tenacity
from lancedb.db import LanceDBConnection

from lossless_memory.backend import FileLock, Row, damaged, make_folder, read_only
from lossless_memory.errors import HeadMoved, IncompatibleStore, StoreBusy, StoreError
from lossless_memory_lancedb import passage_table, segments
from lossless_memory_lancedb.cache_table import CacheTable
from lossless_memory_lancedb.journal_table import JournalTable
from lossless_memory_lancedb.location import Location

_log = logging.getLogger("lossless_memory.store")

_COMPACT_VERSIONS = 32
_COMPACT_AT_CLOSE = 8
_NO_ROW = (0, "")

_T = TypeVar("_T")


def key_of(scope: str) -> str:
    """Return a name that is safe in any file system or bucket, and that a person can still find."""
    readable = re.sub("[^a-z0-9]+", "-", scope.lower())[:24].strip("-")
    return f"{readable or 'scope'}-{hashlib.sha256(scope.encode()).hexdigest()[:32]}"


class Shard:
    def __init__(self, location: Location, key: str, scope: str = "") -> None:
        self._location = location
        self._scope = scope
        self._path = f"scopes/{key}.lance"  # LanceDB lists only the folders with this ending.
        self._folder = location.folder / self._path if location.folder else None
        self._lock = FileLock(self._folder / "lock", location.timeout) if self._folder else None
        self._mutex = threading.Lock()
        self._known: tuple[bytes | None, tuple[int, str]] = (None, _NO_ROW)  # With the token then.
        self._committing_on: tuple[int, str] | None = None  # Set while we commit.
        self._uncompacted = 0

    @cached_property
    def _db(self) -> LanceDBConnection:
        return self._location.connect(self._path)

    @cached_property
    def _indexed_db(self) -> LanceDBConnection:
        return self._location.connect(self._path, indexed=True)

    @cached_property
    def _journal(self) -> JournalTable:
        return JournalTable(self._location, self._db, self._scope)

    def last_row(self) -> tuple[int, str]:
        before = self._committing_on
        if before is not None:  # Don't wait for our own commit.
            return before if self._lock else self._last_row_on_s3()
        token, last = self._known
        with suppress(OSError):  # The locked read that follows reports it.
            if self._lock and token == self._lock.change_token():
                return last
        return self.read(lambda journal: journal.last_row, _NO_ROW)

    def read(self, action: Callable[[JournalTable], _T], empty: _T) -> _T:
        with self._hold(write=False) as exists:
            return self._run(action) if exists else empty

    def commit(self, rows: Sequence[Row], expected_head: int) -> None:
        def prepare(journal: JournalTable) -> None:
            if rows and journal.head == expected_head:
                with self._changing() if journal.exists else nullcontext():
                    journal.make_writable()

        with self._hold(write=True):
            self._run(prepare)
            if self._journal.head != expected_head or (rows and not self._append(rows)):
                if self._lock:
                    self._lock.keep_for_retry()
                raise HeadMoved(f"The head is no longer {expected_head}.")

    def purge(self, seqs: Collection[int]) -> None:
        def purge(journal: JournalTable) -> None:
            if journal.exists:
                with self._changing():
                    journal.purge(seqs)

        with self._hold(write=True):
            self._run(purge)
            for name in self._location.names(self._db):
                if name == segments.NAME:
                    self._with_cache(name, partial(segments.purge, seqs=seqs))
                elif name.startswith(passage_table.PREFIX):
                    self._with_cache(name, partial(passage_table.purge, seqs=seqs))

    def with_cache(
        self, name: str, action: Callable[[CacheTable], _T], empty: _T, *, write: bool = False
    ) -> _T:
        with self._hold(write=write) as exists:
            return self._with_cache(name, action) if exists else empty

    def add_passages(
        self, name: str, rows: pa.Table, seqs: range, build: passage_table.Build
    ) -> None:
        """Add passages to a retriever's table, but none of a row that was purged since its read."""
        with self._hold(write=True):
            live = pa.array(self._run(lambda journal: journal.unblanked(seqs)), pa.int64())
            kept = rows.filter(pc.field("seq").isin(live))
            self._with_cache(name, partial(passage_table.add, rows=kept, seqs=seqs, build=build))

    def close(self) -> None:
        if self._lock:
            if self._uncompacted >= _COMPACT_AT_CLOSE and self._known[0] is not None:
                with suppress(StoreBusy), self._hold(write=False) as exists:
                    if exists:
                        self._compact()
            self._lock.release()

    def _append(self, rows: Sequence[Row]) -> bool:
        self._committing_on = self._journal.last_row
        try:
            with self._changing():
                won = self._journal.append(rows)
            if won:
                self._uncompacted += 1
                if self._journal.version % _COMPACT_VERSIONS == 0:
                    self._compact()
            return won
        finally:
            self._committing_on = None

    def _last_row_on_s3(self) -> tuple[int, str]:
        journal = JournalTable(self._location, self._db, self._scope)
        self._with_retries(journal.refresh)
        return journal.last_row

    @contextmanager
    def _hold(self, *, write: bool) -> Iterator[bool]:
        """Lock the scope (on S3, only against our threads), and yield whether it may exist."""
        if write and not self._location.writable:
            raise read_only(self._location.uri)
        with self._location.own_errors():
            if self._folder and self._lock:
                if write:
                    make_folder(self._folder)
                exists = self._folder.is_dir()
                with self._lock.hold(write=write):
                    yield exists
                return
            if not self._mutex.acquire(timeout=min(self._location.timeout, threading.TIMEOUT_MAX)):
                raise StoreBusy(
                    "Another thread kept this scope. Try again, or raise store.timeout."
                )
            try:
                yield True
            finally:
                self._mutex.release()

    def _run(self, action: Callable[[JournalTable], _T]) -> _T:
        def attempt() -> _T:
            token = self._lock.change_token() if self._lock else None
            stale, self._known = token is None or token != self._known[0], (None, _NO_ROW)
            if stale:
                self._journal.refresh()
            if token and not self._journal.exists:
                raise damaged(self._location.uri, f"the journal in {self._path} has no manifest")
            result = action(self._journal)
            self._remember()
            return result

        return self._with_retries(attempt)

    def _with_retries(self, action: Callable[[], _T]) -> _T:
        """On S3, files that another writer drops during a call look like damage, so try again."""
        explained = self._location.own_errors()(action)
        if self._lock:
            return explained()
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(IncompatibleStore),
            stop=tenacity.stop_after_attempt(6),
            wait=tenacity.wait_exponential(multiplier=0.02),
            reraise=True,
        )
        return retrying(explained)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        self._known = (None, _NO_ROW)
        if self._lock:
            self._lock.note_change()
        yield
        self._remember()

    def _remember(self) -> None:
        if self._lock:
            self._known = (self._lock.change_token(), self._journal.last_row)

    def _compact(self) -> None:
        def compact(journal: JournalTable) -> None:
            with self._changing():
                journal.compact()

        self._uncompacted = 0
        try:
            self._run(compact)
        except StoreError as error:  # The commits are stored, and the next compaction catches up.
            _log.warning("Compacting the scope %r failed: %s", self._scope, error)

    def _with_cache(self, name: str, action: Callable[[CacheTable], _T]) -> _T:
        db = self._indexed_db if name.startswith(passage_table.PREFIX) else self._db

        def attempt() -> _T:
            return action(CacheTable(self._location, db, name))

        try:
            return self._with_retries(attempt)
        except IncompatibleStore as error:
            _log.warning("The indexes of the scope %r will be rebuilt: %s", self._scope, error)
            db.drop_table(name, ignore_missing=True)
            return self._with_retries(attempt)
