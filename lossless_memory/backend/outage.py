"""How long the current call waits for a store's server that cannot be reached."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_seconds: ContextVar[float] = ContextVar("outage_wait", default=math.inf)


def outage_wait() -> float:
    """Return the seconds that this call allows. Without a limit, only `store.timeout` applies."""
    return _seconds.get()


@contextmanager
def limit_outage_wait(seconds: float) -> Iterator[None]:
    """Have the block's calls give up on an unreachable server early, as when a client waits."""
    before = _seconds.set(seconds)
    try:
        yield
    finally:
        _seconds.reset(before)
