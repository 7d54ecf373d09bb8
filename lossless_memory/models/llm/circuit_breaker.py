"""What stops calls before they are made: a breaker for each model, and an hourly limit on all."""

import threading
import time
from collections import deque
from collections.abc import Callable

from lossless_memory.models.llm.failures import RequestFailed

_FAILURES_TO_OPEN = 3
_AUTH_PAUSE = 300.0
_OUTAGE_PAUSE = 30.0
_HOUR = 3600.0


class CircuitBreaker:
    """Pauses a model that keeps rejecting its key or failing to reply, or that asked us to wait."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.reset()

    def reset(self) -> None:
        self._failures, self._until, self._cause = 0, 0.0, ""

    def refusal(self) -> str | None:
        """Return why the model must not be called now, or None if it may be."""
        left = self._until - self._clock()
        return f"not called for another {left:.0f} s, after {self._cause}" if left > 0 else None

    def failed(self, failure: RequestFailed) -> None:
        """Count a failure that outlasted its retries. After a pause, one more opens it again."""
        pause = failure.wait or 0.0
        if failure.retryable or failure.outcome in ("auth", "timeout"):
            self._failures += 1
            if self._failures >= _FAILURES_TO_OPEN:
                pause = max(pause, _AUTH_PAUSE if failure.outcome == "auth" else _OUTAGE_PAUSE)
        if pause:
            self._until, self._cause = self._clock() + min(pause, _HOUR), str(failure)


class HourlyLimit:
    """Allows so many requests in any hour, retries included."""

    def __init__(self, per_hour: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_hour = per_hour
        self._clock = clock
        self._lock = threading.Lock()
        self._calls: deque[float] = deque()

    def refusal(self, *, spend: bool = False) -> str | None:
        with self._lock:
            now = self._clock()
            while self._calls and self._calls[0] <= now - _HOUR:
                self._calls.popleft()
            if len(self._calls) >= self._per_hour:
                return f"not called, since llm.max_calls_per_hour ({self._per_hour:,}) is used up"
            if spend:
                self._calls.append(now)
            return None
