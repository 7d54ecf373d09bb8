"""What to try when a search finds nothing."""

from collections.abc import Iterator, Sequence

from lossless_memory.journal.view import View
from lossless_memory.recall.eligibility import eligible, passing
from lossless_memory.recall.filters import Filters
from lossless_memory.recall.index import Index
from lossless_memory.recall.request import Request
from lossless_memory.recall.results import Hit
from lossless_memory.recall.standing import Standing


def on_no_match(view: View, index: Index, standing: Standing, request: Request) -> Iterator[str]:
    """Name the filter that left nothing, or else say what else to try."""
    if index.table.size == 1:
        yield f"The scope {view.scope!r} holds nothing yet. Check the URL and the scope's name."
        return
    if not request.query.strip():
        yield "The query is empty. Give it some words."
        return
    matching = index.postings.find(index.analyzer.terms(request.query)[:100]).row
    for name, value in request.filters.given().items():
        kept = eligible(view, index, standing, Filters(**{name: value}))
        shown = value.isoformat() if hasattr(value, "isoformat") else repr(value)
        if not kept.any():
            yield f"No record passes the filter {name}={shown}. Widen or drop it."
        elif len(matching) and not kept[matching].any():
            yield f"The filter {name}={shown} leaves out each record with these words. Drop it."
    allowed = eligible(view, index, standing, request.filters)
    if (passing(view, index, standing, request.filters) & ~allowed)[matching].any():
        yield "Superseded or expired records match. Pass as_of= to search an earlier time."
    if len(filters := request.filters.given()) > 1:
        yield f"The filters {', '.join(filters)} all apply. Try with fewer of them."
    yield "Try other words, or grep for a part of a word."


def on_cut(hits: Sequence[Hit], request: Request) -> str:
    """Say why none of the hits was kept."""
    if hits[0].score < request.min_score:
        return (
            f"The best hit scores {hits[0].score:.2f}, below min_score={request.min_score:g}. "
            "Lower it, or try other words."
        )
    return f"No hit fits budget={request.budget}. Raise it."
