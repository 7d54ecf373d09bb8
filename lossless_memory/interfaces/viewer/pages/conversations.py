"""The pages about conversations: their list, their messages, their summaries and their contexts."""

from collections.abc import Sequence
from typing import NamedTuple

from lossless_memory import BudgetTooSmall, InvalidInput, Message, NotFound, Record, Summary
from lossless_memory.interfaces.viewer import parts
from lossless_memory.interfaces.viewer.visit import PAGE, Paging, Shown, Visit

_LISTED = 20
_OPENING_MESSAGES = 20
_MOST_SUMMARIES = 300


def conversations(visit: Visit) -> Shown:
    memory, wanted = visit.memory, (visit.text("name") or "").strip().casefold()
    ids = [id for id in memory.conversations(by_activity=True) if wanted in id.casefold()]
    paging = Paging.of(visit, len(ids), size=_LISTED)
    rows = []
    for id in ids[paging.window]:
        messages = memory.conversation(id).outline().messages
        last = next(visit.records(messages[-1:]), None)
        first = next(filter(_is_users, visit.records(messages[:_OPENING_MESSAGES])), last)
        rows.append({"id": id, "size": len(messages), "first": first, "last": last})
    return {"rows": rows, "paging": paging}


def conversation(visit: Visit) -> Shown:
    """Show the page with the message `at`, or else the latest one."""
    chat, at = visit.conversation("id"), visit.text("at")
    outline = chat.outline()
    everything = bool(visit.text("branches")) or bool(at and at not in outline.active)
    ids: Sequence[str] = outline.messages if everything else outline.active
    if visit.text("user"):
        ids = [each.id for each in chat.messages(active=not everything) if _is_users(each)]
    if at and at not in ids:
        raise NotFound("That message is not in this conversation, or it was forgotten.")
    paging = Paging.of(visit, len(ids), showing=ids.index(at) if at else len(ids) - 1)
    start = paging.window.start
    earlier = _messages(visit, ids[max(0, start - PAGE) : start])  # They may hold a result's call.
    messages = _messages(visit, ids[paging.window])
    shown = parts.of_each([message.raw for message in (*earlier, *messages)])[len(earlier) :]
    off_branch = len(outline.messages) - len(outline.active)
    return {
        "turns": list(zip(messages, shown, strict=True)),
        "abandoned": set(ids[paging.window]).difference(outline.active),
        "off_branch": off_branch,
        "everything": everything and off_branch > 0,
        "outline": outline,
        "paging": paging,
    }


class SummaryNode(NamedTuple):
    summary: Summary
    children: list["SummaryNode"]


def summaries(visit: Visit) -> Shown:
    """Show a conversation's summaries, as many levels as fit, and those that lead down to `at`."""
    tops = visit.conversation("id").outline().summaries
    to_open = {summary.id for summary in summaries_above(visit, tops, visit.text("at"))}
    tree = level = _nodes(visit, tops)
    room = _MOST_SUMMARIES
    while level:
        branches = [node for node in level if node.summary.depth > 0]
        room -= sum(len(node.summary.sources) for node in branches)
        for node in branches:
            if room >= 0 or node.summary.id in to_open:
                node.children.extend(_nodes(visit, node.summary.sources))
        level = [child for node in branches for child in node.children]
    return {"tree": tree}


def summaries_above(visit: Visit, tops: Sequence[str], id: str | None) -> list[Summary]:
    """Return the summaries on the way from one of `tops` down to another, the highest first."""
    if id is None:
        return []
    for summary in visit.records(tops):
        if isinstance(summary, Summary) and summary.depth > 0:
            if id in summary.sources:
                return [summary]
            below = summaries_above(visit, summary.sources, id) if summary.depth > 1 else []
            if below:
                return [summary, *below]
    return []


def context(visit: Visit) -> Shown:
    """Build a context as a dry run, which writes nothing and calls no model."""
    if not visit.text("conversation"):
        return {"built": None}
    budget = visit.number("budget", 4_000)
    try:
        built = visit.conversation("conversation").context(
            budget, query=visit.text("q"), profile=bool(visit.text("profile")), dry_run=True
        )
    except BudgetTooSmall as error:
        raise InvalidInput(
            f"This conversation needs a budget of at least {error.minimum:,} tokens. Raise it."
        ) from error
    sent = zip(built.messages, parts.of_each(built.messages), strict=True)
    return {"built": built, "budget": budget, "sent": list(sent)}


def _nodes(visit: Visit, ids: Sequence[str]) -> list[SummaryNode]:
    return [SummaryNode(each, []) for each in visit.records(ids) if isinstance(each, Summary)]


def _messages(visit: Visit, ids: Sequence[str]) -> list[Message]:
    return [record for record in visit.records(ids) if isinstance(record, Message)]


def _is_users(record: Record) -> bool:
    return isinstance(record, Message) and record.author == "user"
