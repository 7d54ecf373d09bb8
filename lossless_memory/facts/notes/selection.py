"""Reading the page and the period that a listing asks for."""

import sys

from lossless_memory.journal.filters import Filters, read_filters
from lossless_memory.text import times, validation

ALWAYS = Filters().span()


def page(limit: int | None, offset: int) -> slice:
    start = validation.integer(offset, "offset", least=0)
    stop = sys.maxsize if limit is None else start + validation.integer(limit, "limit")
    return slice(min(start, sys.maxsize), min(stop, sys.maxsize))


def period(since: times.When | None, until: times.When | None) -> range:
    """Return the times, in microseconds, from `since` and before `until`."""
    return read_filters(since=since, until=until).span()
