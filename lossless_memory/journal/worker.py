"""A thread for work that follows a write: vectors, summaries and dreams."""

import atexit
import logging
import math
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Generic, TypeVar

_log = logging.getLogger(__name__)

_IDLE_SECONDS = 2.0
_STOP_SECONDS = 2.0
_Key = TypeVar("_Key", bound=Hashable)


class Worker(Generic[_Key]):
    """Calls `step` for each key that is due, in turn, so that a long backlog delays no other.

    `step` does some work, and returns the seconds until it is due again, or None if it is done.
    The thread ends when it is idle, and never keeps the process alive: all its work can be redone.
    """

    def __init__(self, name: str, step: Callable[[_Key], float | None]) -> None:
        self._name, self._step = name, step
        self._changed = threading.Condition()
        self._due: dict[_Key, float] = {}
        self._running: _Key | None = None
        self._thread: threading.Thread | None = None
        self._stop_at = math.inf

    def __contains__(self, key: _Key) -> bool:
        with self._changed:
            return key in self._due or key == self._running

    @property
    def pending(self) -> int:
        """How many steps are waiting or running."""
        with self._changed:
            return len(self._due) + (self._running is not None)

    def submit(self, key: _Key, delay: float = 0.0) -> None:
        """Make a key due in `delay` seconds, unless it is due sooner."""
        with self._changed:
            self._due[key] = min(time.monotonic() + delay, self._due.get(key, math.inf))
            self._changed.notify()
            if self._thread is None and self._stop_at == math.inf:
                thread = threading.Thread(target=self._work, name=self._name, daemon=True)
                with suppress(RuntimeError):  # No thread starts while the process exits.
                    thread.start()
                    self._thread = thread
                    atexit.register(self._stop_at_exit)

    def close(self, grace: float = 0.0, *, finish: bool = False) -> None:
        """Go on with what is due for `grace` seconds, then wait for the step under way.

        That wait is brief, unless the step must `finish`.
        """
        with self._changed:
            self._stop_at = min(self._stop_at, time.monotonic() + grace)
            self._changed.notify()
            thread = self._thread
        if thread:
            thread.join(None if finish else self._stop_at + _STOP_SECONDS - time.monotonic())

    def _stop_at_exit(self) -> None:
        # A thread that is still inside ONNX Runtime or DuckDB at shutdown can abort the process.
        if self._thread and self._thread.is_alive():  # It is not in a forked child.
            self.close()

    def _work(self) -> None:
        while (key := self._next()) is not None:
            try:
                delay = self._step(key)
                if delay is not None:
                    self.submit(key, delay)
            except Exception as error:  # noqa: BLE001 - A call that needs the work reports it.
                if self._stop_at == math.inf:
                    _log.warning("Background %s failed, and will catch up: %s", self._name, error)

    def _next(self) -> _Key | None:
        """Wait for a key to be due. Return None if the thread should end."""
        with self._changed:
            self._running, idle_until = None, time.monotonic() + _IDLE_SECONDS
            while (now := time.monotonic()) < self._stop_at:
                first = min(self._due, key=self._due.__getitem__, default=None)
                wake_at = idle_until if first is None else self._due[first]
                if first is not None and wake_at <= now:
                    del self._due[first]
                    self._running = first
                    return first
                if self._stop_at < math.inf or wake_at <= now:
                    break
                self._changed.wait(min(wake_at - now, threading.TIMEOUT_MAX))
            self._thread = None
            atexit.unregister(self._stop_at_exit)
            return None
