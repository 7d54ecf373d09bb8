"""What recall needs to know about supersession, which is decided in the layer above."""

from collections.abc import Callable, Set
from datetime import datetime
from typing import Protocol, TypeAlias

from lossless_memory.journal.view import View
from lossless_memory.records.base import Record


class Standing(Protocol):
    """Which records hold at one moment."""

    @property
    def retired(self) -> Set[int]:
        """The `seq` of each superseded or expired record: the same object until it changes."""

    def flags(self, record: Record) -> tuple[str, ...]:
        """Return what a hit on this record should warn of, such as "stale"."""

    def present(self, record: Record) -> Record:
        """Return a record as users see it, with later amendments applied."""


StandingAt: TypeAlias = Callable[[View, datetime], Standing]
