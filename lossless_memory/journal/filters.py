"""Which records a search may return."""

import logging
import sys
from datetime import datetime
from functools import cached_property
from typing import Any

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.journal.records import types_with
from lossless_memory.journal.records.base import Record, Trait
from lossless_memory.journal.records.conversation import Rollover
from lossless_memory.journal.view import View
from lossless_memory.journal.where import Where, conditions, entries, read_where
from lossless_memory.text import times, validation

RECALLABLE = types_with(Trait.RECALLABLE)

_logger = logging.getLogger("lossless_memory")


@attrs.frozen(kw_only=True)
class Filters:
    """A record must pass them all: be of one of the `kinds`, and have all the `tags`."""

    conversation: str | None = None
    kinds: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    role: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    as_of: datetime | None = None
    where: Where = attrs.field(factory=dict, hash=False)

    @cached_property
    def conditions(self) -> list[set[str]]:
        return conditions(self.where)

    def given(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in _NAMES}
        return {name: value for name, value in values.items() if value}

    def span(self) -> range:
        """Return the times, in microseconds, that pass."""
        ends = [times.to_micros(self.until) if self.until else sys.maxsize]
        ends += [times.to_micros(self.as_of) + 1] if self.as_of else []
        return range(times.to_micros(self.since) if self.since else -sys.maxsize, min(ends))

    def why_empty(self) -> str | None:
        """Say why no time passes, if none does."""
        if self.since and self.since == self.until:
            return times.empty_window(self.since)
        if self.since and self.as_of and self.since > self.as_of:
            return "since is after as_of, so nothing can match. Make as_of later, or drop it."
        return None

    def admits(self, type: str, kind: str | None, tags: tuple[str, ...]) -> bool:
        of_kind = not self.kinds or type in self.kinds or kind in self.kinds
        return of_kind and all(tag in tags for tag in self.tags)

    def admits_metadata(self, record: Record) -> bool:
        held = entries(record) if self.where else set()
        return not any(map(held.isdisjoint, self.conditions))


_NAMES = tuple(attrs.fields_dict(Filters))


def read_filters(
    *,
    conversation: object = None,
    kinds: object = None,
    tags: object = None,
    role: object = None,
    since: object = None,
    until: object = None,
    as_of: object = None,
    where: object = None,
) -> Filters:
    """Check a caller's filters."""
    filters = Filters(
        conversation=None
        if conversation is None
        else validation.name(conversation, "conversation"),
        kinds=validation.strings(kinds, "kinds"),
        tags=validation.strings(tags, "tags"),
        role=None if role is None else validation.text(role, "role"),
        since=times.optional_utc(since, "since"),
        until=times.optional_utc(until, "until"),
        as_of=times.optional_utc(as_of, "as_of"),
        where=read_where(where),
    )
    if filters.since and filters.until and filters.since > filters.until:
        raise InvalidInput(f"since ({filters.since}) is after until ({filters.until}). Swap them.")
    empty = filters.why_empty()
    if empty:
        _logger.warning("%s", empty)
    return filters


class _Rollovers:
    types = (Rollover.type,)

    def __init__(self) -> None:
        self.origins: dict[str, tuple[str, int]] = {}

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Rollover):
            self.origins[record.conversation] = record.continues, seq


def reach(view: View, conversation: str) -> dict[str, int]:
    """Return a conversation and those that it took over, each with the last `seq` that counts."""
    origins = view.project(_Rollovers).origins
    found, last = {}, view.head
    while conversation not in found:
        found[conversation] = last
        conversation, seq = origins.get(conversation, (conversation, last))
        last = min(last, seq)
    return found
