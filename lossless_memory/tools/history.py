"""Tools that find and read what was said."""

import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import attrs

from lossless_memory.content import Json
from lossless_memory.errors import InvalidInput
from lossless_memory.recall.results import Hit, Match
from lossless_memory.records.conversation import Message, Summary
from lossless_memory.tools.arguments import Arg
from lossless_memory.tools.facade import Facade
from lossless_memory.tools.finding import depth_for, ranked
from lossless_memory.tools.pages import LEAST_TOKENS, PASSAGE_CHARS, SNIPPET_CHARS, Card
from lossless_memory.tools.tool import (
    AllConversations,
    Before,
    Binding,
    ConversationId,
    Limit,
    Offset,
    Since,
    tool,
)

SummaryIds = Annotated[
    Sequence[str],
    Arg('Ids from <history id="sum_..."> or from lcm_grep.', ("summaryId", "ids", "id")),
]

_KINDS = {
    "messages": (Message.type,),
    "summaries": (Summary.type,),
    "both": (Message.type, Summary.type),
}
_BEST_HITS = 8
_RANKED_HITS = 500
_NAMED_SOURCES = 8


@tool("reads")
def lcm_grep(
    bound: Binding,
    pattern: Annotated[str, Arg("What to look for.", ("query",))],
    mode: Annotated[
        Literal["regex", "full_text", "hybrid", "semantic", "verbatim"],
        Arg(
            "regex: a regular expression, ignoring case. verbatim: these exact characters, with "
            "more of each message. Both give every match, oldest first. full_text ranks by words, "
            "semantic by meaning, hybrid by both: use hybrid when unsure of the wording."
        ),
    ] = "regex",
    scope: Annotated[Literal["messages", "summaries", "both"], Arg("What to search.")] = "both",
    role: Annotated[
        Literal["user", "assistant", "tool", "system", "developer"] | None,
        Arg("Only messages with this role."),
    ] = None,
    since: Since = None,
    before: Before = None,
    limit: Limit = 20,
    offset: Offset = 0,
    conversationId: ConversationId = None,
    allConversations: AllConversations = False,
) -> Json:
    """Search everything that was said, including turns that your context now shows only as a
    <history> summary. Use it for an exact name, number, path, command or error before you guess
    or ask again. Returns snippets with ids.
    """
    if role and scope == "summaries":
        raise InvalidInput('Summaries have no role. Leave role out, or use scope="messages".')
    conversation, kinds = bound.within(conversationId, allConversations), _KINDS[scope]
    searched = {"conversation": conversation} if conversation else {}
    if mode not in ("regex", "verbatim"):
        found = bound.memory.recall(
            pattern,
            k=depth_for(offset, limit),
            mode=mode,
            conversation=conversation,
            kinds=kinds,
            role=role,
            since=since,
            until=before,
        )
        return ranked(bound, found, offset, limit, brief=True, fallbacks=("recall",))
    matches = bound.memory.grep(
        pattern,
        regex=mode == "regex",
        ignore_case=mode == "regex",
        conversation=conversation,
        kinds=kinds,
        role=role,
        since=since,
        until=before,
    )

    def show(match: Match) -> Card:
        chars = SNIPPET_CHARS if mode == "regex" else 5 * PASSAGE_CHARS
        times = {"occurrences": len(match.spans)} if len(match.spans) > 1 else {}
        return Card.around(match.record, match.start, chars, times)

    if not matches:
        wider = ", or allConversations=true" if conversation else ""
        searched["hint"] = f'Nothing matches. Try a shorter pattern, mode="hybrid"{wider}.'
    return bound.pages.listing(
        "results", matches, show, offset, limit, total=len(matches), **searched
    )


@tool("reads")
def lcm_describe(
    bound: Binding,
    id: Annotated[str, Arg("An id such as msg_..., sum_... or note_...", ("memory_id",))],
    offset: Annotated[
        int, Arg("The character to start from, such as a `next_offset`.", least=0)
    ] = 0,
) -> Json:
    """Read one record by its id: a message, a summary, a note or a source, with its time and
    origin. A long text comes a page at a time, so this is how to read all of a message that your
    context shows as <excerpt id="msg_...">.
    """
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
    return bound.pages.text(Card(record, offset, extra={} if offset else details))


@tool("reads")
def lcm_expand(
    bound: Binding,
    summaryIds: SummaryIds = (),
    query: Annotated[
        str | None,
        Arg("Alone: expands what matches best. With summaryIds: matching messages come first."),
    ] = None,
    maxDepth: Annotated[
        int | None, Arg("How many levels to open: 1 gives the direct parts. Default: all.", least=0)
    ] = None,
    tokenCap: Annotated[
        int | None, Arg(f"A smaller size for the result, down to {LEAST_TOKENS} tokens.", least=1)
    ] = None,
    includeMessages: Annotated[bool, Arg("If false, stop at the most detailed summaries.")] = True,
    offset: Offset = 0,
    conversationId: ConversationId = None,
    allConversations: AllConversations = False,
) -> Json:
    """Open summaries to read the original messages under them, word for word and in order. A
    <history id="sum_..."> block in your context leaves details out: expand it before you rely on
    one. Give summaryIds, query or both.
    """
    if not (summaryIds or query):
        raise InvalidInput("Give summaryIds to open those summaries, or query to find some.")
    memory, hits = bound.memory, {}
    if query and summaryIds:
        hits = matching(memory, query, summaryIds)
    elif query:
        found = memory.recall(
            query,
            k=_BEST_HITS,
            kinds=_KINDS["both" if includeMessages else "summaries"],
            conversation=bound.within(conversationId, allConversations),
        )
        if not found:
            return ranked(bound, found, 0, 1, fallbacks=("lcm_grep",))
        hits = {hit.id: hit for hit in found}
    ids = best_first(unfold(memory, summaryIds or hits, maxDepth, includeMessages), hits)

    def show(id: str) -> Card:
        return Card.of_hit(hits[id]) if id in hits else Card(memory.get(id))

    cap = min(max(tokenCap or sys.maxsize, LEAST_TOKENS), bound.pages.cap)
    pages = attrs.evolve(bound.pages, cap=cap)
    return pages.listing("results", ids, show, offset, len(ids), total=len(ids))


def unfold(
    memory: Facade, ids: Iterable[str], depth: int | None = None, messages: bool = True
) -> list[str]:
    """Put each record's sources in its place, `depth` times over, and return the ids in order."""
    level, leaves = [memory.get(id).id for id in ids], set()

    def parts(id: str) -> Sequence[str]:
        if id not in leaves and not id.startswith(Message.prefix):
            sources = memory.get(id).sources
            if sources and (messages or not sources[0].startswith(Message.prefix)):
                return sources
        leaves.add(id)
        return [id]

    for _ in range(sys.maxsize if depth is None else depth):
        if leaves.issuperset(level):
            break
        level = list(dict.fromkeys(part for id in level for part in parts(id)))
    return level


def matching(memory: Facade, query: str, ids: Sequence[str]) -> dict[str, Hit]:
    """Return the messages that best match `query` among those under these records."""
    records = [memory.get(id) for id in ids]
    conversations = {getattr(record, "conversation", None) for record in records}
    found = memory.recall(
        query,
        k=_RANKED_HITS,
        kinds=Message.type,
        conversation=conversations.pop() if len(conversations) == 1 else None,
    )
    inside = set(unfold(memory, ids))
    return {hit.id: hit for hit in found if hit.id in inside}


def best_first(ids: Sequence[str], hits: Iterable[str]) -> list[str]:
    present = set(ids)
    return list(dict.fromkeys([*(id for id in hits if id in present), *ids]))
