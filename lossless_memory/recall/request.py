"""What a caller asks of `recall`, checked."""

from numbers import Real
from typing import Any, Literal, TypeAlias, get_args

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.journal.filters import Filters, read_filters
from lossless_memory.text import validation

Mode: TypeAlias = Literal["hybrid", "full_text", "semantic"]

_LEAST_CANDIDATES = 32


@attrs.frozen(kw_only=True)
class RecallRequest:
    query: str
    k: int
    min_score: float
    budget: int | None
    deep: bool
    mode: Mode
    filters: Filters

    @property
    def candidates(self) -> int:
        """How many records each retriever is asked for."""
        wider = self.deep or self.mode == "semantic"
        return max(self.k, _LEAST_CANDIDATES * (2 if wider else 1))


def read_request(
    query: str,
    *,
    k: int = 10,
    min_score: float = 0.0,
    budget: int | None = None,
    deep: bool = False,
    mode: Mode = "hybrid",
    **filters: Any,
) -> RecallRequest:
    if isinstance(min_score, bool) or not isinstance(min_score, Real) or not min_score >= 0:
        raise InvalidInput(
            f"min_score must be a number from 0 to 1, not {validation.brief(min_score)}."
        )
    return RecallRequest(
        query=validation.text(query, "The query", most=validation.MAX_QUERY_CHARS, blank=True),
        k=validation.integer(k, "k", most=validation.MAX_K),
        min_score=float(min_score),
        budget=None if budget is None else validation.integer(budget, "budget", least=0),
        deep=bool(deep),
        mode=validation.choice(mode, "mode", get_args(Mode)),
        filters=read_filters(**filters),
    )
