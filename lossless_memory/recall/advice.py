"""What to try when a search finds nothing."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from lossless_memory.journal.view import View
from lossless_memory.recall.filters import Filters
from lossless_memory.recall.index.arrays import Ints
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.masks import eligible, passing
from lossless_memory.recall.request import Request
from lossless_memory.recall.results import Hit
from lossless_memory.recall.standing import Standing


def on_no_match(
    view: View, index: ScopeIndex, standing: Standing, request: Request
) -> Iterator[str]:
    """Name the filter that left nothing, or else say what else to try."""
    if index.table.size == 1:
        yield f"The scope {view.scope!r} holds nothing yet. Check the URL and the scope's name."
        return
    if not request.query.strip():
        yield "The query is empty. Give it some words."
        return
    matching = index.postings.find(index.analyzer.terms(request.query)[:100]).row
    causes = list(_causes(view, index, standing, request.filters, matching))
    yield from causes or ["Try other words, or grep for a part of a word."]


def _causes(
    view: View, index: ScopeIndex, standing: Standing, filters: Filters, matching: Ints
) -> Iterator[str]:
    allowed, given = eligible(view, index, standing, filters), filters.given()
    if (passing(view, index, standing, filters) & ~allowed)[matching].any():
        yield "Superseded or expired records match. Pass as_of= to search an earlier time."
    blamed = False
    for name, value in given.items():
        kept = passing(view, index, standing, Filters(**{name: value}))
        if not (kept[matching] if len(matching) else kept).any():
            blamed = True
            shown = value.isoformat() if isinstance(value, datetime) else repr(value)
            yield f"The filter {name}={shown} leaves out all that could match. Widen or drop it."
    if len(given) > 1 and not blamed:
        yield f"No match passes all of the filters {', '.join(given)}. Try with fewer."


def on_cut(hits: Sequence[Hit], request: Request) -> str:
    """Say why none of the hits was kept."""
    if hits[0].score < request.min_score:
        return (
            f"The best hit scores {hits[0].score:.2f}, below min_score={request.min_score:g}. "
            "Lower it, or try other words."
        )
    return f"No hit fits budget={request.budget}. Raise it."
