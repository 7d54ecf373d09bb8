"""The thread on which vectors are made and saved after a write has returned."""

import atexit
import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from lossless_memory.journal.journal import Journal

_log = logging.getLogger(__name__)

_IDLE_SECONDS = 2.0
_STOP_SECONDS = 2.0


class IndexWorker:
    """Calls `step` for each scope that is due, in turn, so that a long backlog delays no other.

    `step` does a little work, and returns the seconds until it is due again, or None if it is done.
    The thread ends when it is idle, and never keeps the process alive: all its work can be redone.
    """

    def __init__(self, step: Callable[[Journal], float | None]) -> None:
        self._step = step
        self._changed = threading.Condition()
        self._due: dict[Journal, float] = {}
        self._running: Journal | None = None
        self._thread: threading.Thread | None = None
        self._stop_at = math.inf

    def __contains__(self, journal: Journal) -> bool:
        with self._changed:
            return journal in self._due or journal is self._running

    def submit(self, journal: Journal, delay: float = 0.0) -> None:
        with self._changed:
            self._due[journal] = min(time.monotonic() + delay, self._due.get(journal, math.inf))
            self._changed.notify()
            if self._thread is None and self._stop_at == math.inf:
                thread = threading.Thread(target=self._work, name="embedding", daemon=True)
                with suppress(RuntimeError):  # No thread starts at exit. A recall does its work.
                    thread.start()
                    self._thread = thread
                    atexit.register(self._stop_at_exit)

    def close(self, grace: float) -> None:
        """Go on with what is due for `grace` seconds, then wait briefly for the step under way."""
        with self._changed:
            self._stop_at = min(self._stop_at, time.monotonic() + grace)
            self._changed.notify()
            thread = self._thread
        if thread:
            thread.join(self._stop_at + _STOP_SECONDS - time.monotonic())

    def _stop_at_exit(self) -> None:
        # A thread that is still inside ONNX Runtime or DuckDB at shutdown can abort the process.
        if self._thread and self._thread.is_alive():  # It is not in a forked child.
            self.close(0)

    def _work(self) -> None:
        while journal := self._next():
            try:
                if (delay := self._step(journal)) is not None:
                    self.submit(journal, delay)
            except Exception as error:  # noqa: BLE001 - A recall tries again, and reports it.
                if self._stop_at == math.inf:
                    _log.warning("The index will catch up at the next recall: %s", error)

    def _next(self) -> Journal | None:
        """Wait for a scope to be due. Return None if the thread should end."""
        with self._changed:
            self._running, idle_until = None, time.monotonic() + _IDLE_SECONDS
            while (now := time.monotonic()) < self._stop_at:
                first = min(self._due, key=self._due.__getitem__, default=None)
                if first and self._due[first] <= now:
                    del self._due[first]
                    self._running = first
                    return first
                if self._stop_at < math.inf or not (first or now < idle_until):
                    break
                self._changed.wait((self._due[first] if first else idle_until) - now)
            self._thread = None
            atexit.unregister(self._stop_at_exit)
            return None
