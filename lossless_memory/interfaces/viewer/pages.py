"""What each page shows. A function returns the values for the template of its own name."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, time
from itertools import count
from typing import Any, NamedTuple, TypeAlias

from lossless_memory import Conversation, Memory, Message, NotFound, Record, Summary
from lossless_memory.adapter import times
from lossless_memory.interfaces.viewer import chart, forgetting
from lossless_memory.interfaces.viewer.visit import Paging, Visit

Shown: TypeAlias = dict[str, Any]

_PAGE = 50
_LISTED = 20
_OPEN_SUMMARIES = 200
_AROUND_MATCH = 200


def overview(visit: Visit) -> Shown:
    memory, scopes = visit.memory, visit.root.scopes()
    paging = Paging.of(visit, _PAGE, len(scopes))
    return {
        "scopes": scopes[paging.window],
        "paging": paging,
        "status": memory.status(),
        "profile": memory.profile(budget=2_000),
        "bars": chart.bars(memory.activity_by_day()),
        "diagnosis": memory.doctor() if visit.text("check") else None,
    }


def conversations(visit: Visit) -> Shown:
    memory = visit.memory
    ids = memory.conversations()[::-1]
    paging, rows = Paging.of(visit, _LISTED, len(ids)), []
    for id in ids[paging.window]:
        messages = memory.conversation(id).outline().messages
        first = (record for record in _records(memory, messages[:5]) if _is_users(record))
        last = next(_records(memory, messages[-1:]), None)
        rows.append({"id": id, "size": len(messages), "first": next(first, last), "last": last})
    return {"rows": rows, "paging": paging}


def conversation(visit: Visit) -> Shown:
    """Show the page with the message `at`, or else the latest one."""
    memory, at = visit.memory, visit.text("at")
    outline = _conversation(visit, "id").outline()
    branched = len(outline.active) < len(outline.messages)
    everything = bool(visit.text("branches")) or bool(at and at not in outline.active)
    ids = outline.messages if everything else outline.active
    if at and at not in ids:
        raise NotFound("That message is not in this conversation, or it was forgotten.")
    paging = Paging.of(visit, _PAGE, len(ids), showing=ids.index(at) if at else len(ids) - 1)
    page = ids[paging.window]
    return {
        "messages": list(_records(memory, page)),
        "abandoned": set(page).difference(outline.active) if everything else set(),
        "off_branch": len(outline.messages) - len(outline.active),
        "everything": everything and branched,
        "paging": paging,
        "tree": _summary_tree(memory, outline.summaries, count()),
    }


def context(visit: Visit) -> Shown:
    """Build a context as a dry run, which writes nothing and calls no model."""
    ids = visit.memory.conversations()[::-1]
    chosen, built = visit.text("conversation"), None
    if chosen:
        built = _conversation(visit, "conversation").context(
            visit.number("budget", 4_000),
            query=visit.text("q"),
            profile=bool(visit.text("profile")),
            dry_run=True,
        )
    return {"choices": ids[:200], "built": built}


def search(visit: Visit) -> Shown:
    memory, query, mode = visit.memory, visit.text("q"), visit.text("mode") or "hybrid"
    names = ("conversation", "kinds", "role", "since", "until")
    filters: Shown = {name: visit.text(name) for name in names}
    if query is None:
        return {"found": None, "matches": None}
    if mode != "exact":
        options: Shown = {"mode": mode, "k": min(visit.number("k", _LISTED), 200)}
        return {"found": memory.recall(query, **options, **filters), "matches": None}
    matches = memory.grep(query, ignore_case=True, **filters)[::-1]
    paging, snippets = Paging.of(visit, _LISTED, len(matches)), []
    for match in matches[paging.window]:
        start = max(0, match.start - _AROUND_MATCH)
        text = match.record.text[start : match.start + 3 * _AROUND_MATCH]
        snippets.append((match.record, text, [(a - start, b - start) for a, b in match.spans]))
    return {"found": None, "matches": snippets, "paging": paging}


def notes(visit: Visit) -> Shown:
    page = visit.number("page", 1)
    found = visit.memory.notes(
        as_of=_end_of_day(visit.text("day")),
        include_retired=bool(visit.text("retired")),
        newest_first=True,
        limit=_PAGE + 1,
        offset=(page - 1) * _PAGE,
    )
    return {"notes": found[:_PAGE], "page": page, "more": len(found) > _PAGE}


def record(visit: Visit) -> Shown:
    memory, id = visit.memory, (visit.text("id") or "").strip()
    provenance = memory.provenance(id)
    sources = provenance.sources
    replaced = [each for each in sources if each.id not in provenance.record.sources]
    paging = Paging.of(visit, _PAGE, len(sources) - len(replaced))
    is_message = isinstance(provenance.record, Message)
    return {
        "record": provenance.record,
        "text": memory.read(id, offset=visit.number("offset", 0, least=0), tokens=8_000),
        "sources": sources[: paging.total][paging.window],
        "replaced": replaced,
        "chain": provenance.chain,
        "paging": paging,
        "in_profile": is_message and any(entry.id == id for entry in memory.profile()),
    }


def forget(visit: Visit) -> Shown:
    memory, receipt = visit.memory, forgetting.forget(visit, dry_run=True)
    return {
        "receipt": receipt,
        "preview": forgetting.digest(receipt),
        "records": list(_records(memory, receipt.ids[:_PAGE])),
        "echoes": list(_records(memory, receipt.echoes[:_PAGE])),
    }


PAGES: dict[str, Callable[[Visit], Shown]] = {"/": overview} | {
    f"/{page.__name__}": page
    for page in (conversations, conversation, context, search, notes, record, forget)
}


class _SummaryNode(NamedTuple):
    summary: Summary
    children: list["_SummaryNode"]


def _summary_tree(memory: Memory, ids: Sequence[str], loaded: Iterator[int]) -> list[_SummaryNode]:
    """Load summaries with those under them. Past a limit, deeper ones are left to their links."""
    tree = []
    for summary in _records(memory, ids):
        if isinstance(summary, Summary):
            opened = next(loaded) < _OPEN_SUMMARIES and summary.depth > 0
            children = _summary_tree(memory, summary.sources, loaded) if opened else []
            tree.append(_SummaryNode(summary, children))
    return tree


def _conversation(visit: Visit, field: str) -> Conversation:
    if (id := visit.fields.get(field)) not in visit.memory.conversations():
        raise NotFound(f"This scope has no conversation called {id or ''!r}.")
    return visit.memory.conversation(id or "")


def _records(memory: Memory, ids: Sequence[str]) -> Iterator[Record]:
    for id in ids:
        try:
            yield memory.get(id)
        except NotFound:  # An agent has forgotten it since the ids were read.
            continue


def _is_users(record: Record) -> bool:
    return isinstance(record, Message) and record.author == "user"


def _end_of_day(day: str | None) -> datetime | None:
    if day is None:
        return None
    return datetime.combine(times.to_utc(day, "The day").date(), time.max, UTC)
