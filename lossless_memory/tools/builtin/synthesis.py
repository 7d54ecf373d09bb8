"""Tools that have the host's model read many records, so that the caller need not."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal

from lossless_memory.adapter import CONTENT_TYPES, ID_PATTERN, Json, times, validation
from lossless_memory.api import Synthesis
from lossless_memory.errors import InvalidInput, ModelError, NotFound
from lossless_memory.tools.arguments import Arg
from lossless_memory.tools.builtin.history import SummaryIds, best_first, expand_ids, rank_under
from lossless_memory.tools.paging import PASSAGE_CHARS, Snippet, failures
from lossless_memory.tools.tool import (
    AllConversations,
    Before,
    Binding,
    ConversationId,
    Since,
    ToolGroup,
)

_MOST_READ = 200
_EVIDENCE = 5
_DAY = r"\d{4}-\d\d-\d\d"
tools = ToolGroup()


@tools.add("writes")
def lcm_expand_query(
    bound: Binding,
    prompt: Annotated[str, Arg("The question.", ("question",))],
    query: Annotated[str | None, Arg("Search words. Default: the prompt.")] = None,
    summaryIds: SummaryIds = (),
    conversationId: ConversationId = None,
    allConversations: AllConversations = False,
) -> Json:
    """Have a model answer a question from the originals, with ids. Slower than lcm_expand, but
    spares your context.
    """
    memory, query = bound.memory, query or prompt
    conversation = bound.conversation_for(conversationId, allConversations)
    hits, errors = rank_under(bound, query, summaryIds) if summaryIds else ({}, {})
    ids = best_first(expand_ids(bound, summaryIds), hits)
    try:
        if not summaryIds:
            answer = memory.synthesize(query=query, conversation=conversation, question=prompt)
        else:
            answer = memory.synthesize(ids=ids[:_MOST_READ], question=prompt)
    except (ModelError, NotFound, InvalidInput) as error:
        # No model answered, or the records are a shared scope's. The caller is a model too.
        if not summaryIds:
            found = memory.recall(
                query, k=_EVIDENCE, kinds=CONTENT_TYPES, conversation=conversation
            )
            hits = {hit.id: hit for hit in found}
        snippets = [
            Snippet.of_hit(hits[id]) if id in hits else Snippet(memory.get(id), chars=PASSAGE_CHARS)
            for id in (ids or list(hits))[:_EVIDENCE]
        ]
        if not snippets and not isinstance(error, ModelError):
            raise
        message = f"{error} Meanwhile, answer from `evidence`, the closest originals."
        return bound.pager.sample("evidence", snippets, error=message)
    unread = {"records_unread": len(ids) - _MOST_READ} if len(ids) > _MOST_READ else {}
    return _written(bound, answer, unread, errors)


@tools.add("writes")
def lcm_synthesize_around(
    bound: Binding,
    window_kind: Annotated[
        Literal["time", "semantic", "period"] | None,
        Arg("Default: what the rest imply."),
    ] = None,
    target: Annotated[str | None, Arg("A record id, ISO 8601 time or topic.")] = None,
    period: Annotated[
        str | None,
        Arg("today, yesterday, this/last week or month, last N hours/days."),
    ] = None,
    windowHours: Annotated[float, Arg("Either side of target.", least=0)] = 12,
    windowK: Annotated[int, Arg("Records nearest the topic.", least=1, most=200, clamp=True)] = 40,
    since: Since = None,
    before: Before = None,
    timezone: Annotated[str | None, Arg("Such as Europe/Lisbon.")] = None,
    conversationId: ConversationId = None,
    allConversations: AllConversations = False,
) -> Json:
    """Have a model write up a period or topic, citing ids: "what did we do last week?"."""
    is_id = bool(target and re.fullmatch(ID_PATTERN, target))
    kind = _kind_of_window(target or "", window_kind)
    window: Json = {"period": period, "since": since, "until": before}
    if not target:
        if window_kind == "semantic" or not any(window.values()):
            raise InvalidInput('Name the window: give a target, a period ("yesterday"), or since.')
    elif kind == "period":
        if is_id or any(window.values()):
            raise InvalidInput('A period has no target. Drop it, or use window_kind "semantic".')
        window["period"] = target
    elif kind == "semantic":
        topic = bound.memory.get(target).text[: validation.MAX_QUERY_CHARS] if is_id else target
        window |= {"query": topic, "k": windowK}
    elif any(window.values()):
        raise InvalidInput("A time window lies around its target. Drop period, since and before.")
    else:
        around = target if is_id else times.to_utc(target, "target")
        window = {"around": around, "hours": windowHours}
    conversation = bound.conversation_for(conversationId, allConversations)
    account = bound.memory.synthesize(**window, timezone=timezone, conversation=conversation)
    return _written(bound, account, {}, {})


def _kind_of_window(target: str, named: str | None) -> str:
    """Return the kind that was named, or else the one that the target implies."""
    if named != "semantic" and re.fullmatch(_DAY, target):
        return "period"  # The whole day, and not the hours around its midnight.
    is_moment = re.fullmatch(rf"{ID_PATTERN}|{_DAY}[T ]\d.*", target)
    return named or ("time" if is_moment else "semantic")


def _written(bound: Binding, synthesis: Synthesis, extra: Json, errors: Mapping[str, str]) -> Json:
    report = {"cached": synthesis.cached, "records_read": len(synthesis.sources), **extra}
    return bound.pager.text(
        Snippet(synthesis, extra=report | failures({**errors, **synthesis.errors}))
    )
