"""Whether the store answers, learned without ever making a client wait long for it."""

import asyncio
import logging
import threading
import time

from lossless_memory import Memory, StoreError
from lossless_memory.adapter import limit_outage_wait

OUTAGE_SECONDS = 1.0
"""How long a request waits for a store's server that refuses connections."""

_ANSWER_SECONDS = 1.5
_POLL_SECONDS = 0.002

_logger = logging.getLogger("lossless_memory.http")


class Readiness:
    """Pings the store on a thread of its own, one ping at a time. Use it from the event loop."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._ping = threading.Thread()
        self._deadline = 0.0
        self._failed = False

    @property
    def in_doubt(self) -> bool:
        """Whether the last ping failed, or the present one is overdue."""
        return self._failed or (self._ping.is_alive() and time.monotonic() > self._deadline)

    def check(self) -> None:
        """Start a ping, unless one is under way."""
        if not self._ping.is_alive():
            self._deadline = time.monotonic() + _ANSWER_SECONDS
            self._ping = threading.Thread(target=self._ask, name="ping", daemon=True)
            self._ping.start()

    async def answers(self) -> bool:
        """Tell whether the store answers a ping in time."""
        self.check()
        ping, deadline = self._ping, self._deadline
        while ping.is_alive():
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_POLL_SECONDS)
        return not self._failed

    def _ask(self) -> None:
        try:
            with limit_outage_wait(OUTAGE_SECONDS):
                self._memory.ping()
        except StoreError as error:
            if not self._failed:
                _logger.error("The store does not answer: %s", error)
            self._failed = True
        else:
            if self._failed:
                _logger.info("The store answers again.")
            self._failed = False
