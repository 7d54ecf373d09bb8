"""The search page: recall's hits or exact matches, and what hid them if there are none."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from lossless_memory import InvalidInput, Match, Recall
from lossless_memory.interfaces.viewer.visit import Paging, Shown, Visit

_LISTED = 20
_MOST_HITS = 200
_LABELS = {
    "kinds": "Kind",
    "role": "Role",
    "conversation": "Conversation",
    "since": "From",
    "until": "Before",
}


class _Found(NamedTuple):
    scope: str
    match: Match


def search(visit: Visit) -> Shown:
    query = visit.text("q")
    if query is None:
        return {"found": None}
    filters, exact = _filters(visit), visit.text("mode") == "exact"
    find = partial(_matches if exact else _hits, visit, query)
    found = find(filters)
    shown: Shown = {"found": found, "exact": exact, "most_hits": _MOST_HITS, "hidden_by": {}}
    if filters and not _is_good(found):
        shown["hidden_by"] = {name: _LABELS[name] for name in _to_blame(find, filters)}
    if exact:
        paging = Paging.of(visit, len(found), size=_LISTED)
        shown |= {"found": found[paging.window], "paging": paging}
    return shown


def _filters(visit: Visit) -> dict[str, Any]:
    since, until = (visit.moment(name, _LABELS[name]) for name in ("since", "until"))
    if since and until and since >= until:
        raise InvalidInput("“From” must be earlier than “Before”. For one day, give the next too.")
    filters = {name: visit.text(name) for name in _LABELS} | {"since": since, "until": until}
    return {name: value for name, value in filters.items() if value is not None}


def _hits(visit: Visit, query: str, filters: dict[str, Any]) -> Recall:
    mode: Any = visit.text("mode") or "hybrid"
    k = min(visit.number("k", _LISTED), _MOST_HITS)
    return visit.memory.recall(query, k=k, mode=mode, **filters)


def _matches(visit: Visit, text: str, filters: dict[str, Any]) -> list[_Found]:
    """Return each record that holds the text, by date, the newest first."""
    found = [
        _Found(scope, match)
        for scope in (visit.scope, *visit.shared)
        for match in visit.root.scope(scope).grep(text, ignore_case=True, **filters)
    ]
    return sorted(found, key=lambda each: each.match.record.at)[::-1]


def _is_good(found: Sequence[object]) -> bool:
    return bool(found) and not (isinstance(found, Recall) and found.weak)


def _to_blame(
    find: Callable[[dict[str, Any]], Sequence[object]], filters: dict[str, Any]
) -> list[str]:
    """Return the filters that each hide every match, or all of them if they only do so together."""
    if not _is_good(find({})):
        return []
    alone = [name for name, value in filters.items() if not _is_good(find({name: value}))]
    return alone or list(filters)
