"""What stores on a local disk share: private files, turns at a lock, and a mark of change.

The lock is our own because `filelock` empties its file, which here carries the mark, and cannot
lock in a read-only folder.
"""

import math
import os
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from lossless_memory.errors import IncompatibleStore, InvalidInput, StoreBusy, StoreError
from lossless_memory.protocols import FORMAT_VERSION

_MARK_BYTES = 8  # The lock file holds the mark, then one byte that a waiting process sets.
_POLL_SECONDS = 0.004
_IDLE_SECONDS = 0.1  # A pause that ends a burst.
_WATCH_SECONDS = 0.02  # A pause that hands the lock to a rival.
_SHARE_SECONDS = 0.1
_RETRY_SECONDS = 0.05  # Doubles with each loss in a row, up to 64 times.
_BURST = 16
_BINARY = getattr(os, "O_BINARY", 0)

if sys.platform == "win32":
    import msvcrt

    def _flock(fd: int, *, on: bool) -> None:
        os.lseek(fd, _MARK_BYTES + 1, os.SEEK_SET)
        try:
            msvcrt.locking(fd, msvcrt.LK_NBLCK if on else msvcrt.LK_UNLCK, 1)
        except PermissionError as error:
            raise BlockingIOError from error

else:
    import fcntl

    def _flock(fd: int, *, on: bool) -> None:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB if on else fcntl.LOCK_UN)


def local_path(url: str) -> Path:
    """Return the real path in `scheme://PATH`, so that all its spellings share one lock."""
    scheme, _, location = url.partition("://")
    try:
        if location.strip() and location.isprintable() and location != ":memory:":
            return Path(location).expanduser().resolve()
    except (OSError, RuntimeError) as error:
        raise InvalidInput(f"Cannot follow the path {location!r}: {error}. Check it.") from error
    raise InvalidInput(
        f"{location!r} is not a path. Write {scheme}://PATH, or memory:// to keep nothing on disk."
    )


