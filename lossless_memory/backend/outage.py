"""How long the current call waits for a store's server that cannot be reached."""

import math
from contextvars import ContextVar

outage_wait: ContextVar[float] = ContextVar("outage_wait", default=math.inf)
"""Seconds, if fewer than `store.timeout`. A caller sets it when its own client is waiting."""
