"""Tools that find and read what was said."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Annotated, Literal

import attrs

from lossless_memory.adapter import Json
from lossless_memory.api import Hit, Match, Message, Summary
from lossless_memory.errors import InvalidInput
from lossless_memory.tools.arguments import Arg
from lossless_memory.tools.hits import collect_hits, hits_page, no_hits
from lossless_memory.tools.paging import SNIPPET_CHARS, Scoped, Snippet, failures, with_scope
from lossless_memory.tools.tool import (
    AllConversations,
    Before,
    Binding,
    ConversationId,
    Limit,
    Metadata,
    Offset,
    Since,
    ToolGroup,
)

SummaryIds = Annotated[
    Sequence[str],
    Arg("Ids like sum_...", ("summaryId", "ids", "id")),
]

_KINDS = {
    "messages": (Message.type,),
    "summaries": (Summary.type,),
    "both": (Message.type, Summary.type),
}
_BEST_HITS = 8
_RANKED_HITS = 500
_NAMED_SOURCES = 8
_LEAST_CAP = 250  # Tokens, for one excerpt and the way to the next page.
_VERBATIM_CHARS = 10_000
_OR_VERBATIM = ' mode="verbatim" takes the pattern as plain text.'
tools = ToolGroup()


@tools.add("reads")
def lcm_grep(
    bound: Binding,
    pattern: Annotated[str, Arg("What to look for.", ("query",))],
    mode: Annotated[
        Literal["regex", "full_text", "hybrid", "semantic", "verbatim"],
        Arg(
            "regex and verbatim list every match. The rest rank: use hybrid if unsure of the words."
        ),
    ] = "regex",
    scope: Annotated[Literal["messages", "summaries", "both"], Arg("What to search.")] = "both",
    role: Annotated[
        Literal["user", "assistant", "tool", "system", "developer"] | None,
        Arg("Said by."),
    ] = None,
    since: Since = None,
    before: Before = None,
    where: Metadata = None,
    limit: Limit = 20,
    offset: Offset = 0,
    conversationId: ConversationId = None,
    allConversations: AllConversations = False,
) -> Json:
    """Search all that was said, even turns now shown as a <history> summary. Use it for an exact
    name, number, path or error before you guess.
    """
    if role and scope == "summaries":
        raise InvalidInput('Summaries have no role. Leave role out, or use scope="messages".')
    conversation = bound.conversation_for(conversationId, allConversations)
    within: Json = {"conversation": conversation} if conversation else {}
    given: Json = {"role": role, "since": since, "where": where, **within}
    filters: Json = {**given, "kinds": _KINDS[scope], "until": before}
    if mode in ("regex", "verbatim"):
        matches = _grep(bound, pattern, filters, regex=mode == "regex")
        show = partial(_around, chars=SNIPPET_CHARS if mode == "regex" else _VERBATIM_CHARS)
        head = {"total": len(matches), **within}
        if not matches:
            instead = " in place of conversationId" if conversationId else ""
            wider = f", or allConversations=true{instead}" if conversation else ""
            hint = f'Nothing matches. Try a shorter pattern, mode="hybrid"{wider}.'
            head["hint"] = hint + _OR_VERBATIM if mode == "regex" else hint
        return bound.pager.listing("results", matches, with_scope(show), offset, limit, **head)
    # Recall also brings up a match's neighbours, which a search by words must not list.
    keep = attrgetter("highlights") if mode == "full_text" else None
    search = partial(bound.memory.recall, pattern, mode=mode, **filters)
    if found := collect_hits(search, offset + limit, keep):
        return hits_page(bound, found, offset, limit, brief=True, **within)
    return no_hits(bound, found, ["recall"], scope=scope, before=before, **given)


def _grep(bound: Binding, pattern: str, filters: Json, *, regex: bool) -> list[Scoped[Match]]:
    try:
        return bound.gather(
            lambda memory: memory.grep(pattern, regex=regex, ignore_case=regex, **filters),
            lambda match: match.record.at.timestamp(),
        )
    except InvalidInput as error:
        raise InvalidInput(f"{error}{_OR_VERBATIM}" if regex else str(error)) from error


def _around(match: Match, chars: int) -> Snippet:
    times = {"occurrences": len(match.spans)} if len(match.spans) > 1 else {}
    return Snippet.around(match.record, match.start, chars, times)


@tools.add("reads")
def lcm_describe(
    bound: Binding,
    id: Annotated[str, Arg("msg_..., sum_... or note_...", ("memory_id",))],
    offset: Annotated[int, Arg("From next_offset.", least=0)] = 0,
) -> Json:
    """Read a record by its id, a page at a time, such as all of an <excerpt>."""
    record = bound.memory.get(id.strip())
    if offset > len(record.text):
        raise InvalidInput(f"offset is past the end: the text has {len(record.text)} characters.")
    details: Json = {"depth": record.depth} if isinstance(record, Summary) else {}
    if record.sources:
        few = len(record.sources) <= _NAMED_SOURCES
        details |= {"sources": record.sources} if few else {"source_count": len(record.sources)}
    for name in ("description", "metadata", "pinned", "needs_repair"):
        if value := getattr(record, name, None):
            details[name] = value
    return bound.pager.text(Snippet(record, offset, extra={} if offset else details))


@tools.add("reads")
def lcm_expand(
    bound: Binding,
    summaryIds: SummaryIds = (),
    query: Annotated[
        str | None,
        Arg("Best matches come first."),
    ] = None,
    maxDepth: Annotated[int | None, Arg("Levels to open. Default: all.", least=0)] = None,
    tokenCap: Annotated[int | None, Arg(f"Result size, {_LEAST_CAP} or more.", least=1)] = None,
    includeMessages: Annotated[bool, Arg("If false, summaries only.")] = True,
    offset: Offset = 0,
    conversationId: ConversationId = None,
    allConversations: AllConversations = False,
) -> Json:
    """Read the original messages under <history> summaries, which omit details. Give summaryIds,
    query or both.
    """
    if not (summaryIds or query):
        raise InvalidInput("Give summaryIds to open those summaries, or query to find some.")
    memory, hits = bound.memory, dict[str, Hit]()
    errors: Mapping[str, str] = {}
    if query and summaryIds:
        hits, errors = rank_under(bound, query, summaryIds)
    elif query:
        conversation = bound.conversation_for(conversationId, allConversations)
        kinds = _KINDS["both" if includeMessages else "summaries"]
        found = memory.recall(query, k=_BEST_HITS, kinds=kinds, conversation=conversation)
        if not found:
            return no_hits(bound, found, ["lcm_grep"], conversation=conversation)
        hits, errors = {hit.id: hit for hit in found}, found.errors
    ids = best_first(expand_ids(bound, summaryIds or hits, maxDepth, includeMessages), hits)

    def show(id: str) -> Snippet:
        return Snippet.of_hit(hits[id]) if id in hits else Snippet(memory.get(id))

    cap = min(max(tokenCap or sys.maxsize, _LEAST_CAP), bound.pager.max_tokens)
    pager = attrs.evolve(bound.pager, max_tokens=cap)
    owner = _conversation_of(bound, summaryIds or hits)
    head = {"total": len(ids)} | ({"conversation": owner} if owner else {}) | failures(errors)
    return pager.listing("results", ids, show, offset, len(ids), **head)


def expand_ids(
    bound: Binding, ids: Iterable[str], depth: int | None = None, messages: bool = True
) -> list[str]:
    """Put each record's sources in its place, `depth` times over, and return the ids in order."""
    level, leaves = [bound.memory.get(id).id for id in ids], set()

    def parts(id: str) -> Sequence[str]:
        if id not in leaves and not id.startswith(Message.prefix):
            sources = bound.memory.get(id).sources
            if sources and (messages or not sources[0].startswith(Message.prefix)):
                return sources
        leaves.add(id)
        return [id]

    for _ in range(sys.maxsize if depth is None else depth):
        if leaves.issuperset(level):
            break
        level = list(dict.fromkeys(part for id in level for part in parts(id)))
    return level


def rank_under(
    bound: Binding, query: str, ids: Sequence[str]
) -> tuple[dict[str, Hit], Mapping[str, str]]:
    """Return the messages under these records that best match `query`, and the search's errors."""
    conversation = _conversation_of(bound, ids)
    found = bound.memory.recall(query, k=_RANKED_HITS, kinds="message", conversation=conversation)
    inside = set(expand_ids(bound, ids))
    return {hit.id: hit for hit in found if hit.id in inside}, found.errors


def _conversation_of(bound: Binding, ids: Iterable[str]) -> str | None:
    """Return the conversation that all these records belong to, if there is one."""
    found = {getattr(bound.memory.get(id), "conversation", None) for id in ids}
    return found.pop() if len(found) == 1 else None


def best_first(ids: Sequence[str], hits: Iterable[str]) -> list[str]:
    present = set(ids)
    return list(dict.fromkeys([*(id for id in hits if id in present), *ids]))