def make_folder(path: Path) -> None:
    """Durably create a folder and its missing parents, for their owner alone."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Make the names in a folder durable."""
    if sys.platform != "win32":
        fd = os.open(path, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


def check_format(version: int, place: object) -> None:
    if version > FORMAT_VERSION:
        raise IncompatibleStore(
            f"The store {place} has format {version}, and this version of lossless_memory reads "
            f"up to format {FORMAT_VERSION}. Upgrade lossless_memory."
        )


def not_a_store(place: object) -> IncompatibleStore:
    return IncompatibleStore(
        f"{place} is not a lossless_memory store of this kind, and was left as it is. Check the "
        "path and the scheme (duckdb:// is a file, lancedb:// a folder), or choose a new path."
    )


def damaged(place: object, cause: object) -> IncompatibleStore:
    return IncompatibleStore(
        f"The store {place} is damaged, and was left as it is ({cause}). Restore it from a backup."
    )


def unusable(place: object, cause: object) -> StoreError:
    return StoreError(
        f"Cannot use the store {place}: {cause}. Check its path, permissions and free space."
    )


def read_only(place: object) -> StoreError:
    return StoreError(f"The store {place} is read-only. Allow writing to it, or work on a copy.")


def closed(place: object) -> StoreError:
    return StoreError(f"The store {place} is closed. Open it again.")


class Turns:
    """Lets the threads and processes that share a lock file work one at a time.

    In a burst of calls, or among rivals, a process keeps the lock for a moment after its turn.
    That saves reopening the store, and lets it read, plan and commit without being overtaken.
    `on_release` runs just before the lock goes, and must not raise.
    """

    def __init__(
        self, path: Path, timeout: float, on_release: Callable[[], None] = lambda: None
    ) -> None:
        self._path = os.fspath(path)
        self._timeout = timeout
        self._on_release = on_release
        self._mutex = threading.Lock()
        self._held = False
        self._fd: int | None = None
        self._watched = False
        self._streak = self._losses = 0
        self._since = self._ended = self._retry_until = self._not_before = -math.inf
        _ALL_TURNS.add(self)

    def mark(self) -> bytes:
        """Return a value that stays the same until someone calls `announce`. Takes no turn."""
        try:
            fd = os.open(self._path, os.O_RDONLY | _BINARY)
        except FileNotFoundError:
            return b""
        try:
            return os.read(fd, _MARK_BYTES).strip(b"\0")
        finally:
            os.close(fd)

    def announce(self) -> None:
        """Change the mark. Call it before a write, so that no kill can leave that unannounced."""
        self._retry_until, self._losses = -math.inf, 0
        self._put(0, os.urandom(_MARK_BYTES))

    def await_retry(self) -> None:
        """Keep the lock for a writer that lost a race, or a quicker rival would always win."""
        self._retry_until = time.monotonic() + _RETRY_SECONDS * 2 ** min(self._losses, 6)
        self._losses += 1

    @contextmanager
    def take(self, *, write: bool) -> Iterator[None]:
        started = time.monotonic()
        if not self._mutex.acquire(timeout=min(self._timeout, threading.TIMEOUT_MAX)):
            raise self._busy()
        try:
            self._streak = self._streak + 1 if started - self._ended < _IDLE_SECONDS else 0
            if not self._held:
                self._acquire(started + self._timeout, write=write)
            yield
        finally:
            try:
                self._end_turn()
            finally:
                self._mutex.release()

    def release(self) -> None:
        """Give up a lock that was kept after its turn."""
        with self._mutex:
            self._release()

    def _acquire(self, deadline: float, *, write: bool) -> None:
        if (pause := self._not_before - time.monotonic()) > 0:
            time.sleep(pause)
        try:
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | _BINARY, 0o600)
        except OSError:
            if write:
                raise
            with suppress(FileNotFoundError, PermissionError):  # A read-only copy may lack it.
                self._fd = os.open(self._path, os.O_RDONLY | _BINARY)
        while not self._try_lock():
            if time.monotonic() > deadline:
                raise self._busy()
            self._streak = _BURST
            self._knock(b"\1")
            time.sleep(random.uniform(0, _POLL_SECONDS))
        self._held, self._since = True, time.monotonic()
        if self._knocked():
            self._knock(b"\0")

    def _try_lock(self) -> bool:
        try:
            if self._fd is not None:
                _flock(self._fd, on=True)
        except BlockingIOError:
            return False
        return True

    def _end_turn(self) -> None:
        self._ended = now = time.monotonic()
        retrying = now < self._retry_until
        if self._held and not retrying and now - self._since > _SHARE_SECONDS and self._knocked():
            self._release()
            self._not_before = time.monotonic() + 2 * _POLL_SECONDS
        elif not self._held or not (retrying or self._streak >= _BURST):
            self._release()
        elif not self._watched:
            try:
                threading.Thread(target=self._watch, name="lossless-memory-lock").start()
                self._watched = True
            except RuntimeError:  # The interpreter is shutting down.
                self._release()

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._mutex:
                pause = _WATCH_SECONDS if self._knocked() else _IDLE_SECONDS
                due = max(self._ended + pause, self._retry_until)
                if not self._held or time.monotonic() >= due:
                    self._watched = False
                    self._release()
                    return

    def _release(self) -> None:
        try:
            if self._held:
                self._on_release()
                if self._fd is not None:
                    _flock(self._fd, on=False)
        finally:
            self._drop()

    def _drop(self) -> None:
        fd, self._fd, self._held = self._fd, None, False
        if fd is not None:
            os.close(fd)

    def _knock(self, value: bytes) -> None:
        with suppress(OSError):  # Only fairness depends on it, and a reader may not write.
            self._put(_MARK_BYTES, value)

    def _knocked(self) -> bool:
        if self._fd is None:
            return False
        os.lseek(self._fd, _MARK_BYTES, os.SEEK_SET)
        return os.read(self._fd, 1) == b"\1"

    def _put(self, offset: int, data: bytes) -> None:
        if self._fd is None:
            raise PermissionError(f"{self._path} cannot be written")
        os.lseek(self._fd, offset, os.SEEK_SET)
        os.write(self._fd, data)

    def _busy(self) -> StoreBusy:
        return StoreBusy(
            f"Another thread or process held {self._path} for {self._timeout:g} s. "
            "Try again, or raise store.timeout."
        )


_ALL_TURNS: WeakSet[Turns] = WeakSet()


def _before_fork() -> None:
    for turns in list(_ALL_TURNS):
        turns.release()


def _after_fork() -> None:
    # A child that kept a copy of a lock would hold it after its parent was killed.
    for turns in list(_ALL_TURNS):
        turns._drop()
    _ALL_TURNS.clear()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
