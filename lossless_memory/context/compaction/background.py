"""Running compactions on a thread, so that `context` never waits for a model."""

import logging
import threading
from collections.abc import Callable, Hashable

from lossless_memory.context.compaction.compactor import Compaction
from lossless_memory.journal.worker import Worker

_logger = logging.getLogger("lossless_memory")


class Background:
    """Runs jobs in order, one at a time. A job whose key is already waiting replaces that one."""

    def __init__(self) -> None:
        self.closing = threading.Event()
        self.last_error: str | None = None
        self._jobs: dict[Hashable, Callable[[], Compaction]] = {}
        self._failures: dict[Hashable, Compaction] = {}
        self._worker: Worker[Hashable] = Worker("compaction", self._run)

    @property
    def pending(self) -> int:
        """How many jobs are waiting or running."""
        return self._worker.pending

    def submit(self, key: Hashable, job: Callable[[], Compaction]) -> None:
        self._jobs[key] = job
        self._worker.submit(key)

    def take_failures(self, key: Hashable) -> Compaction:
        """Return, once, what the last job that met a failure under this key had tried."""
        return self._failures.pop(key, Compaction())

    def close(self) -> None:
        """Drop the waiting jobs, and wait while the running one saves the summary it is on."""
        self.closing.set()
        self._worker.close(finish=True)

    def _run(self, key: Hashable) -> None:
        job = self._jobs.pop(key, None)
        if job is None or self.closing.is_set():
            return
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
