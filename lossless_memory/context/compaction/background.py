"""Running compactions on a thread, so that `context` never waits for a model."""

import logging
import threading
from collections.abc import Callable, Hashable

from lossless_memory.context.compaction.compactor import Compaction

_logger = logging.getLogger("lossless_memory")


class Background:
    """Runs jobs in order, one at a time. A job whose key is already waiting replaces that one.

    The thread lives only while there is work, and does not keep the process from exiting: a
    commit is atomic, and an unfinished compaction is simply due again.
    """

    def __init__(self) -> None:
        self.closing = threading.Event()
        self.last_error: str | None = None
        self._lock = threading.Lock()
        self._jobs: dict[Hashable, Callable[[], Compaction]] = {}
        self._failures: dict[Hashable, Compaction] = {}
        self._thread: threading.Thread | None = None

    @property
    def pending(self) -> int:
        """How many jobs are waiting or running."""
        with self._lock:
            return len(self._jobs) or int(self._thread is not None)

    def submit(self, key: Hashable, job: Callable[[], Compaction]) -> None:
        with self._lock:
            self._jobs[key] = job
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="compaction", daemon=True)
                self._thread.start()

    def take_failures(self, key: Hashable) -> Compaction:
        """Return, once, what the last job that met a failure under this key had tried."""
        return self._failures.pop(key, Compaction())

    def close(self) -> None:
        """Drop the waiting jobs, and wait while the running one saves the summary it is on."""
        self.closing.set()
        if thread := self._thread:
            thread.join()

    def _work(self) -> None:
        while waiting := self._next():
            key, job = waiting
            try:
                done = job()
            except Exception as error:
                if not self.closing.is_set():
                    self.last_error = f"{type(error).__name__}: {error}"
                    _logger.exception("A background compaction failed.")
            else:
                self.last_error = None
                if done.errors:
                    self._failures[key] = Compaction(attempted=done.attempted, errors=done.errors)

    def _next(self) -> tuple[Hashable, Callable[[], Compaction]] | None:
        with self._lock:
            if self._jobs and not self.closing.is_set():
                key = next(iter(self._jobs))
                return key, self._jobs.pop(key)
            self._jobs.clear()
            self._thread = None
            return None
