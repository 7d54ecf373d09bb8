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

from lossless_memory.backend import local_files
from lossless_memory.errors import HeadMoved, IncompatibleStore, StoreBusy, StoreError
from lossless_memory.protocols import Row
from lossless_memory_lancedb import passage_table, segments
from lossless_memory_lancedb.cache_table import Derived
from lossless_memory_lancedb.journal_table import Log
from lossless_memory_lancedb.location import Place

_log = logging.getLogger("lossless_memory.store")

_UPKEEP_VERSIONS = 32
_UPKEEP_AT_CLOSE = 8

_T = TypeVar("_T")


def key_of(scope: str) -> str:
    """Return a name that is safe in any file system or bucket, and that a person can still find."""
    readable = re.sub("[^a-z0-9]+", "-", scope.lower())[:24].strip("-")
    return f"{readable or 'scope'}-{hashlib.sha256(scope.encode()).hexdigest()[:32]}"


class Shard:
    def __init__(self, place: Place, key: str, scope: str = "") -> None:
        self._place = place
        self._scope = scope
        self._path = f"scopes/{key}.lance"  # LanceDB lists only the folders with this ending.
        self._folder = place.folder / self._path if place.folder else None
        self._turns = (
            local_files.Turns(self._folder / "lock", place.timeout) if self._folder else None
        )
        self._mutex = threading.Lock()
        self._known: tuple[bytes | None, int] = (None, 0)  # A mark, and the head at that mark.
        self._untidy = 0

    @cached_property
    def _db(self) -> LanceDBConnection:
        return self._place.connect(self._path)

    @cached_property
    def _journal(self) -> Log:
        return Log(self._place, self._db, self._scope)

    def head(self) -> int:
        mark, head = self._known
        with suppress(OSError):  # The turn that follows reports it.
            if self._turns and mark == self._turns.mark():
                return head
        return self.read(lambda journal: journal.head, 0)

    def read(self, action: Callable[[Log], _T], empty: _T) -> _T:
        with self._turn(write=False) as there:
            return self._run(action) if there else empty

    def commit(self, rows: Sequence[Row], expected_head: int) -> None:
        def prepare(journal: Log) -> None:
            if rows and journal.head == expected_head:
                with self._changing() if journal.exists else nullcontext():
                    journal.make_writable()

        with self._turn(write=True):
            self._run(prepare)
            won = self._journal.head == expected_head
            if won and rows:
                with self._changing():
                    won = self._journal.append(rows)
            if not won:
                if self._turns:
                    self._turns.await_retry()
                raise HeadMoved(f"The head is no longer {expected_head}.")
            self._untidy += bool(rows)
            if rows and self._journal.version % _UPKEEP_VERSIONS == 0:
                self._tidy()

    def purge(self, seqs: Collection[int]) -> None:
        def purge(journal: Log) -> None:
            if journal.exists:
                with self._changing():
                    journal.purge(seqs)

        with self._turn(write=True):
            self._run(purge)
            for name in self._place.names(self._db):
                if name == segments.NAME:
                    self._on_derived(name, partial(segments.purge, seqs=seqs))
                elif name.startswith(passage_table.PREFIX):
                    self._on_derived(name, partial(passage_table.purge, seqs=seqs))

    def derived(
        self, name: str, action: Callable[[Derived], _T], empty: _T, *, write: bool = False
    ) -> _T:
        with self._turn(write=write) as there:
            return self._on_derived(name, action) if there else empty

    def feed(self, name: str, rows: pa.Table, seqs: range, build: passage_table.Build) -> None:
        """Add passages to a retriever's table, but none of a row that was purged since its read."""
        with self._turn(write=True):
            live = pa.array(self._run(lambda journal: journal.unblanked(seqs)), pa.int64())
            kept = rows.filter(pc.field("seq").isin(live))
            self._on_derived(name, partial(passage_table.add, rows=kept, seqs=seqs, build=build))

    def close(self) -> None:
        if self._turns:
            if self._untidy >= _UPKEEP_AT_CLOSE and self._known[0] is not None:
                with suppress(StoreBusy), self._turn(write=False) as there:
                    if there:
                        self._tidy()
            self._turns.release()

    @contextmanager
    def _turn(self, *, write: bool) -> Iterator[bool]:
        """Hold the scope as far as the place allows, and tell whether it may have tables."""
        if write and not self._place.writable:
            raise local_files.read_only(self._place.uri)
        with self._place.own_errors():
            if self._folder and self._turns:
                if write:
                    local_files.make_folder(self._folder)
                there = self._folder.is_dir()
                with self._turns.take(write=write):
                    yield there
                return
            if not self._mutex.acquire(timeout=min(self._place.timeout, threading.TIMEOUT_MAX)):
                raise StoreBusy(
                    "Another thread kept this scope. Try again, or raise store.timeout."
                )
            try:
                yield True
            finally:
                self._mutex.release()

    def _run(self, action: Callable[[Log], _T]) -> _T:
        def attempt() -> _T:
            mark = self._turns.mark() if self._turns else None
            stale, self._known = mark is None or mark != self._known[0], (None, 0)
            if stale:
                self._journal.refresh()
            if mark and not self._journal.exists:
                raise local_files.damaged(
                    self._place.uri, f"the journal in {self._path} has no manifest"
                )
            result = action(self._journal)
            self._remember()
            return result

        return self._patiently(attempt)

    def _patiently(self, action: Callable[[], _T]) -> _T:
        """On S3, files vanish under a call when a rival drops them, which looks like damage."""
        explained = self._place.own_errors()(action)
        if self._turns:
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
        self._known = (None, 0)
        if self._turns:
            self._turns.announce()
        yield
        self._remember()

    def _remember(self) -> None:
        if self._turns:
            self._known = (self._turns.mark(), self._journal.head)

    def _tidy(self) -> None:
        def compact(journal: Log) -> None:
            with self._changing():
                journal.compact()

        self._untidy = 0
        try:
            self._run(compact)
        except StoreError as error:  # The commits are stored, and a later upkeep catches up.
            _log.warning("Upkeep of the scope %r failed: %s", self._scope, error)

    def _on_derived(self, name: str, action: Callable[[Derived], _T]) -> _T:
        def attempt() -> _T:
            return action(Derived(self._place, self._db, name))

        try:
            return self._patiently(attempt)
        except IncompatibleStore as error:
            _log.warning("The indexes of the scope %r will be rebuilt: %s", self._scope, error)
            self._db.drop_table(name, ignore_missing=True)
            return self._patiently(attempt)
