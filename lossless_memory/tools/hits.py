"""Ranked results, in pages that neither repeat a hit nor skip one."""

from collections.abc import Callable, Sequence
from functools import partial

import attrs

from lossless_memory.adapter import Json, validation
from lossless_memory.api import Hit, Recall
from lossless_memory.tools.paging import Snippet, failures
from lossless_memory.tools.tool import Binding

_FIRST_K = 50


def collect_hits(
    search: Callable[..., Recall], count: int, keep: Callable[[Hit], object] | None = None
) -> Recall:
    """Return more than `count` hits if there are so many, in an order that `count` cannot change.

    A search with a larger `k` may reorder the hits, so its new ones are only added at the end.
    """
    hits: dict[tuple[str, int], Hit] = {}  # A document has a hit for each of its passages.
    k = _FIRST_K
    while True:
        found = search(k=k)
        for hit in filter(keep, found):
            hits.setdefault((hit.id, hit.start), hit)
        # A search may fall a little short of `k` with more to find, if its records are long.
        if len(hits) > count or len(found) < k // 2 or k == validation.MAX_K:
            return attrs.evolve(found, hits=tuple(hits.values()))
        k = min(4 * k, validation.MAX_K)


def hits_page(
    bound: Binding, found: Recall, offset: int, limit: int, *, brief: bool, **head: object
) -> Json:
    """Return a page of hits, with a report of the search."""
    show = partial(Snippet.of_hit, brief=brief)
    warnings = {"warnings": found.suggestions} if found.suggestions else {}
    report = _report(found) | warnings | head
    return bound.pager.listing("results", found.hits, show, offset, limit, **report)


def no_hits(bound: Binding, found: Recall, fallbacks: Sequence[str], **filters: object) -> Json:
    """Report a search without hits: what it tried, its filters, and which other tools may help."""
    report = _report(found) | {
        "filters": {name: value for name, value in filters.items() if value},
        "fallback_tools": [name for name in fallbacks if name in bound.offered],
    }
    if set(found.attempted.values()) == {"error"}:
        return {"error": "The search failed: see `errors`. Try a fallback tool.", **report}
    weak = filters.get("min_score") and found.best_score
    remedy = "a lower min_score" if weak else "fewer filters"
    hint = f"Nothing was found. Try other words, {remedy}, or a fallback tool."
    return {"results": [], **report, "hint": hint}


def _report(found: Recall) -> Json:
    report = {"best_score": round(found.best_score, 3), "attempted": found.attempted}
    return report | failures(found.errors)
