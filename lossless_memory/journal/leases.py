"""Letting one worker, of any thread or process, do a slow job while the others wait for it."""

import os
import secrets
import socket
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.journal import Claim
from lossless_memory.journal.view import View

_POLL_SECONDS = 0.05
_MACHINE = f"{zlib.crc32(socket.gethostname().encode()):08x}"


class _Claims:
    types = (Claim.type,)

    def __init__(self) -> None:
        self.latest: dict[str, Claim] = {}

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Claim):
            self.latest[record.job] = record
            if record.until <= record.at:
                del self.latest[record.job]


def holder(view: View, job: str, now: datetime) -> str | None:
    """Return who is working on a job, if anyone still is."""
    claim = view.project(_Claims).latest.get(job)
    return claim.holder if claim and claim.until > now and _alive(claim) else None


@contextmanager
def claimed(
    journal: Journal, job: str, *, seconds: float, cancel: threading.Event | None = None
) -> Iterator[Callable[[], bool]]:
    """Wait until nobody else holds `job`, or `cancel` is set, and hold it for the block.

    The claim lapses after `seconds`, so that a worker which hangs or dies elsewhere blocks nobody
    for ever. The block gets a function that renews it, to call between steps. A claim only saves
    work: what the block commits must still be checked as it commits. `job` must hold no content.
    """
    hold = partial(_hold, journal, job, secrets.token_hex(6))
    cancel = cancel or threading.Event()
    while not hold(seconds) and not cancel.wait(_POLL_SECONDS):
        pass
    try:
        yield partial(hold, seconds)
    finally:
        hold(0)


def _hold(journal: Journal, job: str, me: str, seconds: float) -> bool:
    def plan(view: View) -> list[Claim]:
        now = journal.clock()  # `now` stands still while it is ahead, and no claim would lapse.
        if holder(view, job, now) not in (None, me):
            return []
        until = now + timedelta(seconds=seconds)
        return [Claim(job=job, holder=me, machine=_MACHINE, pid=os.getpid(), at=now, until=until)]

    return bool(journal.commit(plan))


def _alive(claim: Claim) -> bool:
    if claim.machine != _MACHINE or os.name != "posix":
        return True
    try:
        os.kill(claim.pid, 0)  # Signal 0 only asks whether the process exists.
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
