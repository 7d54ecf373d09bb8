"""Tools that compact a conversation, and report on the store."""

from typing import Annotated

from lossless_memory.messages.content import Json
from lossless_memory.tools.arguments import Arg
from lossless_memory.tools.serialize import failures, to_json
from lossless_memory.tools.tool import Binding, ConversationId, Offset, ToolGroup

tools = ToolGroup()


@tools.add("writes")
def lcm_compact(
    bound: Binding,
    budget: Annotated[
        int | None, Arg("The tokens that the context must fit. Default: the host's.", least=1)
    ] = None,
    focus: Annotated[str | None, Arg("A topic for the summaries to favour.")] = None,
    conversationId: ConversationId = None,
) -> Json:
    """Summarize older turns now, if the history is near its budget, so that the next context has
    room. Nothing is lost: the originals stay searchable. It also happens by itself when needed.
    """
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
    """Count what memory holds, the work that is pending, and the calls that it made to models."""
    return {**to_json(bound.memory.status()), "current_conversation": bound.conversation}


@tools.add("reads")
def lcm_doctor(bound: Binding, offset: Offset = 0) -> Json:
    """Check that summaries cover their messages and that links and indexes are sound. It reads the
    whole store, changes nothing, and gives each problem with a remedy to pass on to the user.
    """
    problems = bound.memory.doctor().problems
    head = {"healthy": not problems, "total": len(problems)}
    return bound.pager.listing("problems", problems, _problem, offset, len(problems), **head)


def _problem(text: str) -> Json:
    return {"problem": text}
