"""Run a context's searches."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from lossless_memory.context.evidence import queries
from lossless_memory.context.evidence.queries import OpenRequest
from lossless_memory.context.request import ContextRequest
from lossless_memory.context.services import ScopeServices
from lossless_memory.journal.records import CONTENT_TYPES
from lossless_memory.recall.results import Hit, Recall
from lossless_memory.text import validation

_FLOOR = 0.05
_HITS, _RUNNING_HITS = 100, 32  # A conversation is running once it has a reply to a context.
_RUNNING_SHARE, _LEAST_ALLOWANCE = 0.08, 900
_MOST_HITS = 200
_FOLLOW_UP_HITS = 20
_SHORT_HIT = 40  # Tokens.
# The cap while the best hit is below each score. Nonsense seldom scores over 0.2.
_TOKENS_BELOW = ((0.12, 0), (0.2, 250), (0.33, 700))
_REMARK_TOKENS, _LEAST_FOR_REMARK = 100, 0.3


class Evidence(NamedTuple):
    """A request's searches, the most telling first, and our limits on what is quoted from them."""

    searches: Sequence[Recall] = ()
    cap: int | None = None
    """The most tokens, with dates and speakers, for a remark or a request that matches badly."""
    allowance: int | None = None
    """A soft limit in tokens for each block after the first reply, since blocks stay in place."""


def search(
    services: ScopeServices,
    request: ContextRequest,
    open: OpenRequest | None,
    now: datetime,
    *,
    running: bool,
) -> Evidence:
    """Search for the query as it was said at `now`. Small talk is not searched for at all.

    A follow-up is searched for twice: alone, and with the subject of the turns before. That search
    comes first if the follow-up names no subject of its own. What the user asked just before, and
    got no reply to, is searched for too.
    """
    if isinstance(request.query, str):
        text, unanswered = request.query, ""
    elif request.query and open:
        text, unanswered = open.text, "\n".join(open.unanswered.values())
    else:
        return Evidence()
    options, kind = request.search, queries.kind_of(text)
    also_asks = bool(unanswered) and queries.kind_of(unanswered) in ("own", "follow")
    if also_asks and kind in ("chat", "remark"):
        text, kind, also_asks = unanswered, queries.kind_of(unanswered), False
    if kind == "chat" and options.min_score is None:
        return Evidence()
    filters = {"kinds": CONTENT_TYPES} | options.request.filters.given()

    def run(query: str, k: int) -> Recall:
        return services.recall(
            query[: validation.MAX_QUERY_CHARS],  # It is a whole message, of any length.
            k=k,
            min_score=_FLOOR if options.min_score is None else options.min_score,
            deep=options.request.deep,
            mode=options.request.mode,
            now=now,
            **filters,
        )

    searches = [run(text, _hits_to_find(request, running))]
    if kind == "follow" and open and (request.query is True or text == open.text):
        with services.journal.read(refresh=False) as view:
            subject = queries.subject(map(view.record, open.earlier))
        if subject:
            place = 1 if queries.subject_words(text) else 0
            searches.insert(place, run(f"{text} {subject}", _FOLLOW_UP_HITS))
    if also_asks:
        searches.append(run(unanswered, _FOLLOW_UP_HITS))
    if (options.k, options.min_score, options.budget) != (None, None, None):
        return Evidence(searches)
    allowance = max(int(request.budget * _RUNNING_SHARE), _LEAST_ALLOWANCE) if running else None
    return Evidence(searches, _cap(kind, searches, open), allowance)


def evidence_among(hits: Iterable[Hit], open: OpenRequest | None) -> list[Hit]:
    """Leave out the open request. It matches itself, and would make all else look weak."""
    asking = {open.id, *open.unanswered} if open else set()
    return [hit for hit in hits if hit.id not in asking]


def _cap(kind: queries.Kind, searches: Sequence[Recall], open: OpenRequest | None) -> int | None:
    best = max((hit.score for found in searches for hit in evidence_among(found, open)), default=0)
    if kind == "remark":
        return _REMARK_TOKENS if best >= _LEAST_FOR_REMARK else 0
    return next((tokens for score, tokens in _TOKENS_BELOW if best < score), None)


def _hits_to_find(request: ContextRequest, running: bool) -> int:
    """Some hits will be in the history already, so find more than a caller's `k`."""
    if request.search.k is not None:
        return min(request.search.k + _HITS, validation.MAX_K)
    if request.search.min_score is not None:
        return min(max(request.budget // _SHORT_HIT, _HITS), _MOST_HITS)
    return _RUNNING_HITS if running else _HITS
