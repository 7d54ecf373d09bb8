"""Dreaming on a thread, in each scope that has enough unread or has gone quiet."""

import logging
import threading
import time
from collections.abc import Callable

import attrs

from lossless_memory.config import DreamConfig
from lossless_memory.context.services import ScopeServices
from lossless_memory.journal import leases
from lossless_memory.synthesis.dream import reading, run

_GLANCE = 0.25  # Seconds from a write to counting the unread, so that a burst is counted once.
_FIRST_LOOK = 1.0  # Seconds. A command that exits at once should not pay for a call.
_SHORTEST_RETRY, _LONGEST_RETRY = 1.0, 3_600.0
_MICROS = 1e6

_logger = logging.getLogger("lossless_memory")


@attrs.define
class _Trouble:
    """Why a scope's last dream failed, and how long it rests before the next."""

    error: str
    rest: float


class BackgroundDreams:
    """Looks at scopes when they are due, one at a time. Callers only ever set a time.

    What is unread is in the journal, so nothing is lost when the thread ends with the process.
    """

    def __init__(self, config: DreamConfig, services: Callable[[str], ScopeServices]) -> None:
        self._config, self._services = config, services
        self._closing = threading.Event()
        self._changed = threading.Condition()
        self._due: dict[str, float] = {}
        self._troubles: dict[str, _Trouble] = {}
        self._thread: threading.Thread | None = None

    def opened(self, scope: str) -> None:
        """Take up what an earlier process left unread."""
        if threading.current_thread() is not self._thread:
            self._nudge(scope, min(_FIRST_LOOK, self._config.pause))

    def written(self, scope: str) -> None:
        self._nudge(scope, min(_GLANCE, self._config.pause))

    def error(self, scope: str) -> str | None:
        """Return why the scope's last dream failed, if it did."""
        trouble = self._troubles.get(scope)
        return trouble.error if trouble else None

    def stop(self) -> None:
        """Start no more dreams, and report no failure of the one that is running."""
        with self._changed:
            self._closing.set()
            self._changed.notify()

    def close(self) -> None:
        """Wait for the thread. Close the models first, which ends a call in flight."""
        self.stop()
        if thread := self._thread:
            thread.join()

    def _nudge(self, scope: str, seconds: float) -> None:
        if self._config.background and scope not in self._troubles:
            self._schedule(scope, seconds)

    def _schedule(self, scope: str, seconds: float) -> None:
        due = time.monotonic() + seconds
        with self._changed:
            if self._closing.is_set() or due >= self._due.get(scope, due + 1):
                return
            self._due[scope] = due
            self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="dream", daemon=True)
                self._thread.start()

    def _work(self) -> None:
        while (scope := self._next()) is not None:
            try:
                error = self._visit(scope)
            except Exception as failure:  # noqa: BLE001 - It is logged, and tried again.
                error = f"{type(failure).__name__}: {failure}"
            if error and not self._closing.is_set():
                self._rest(scope, error)

    def _next(self) -> str | None:
        """Wait until a scope is due and return it, or return None once none is left."""
        with self._changed:
            while self._due and not self._closing.is_set():
                scope = min(self._due, key=self._due.__getitem__)
                wait = self._due[scope] - time.monotonic()
                if wait <= 0:
                    del self._due[scope]
                    return scope
                self._changed.wait(min(wait, _LONGEST_RETRY))
            self._thread = None
            return None

    def _visit(self, scope: str) -> str | None:
        """Dream in a scope if it is ready, or else come back when it will be. Return any error."""
        services = self._services(scope)
        wait = self._seconds_until_ready(services)
        if wait > 0:
            self._schedule(scope, wait)
            return None
        report = run.learn(services, cancel=self._closing)
        if report.changes:
            services.after_write()
        if report.ok or report.read:
            self._troubles.pop(scope, None)
        if report.read:  # More may have come while the scope was resting.
            self._schedule(scope, _GLANCE)
        return "; ".join(report.errors.values()) or None

    def _seconds_until_ready(self, services: ScopeServices) -> float:
        journal = services.journal
        with journal.read() as view:
            now = journal.clock()
            if leases.holder(view, run.JOB, now):
                return max(self._config.pause, _SHORTEST_RETRY)
            unread = reading.unread(view, journal.now())
            if len(unread) >= self._config.messages:
                return 0
            last_write = view.recorded_at[unread[-1] if unread else view.head]
        quiet = now.timestamp() - last_write / _MICROS
        return self._config.pause - max(quiet, 0)

    def _rest(self, scope: str, error: str) -> None:
        before = self._troubles.get(scope)
        rest = 2 * before.rest if before else max(self._config.pause, _SHORTEST_RETRY)
        rest = min(rest, _LONGEST_RETRY)
        self._troubles[scope] = _Trouble(error, rest)
        _logger.warning("A background dream failed, and is due again in %d s: %s", rest, error)
        with self._changed:
            self._due.pop(scope, None)
        self._schedule(scope, rest)
