"""Dreaming on a thread, in each scope that has enough unread or has gone quiet."""

import logging
import time
from collections.abc import Callable
from threading import Event

import attrs

from lossless_memory.config import DreamConfig
from lossless_memory.context.services import ScopeServices
from lossless_memory.journal import leases
from lossless_memory.journal.worker import Worker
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
    until: float
    """When the rest ends, by `time.monotonic`."""


class BackgroundDreams:
    """Looks at scopes when they are due, one at a time, and starts no dream once `closing` is set.

    What is unread is in the journal, so nothing is lost when the thread ends with the process.
    """

    def __init__(
        self, config: DreamConfig, services: Callable[[str], ScopeServices], closing: Event
    ) -> None:
        self._config, self._services, self._closing = config, services, closing
        self._troubles: dict[str, _Trouble] = {}
        self._worker = Worker("dream", self._step)

    def opened(self, scope: str) -> None:
        """Take up what an earlier process left unread. A visit may itself open its scope."""
        if self._config.background and scope not in self._worker:
            self._worker.submit(scope, min(_FIRST_LOOK, self._config.pause))

    def written(self, scope: str) -> None:
        if self._config.background:
            self._worker.submit(scope, min(_GLANCE, self._config.pause))

    def error(self, scope: str) -> str | None:
        """Return why the scope's last dream failed, if it did."""
        trouble = self._troubles.get(scope)
        return trouble.error if trouble else None

    def close(self) -> None:
        """Wait for the thread. Close the models first, which ends a call in flight."""
        self._worker.close(finish=True)

    def _step(self, scope: str) -> float | None:
        """Visit a scope unless it is resting, and return the seconds until the next visit."""
        if self._closing.is_set():
            return None
        trouble = self._troubles.get(scope)
        if trouble and trouble.until > time.monotonic():
            return trouble.until - time.monotonic()
        try:
            return self._visit(scope)
        except Exception as failure:  # noqa: BLE001 - It is logged, and tried again.
            return self._rest(scope, f"{type(failure).__name__}: {failure}")

    def _visit(self, scope: str) -> float | None:
        services = self._services(scope)
        wait = self._seconds_until_ready(services)
        if wait > 0:
            return wait
        report = run.learn(services, cancel=self._closing)
        if report.changes:
            services.after_write()
        if report.ok or report.read:
            self._troubles.pop(scope, None)
        if not report.ok:
            return self._rest(scope, "; ".join(report.errors.values()))
        return _GLANCE if report.read else None  # More may have come meanwhile.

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

    def _rest(self, scope: str, error: str) -> float | None:
        if self._closing.is_set():  # Closing cancels the call, which is no failure.
            return None
        before = self._troubles.get(scope)
        rest = 2 * before.rest if before else max(self._config.pause, _SHORTEST_RETRY)
        rest = min(rest, _LONGEST_RETRY)
        self._troubles[scope] = _Trouble(error, rest, time.monotonic() + rest)
        _logger.warning("A background dream failed, and is due again in %d s: %s", rest, error)
        return rest
