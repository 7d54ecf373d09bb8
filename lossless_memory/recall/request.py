"""What a caller asks of `recall`. Its options, with their defaults and checks, are here."""

from datetime import datetime
from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.journal.filters import Filters, read_filters
from lossless_memory.text import validation

Mode: TypeAlias = Literal["hybrid", "full_text", "semantic"]

_LEAST_CANDIDATES = 32


def _query(value: object) -> str:
    return validation.text(value, "The query", most=validation.MAX_QUERY_CHARS, blank=True)


def _k(value: object) -> int:
    return validation.integer(value, "k", most=validation.MAX_K)


def _min_score(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) >= 0:
        raise InvalidInput(
            f"min_score must be a number from 0 to 1, not {validation.brief(value)}."
        )
    return float(value)


def _budget(value: object) -> int | None:
    return None if value is None else validation.integer(value, "budget", least=0)


def _mode(value: object) -> Mode:
    mode: Mode = validation.choice(value, "mode", get_args(Mode))
    return mode


@attrs.frozen(kw_only=True)
class RecallRequest:
    """The arguments of `Memory.recall`. A bad one raises `InvalidInput`, in `attrs.evolve` too."""

    query: str = attrs.field(converter=_query)
    k: int = attrs.field(default=10, converter=_k)
    min_score: float = attrs.field(default=0.0, converter=_min_score)
    budget: int | None = attrs.field(default=None, converter=_budget)
    deep: bool = attrs.field(default=False, converter=bool)
    mode: Mode = attrs.field(default="hybrid", converter=_mode)
    filters: Filters = attrs.field(factory=Filters)
    now: datetime | None = None
    """When, and in which zone, the query was said, if not just now. It is no public option."""

    @property
    def candidates(self) -> int:
        """How many records each retriever is asked for."""
        wider = self.deep or self.mode == "semantic"
        return max(self.k, _LEAST_CANDIDATES * (2 if wider else 1))


_FILTERS = tuple(attrs.fields_dict(Filters))
_NO_OPTIONS = ("query", "filters", "now")

OPTIONS = (
    *(name for name in attrs.fields_dict(RecallRequest) if name not in _NO_OPTIONS),
    *_FILTERS,
)
"""The names of the keyword arguments of `Memory.recall`."""


def read_request(query: str, **options: Any) -> RecallRequest:
    """Return the request for a query and any of the `OPTIONS`."""
    filters = {name: options.pop(name) for name in _FILTERS if name in options}
    return RecallRequest(query=query, filters=read_filters(**filters), **options)
