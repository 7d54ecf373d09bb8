"""Tools that compact a conversation, and report on the store."""

from typing import Annotated

from lossless_memory.adapter import Json, to_json
from lossless_memory.tools.arguments import Arg
from lossless_memory.tools.paging import failures
from lossless_memory.tools.tool import Binding, ConversationId, Offset, ToolGroup

tools = ToolGroup()


@tools.add("writes")
def lcm_compact(
    bound: Binding,
    budget: Annotated[int | None, Arg("Tokens. Default: the host's.", least=1)] = None,
    focus: Annotated[str | None, Arg("A topic to favour.")] = None,
    conversationId: ConversationId = None,
) -> Json:
    """Summarize older turns now if the history is near its budget. Originals stay searchable."""
    memory, budget = bound.memory, budget or bound.budget
    chosen = bound.conversation_for(conversationId)
    ids = [chosen] if chosen else memory.conversations()
    done = [memory.conversation(id).compact(budget, focus=focus) for id in ids]
    written = [summary for each in done for summary in each.summaries]
    report = {
        "compacted": bool(written),
        "conversations": len(ids),
        "budget": budget,
        "summaries_written": len(written),
        "tokens_before": sum(each.tokens_before for each in done),
        "tokens_after": sum(each.tokens_after for each in done),
        "attempted": {name: how for each in done for name, how in each.attempted.items()},
    }
    errors = {name: why for each in done for name, why in each.errors.items()}
    return report | failures(errors)


@tools.add("reads")
def lcm_status(bound: Binding) -> Json:
    """Count what memory holds and its pending work."""
    return {**to_json(bound.memory.status()), "current_conversation": bound.conversation}


@tools.add("reads")
def lcm_doctor(bound: Binding, offset: Offset = 0) -> Json:
    """Check the store for damage, and list remedies."""
    problems = bound.memory.doctor().problems
    head = {"healthy": not problems, "total": len(problems)}
    return bound.pager.listing("problems", problems, _problem, offset, len(problems), **head)


def _problem(text: str) -> Json:
    return {"problem": text}
