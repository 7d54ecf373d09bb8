"""What to try when a search finds nothing."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from lossless_memory.journal.filters import Filters
from lossless_memory.recall.index.arrays import Ints
from lossless_memory.recall.masks import passing
from lossless_memory.recall.request import RecallRequest
from lossless_memory.recall.results import Hit
from lossless_memory.recall.search import Search


def on_no_match(search: Search) -> Iterator[str]:
    """Name the filter that left nothing, or else say what else to try."""
    index, request = search.index, search.request
    if empty := request.filters.why_empty():
        yield empty
        return
    if index.table.size == 1:
        yield f"The scope {search.view.scope!r} holds nothing yet. Check its name and the URL."
        return
    if not request.query.strip():
        yield "The query is empty. Give it some words."
        return
    if search.query.about_time:
        yield (
            f"Nothing was said at that time. It is {search.now:%A, %Y-%m-%d %H:%M %Z} for this "
            "search: as_of= and recall.timezone change that."
        )
        return
    matching = index.postings.find(index.analyzer.terms(request.query)[:100]).row
    causes = list(_causes(search, matching))
    yield from causes or ["Try other words, or grep for a part of a word."]


def _causes(search: Search, matching: Ints) -> Iterator[str]:
    scope, given = (search.view, search.index, search.facts), search.request.filters.given()
    if (passing(*scope, search.request.filters) & ~search.allowed)[matching].any():
        yield "Superseded or expired records match. Pass as_of= to search an earlier time."
    blamed = False
    for name, value in given.items():
        kept = passing(*scope, Filters(**{name: value}))
        if not (kept[matching] if len(matching) else kept).any():
            blamed = True
            shown = value.isoformat() if isinstance(value, datetime) else repr(value)
            yield f"The filter {name}={shown} leaves out all that could match. Widen or drop it."
    if len(given) > 1 and not blamed:
        yield f"No match passes all of the filters {', '.join(given)}. Try with fewer."


def on_cut(hits: Sequence[Hit], request: RecallRequest) -> str:
    """Say why none of the hits was kept."""
    if hits[0].score < request.min_score:
        return (
            f"The best hit scores {hits[0].score:.2f}, below min_score={request.min_score:g}. "
            "Lower it, or try other words."
        )
    return f"No hit fits budget={request.budget}. Raise it."
