"""The one lock between processes.

It is our own because `filelock` empties its file, which here carries a token that tells of
changes, and cannot lock in a read-only folder.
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

from lossless_memory.errors import StoreBusy

_TOKEN_BYTES = 8  # The lock file holds the token, then one byte that a waiting process sets.
_POLL_SECONDS = 0.004
_IDLE_SECONDS = 0.1  # A pause after which a kept lock is given up.
_WATCH_SECONDS = 0.02  # A pause that hands the lock to a waiting process.
_SHARE_SECONDS = 0.1  # How long a busy process keeps the lock while another waits.
_RETRY_SECONDS = 0.05  # Doubles with each loss in a row, up to 64 times.
# Use is steady after so many calls, each within so many seconds of the last.
_STEADY_USES, _STEADY_SECONDS = 16, 60.0
_BINARY = getattr(os, "O_BINARY", 0)

if sys.platform == "win32":
    import msvcrt

    def _flock(fd: int, *, on: bool) -> None:
        os.lseek(fd, _TOKEN_BYTES + 1, os.SEEK_SET)
        try:
            msvcrt.locking(fd, msvcrt.LK_NBLCK if on else msvcrt.LK_UNLCK, 1)
        except PermissionError as error:
            raise BlockingIOError from error

else:
    import fcntl

    def _flock(fd: int, *, on: bool) -> None:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB if on else fcntl.LOCK_UN)


class FileLock:
    """Lets the threads and processes that share a lock file work one at a time.

    In steady use, or when others compete, a process keeps the lock for a moment after each call.
    That saves reopening the store, closes it once the caller has stopped waiting, and lets a
    process read, plan and commit without being overtaken.
    `on_release` runs just before the lock goes, and must not raise. Except on Windows, `path` can
    be a folder, held with `write=False`.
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
        self._uses = self._losses = 0
        self._since = self._ended = self._retry_until = self._not_before = -math.inf
        _ALL_LOCKS.add(self)

    def change_token(self) -> bytes:
        """Return a value that stays the same until someone calls `note_change`. Never waits."""
        try:
            fd = os.open(self._path, os.O_RDONLY | _BINARY)
        except FileNotFoundError:
            return b""
        try:
            return os.read(fd, _TOKEN_BYTES).strip(b"\0")
        finally:
            os.close(fd)

    def note_change(self) -> None:
        """Change the token. Call it before a write, so that a kill cannot hide that write."""
        self._retry_until, self._losses = -math.inf, 0
        self._put(0, os.urandom(_TOKEN_BYTES))

    def keep_for_retry(self) -> None:
        """Keep the lock for a writer that lost a race, or a quicker one would always win."""
        self._retry_until = time.monotonic() + _RETRY_SECONDS * 2 ** min(self._losses, 6)
        self._losses += 1

    @contextmanager
    def hold(self, *, write: bool) -> Iterator[None]:
        started = time.monotonic()
        if not self._mutex.acquire(timeout=min(self._timeout, threading.TIMEOUT_MAX)):
            raise self._busy()
        try:
            self._uses = self._uses + 1 if started - self._ended < _STEADY_SECONDS else 0
            if not self._held:
                self._acquire(started + self._timeout, write=write)
            yield
        finally:
            try:
                self._after_use()
            finally:
                self._mutex.release()

    def release(self) -> None:
        """Give up a lock that was kept after its use."""
        with self._mutex:
            self._release()

    def _acquire(self, deadline: float, *, write: bool) -> None:
        pause = self._not_before - time.monotonic()
        if pause > 0:
            time.sleep(pause)
        self._open(write=write)
        while not self._try_lock(write=write):
            if time.monotonic() > deadline:
                raise self._busy()
            self._uses = _STEADY_USES
            self._set_waiting(True)
            time.sleep(random.uniform(0, _POLL_SECONDS))
        self._held, self._since = True, time.monotonic()
        if self._has_waiter():
            self._set_waiting(False)

    def _open(self, *, write: bool) -> None:
        try:
            self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | _BINARY, 0o600)
        except OSError:
            if write:
                raise
            with suppress(FileNotFoundError, PermissionError):  # A read-only copy may lack it.
                self._fd = os.open(self._path, os.O_RDONLY | _BINARY)

    def _try_lock(self, *, write: bool) -> bool:
        if self._fd is None:
            return True
        try:
            _flock(self._fd, on=True)
        except BlockingIOError:
            return False
        if os.fstat(self._fd).st_nlink:
            return True
        self._drop()  # The file was removed while we waited, so others would not see this lock.
        self._open(write=write)
        return False

    def _after_use(self) -> None:
        self._ended = now = time.monotonic()
        retrying, overdue = now < self._retry_until, now - self._since > _SHARE_SECONDS
        if self._held and overdue and not retrying and self._has_waiter():
            self._release()
            self._not_before = time.monotonic() + 2 * _POLL_SECONDS
        elif not self._held or not (retrying or self._uses >= _STEADY_USES):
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
                pause = _WATCH_SECONDS if self._has_waiter() else _IDLE_SECONDS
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

    def _set_waiting(self, waiting: bool) -> None:
        with suppress(OSError):  # Only fairness depends on it, and a reader may not write.
            self._put(_TOKEN_BYTES, bytes([waiting]))

    def _has_waiter(self) -> bool:
        with suppress(IsADirectoryError):
            if self._fd is not None:
                os.lseek(self._fd, _TOKEN_BYTES, os.SEEK_SET)
                return os.read(self._fd, 1) == b"\1"
        return False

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


_ALL_LOCKS: WeakSet[FileLock] = WeakSet()


def _before_fork() -> None:
    for lock in list(_ALL_LOCKS):
        lock.release()


def _after_fork() -> None:
    # A child that kept a copy of a lock would hold it after its parent was killed.
    for lock in list(_ALL_LOCKS):
        lock._drop()
    _ALL_LOCKS.clear()


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
