"""What stops calls before they are made: a breaker for each model, and a cap on them all."""

import threading
import time
from collections import deque
from collections.abc import Callable

from lossless_memory.llm.failures import Failure

_STRIKES = 3
_AUTH_REST = 300.0
_OUTAGE_REST = 30.0
_HOUR = 3600.0


class Breaker:
    """Rests a model that keeps rejecting its key or failing to reply, or that asked us to wait."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.reset()

    def reset(self) -> None:
        self._strikes, self._until, self._cause = 0, 0.0, ""

    def objection(self) -> str | None:
        left = self._until - self._clock()
        return f"not called for another {left:.0f} s, after {self._cause}" if left > 0 else None

    def failed(self, failure: Failure) -> None:
        """Count a failure that outlasted its retries. After a rest, one more opens it again."""
        rest = failure.wait or 0.0
        if failure.retryable or failure.outcome in ("auth", "timeout"):
            self._strikes += 1
            if self._strikes >= _STRIKES:
                rest = max(rest, _AUTH_REST if failure.outcome == "auth" else _OUTAGE_REST)
        if rest:
            self._until, self._cause = self._clock() + min(rest, _HOUR), str(failure)


class Cap:
    """Allows so many requests in any hour, retries included."""

    def __init__(self, per_hour: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_hour = per_hour
        self._clock = clock
        self._lock = threading.Lock()
        self._calls: deque[float] = deque()

    def objection(self, *, spend: bool = False) -> str | None:
        with self._lock:
            now = self._clock()
            while self._calls and self._calls[0] <= now - _HOUR:
                self._calls.popleft()
            if len(self._calls) >= self._per_hour:
                return f"not called, since llm.max_calls_per_hour ({self._per_hour:,}) is used up"
            if spend:
                self._calls.append(now)
            return None
