"""Add the new turns to the last context, which keeps the provider's prompt cache."""

from lossless_memory.context import previous, remarks
from lossless_memory.context.call import Built, ContextCall
from lossless_memory.context.draft import Draft
from lossless_memory.context.evidence.selection import Choice, Shown
from lossless_memory.context.layout import whole_ids
from lossless_memory.context.prompt import fitting, thinking
from lossless_memory.context.prompt.render import RenderedItem, total


def extend(call: ContextCall) -> Built | None:
    """Return the last context with the turns since, and a block for a new request among them.

    Returns None if there is none to extend, or if the turns and the best hits do not fit.
    """
    request = call.request
    found = previous.find(call.services, request, call.answered) if call.answered else None
    if found is None:
        return None
    base, in_loop = found.base.draft, found.in_tool_loop
    room = request.budget - base.opening_tokens
    turns = [_excerpt_if_over(call, turn, room) for turn in found.turns]
    spare = request.budget - base.tokens - total(turns)
    if not in_loop and (base.thinks or thinking.sends_thinking(turns, request.renderer)):
        spare -= int(room * thinking.headroom([*base.history, *turns], room))
    if spare < 0:
        return None
    choice = None
    if call.open and any(turn.records[0].id == call.open.id for turn in turns):
        shown = Shown(base.seen | whole_ids(turns), base.opening.profile, base.recalled)
        choice = call.choose(shown, call.open.id, spare, shows_memories=base.shows_memories)
        if choice.shortage or _leaves_turns_undated(call, base, turns, shown, choice):
            return None
    elif _needs_new_hits(call, base, in_loop):
        return None
    draft = base.extended(turns, choice.blocks if choice else (), call.digests(turns))
    return Built(draft, found.position, found.base, choice, is_up_to_date=not in_loop)


def _excerpt_if_over(call: ContextCall, turn: RenderedItem, room: int) -> RenderedItem:
    """Shorten a turn that no context could hold whole, since starting afresh would not help."""
    if turn.tokens <= room:
        return turn
    limits = fitting.Limits(room, 0, call.compactor.config)
    return call.request.renderer.excerpt(turn, limits.excerpt)


def _leaves_turns_undated(
    call: ContextCall, base: Draft, turns: list[RenderedItem], shown: Shown, choice: Choice
) -> bool:
    """Tell whether a context gives a date, and has turns of another day that nothing dates."""
    request = call.request
    gives_date = shown.today or any(block.today for block in choice.blocks)
    if not gives_date or not request.wants_memories:
        return False
    unlabelled = turns if shown.today else [*base.history, *turns]
    assumed, open_id = shown.today or call.now.date(), call.open and call.open.id
    days = remarks.days(unlabelled, request.renderer)
    return any(day != assumed for id, day in days if id != open_id)


def _needs_new_hits(call: ContextCall, base: Draft, in_loop: bool) -> bool:
    """Tell whether an open request that the base already ends with must be searched for again."""
    query = call.request.query
    keeps_block = call.own_block(base) is not None and (in_loop or query is True)
    return bool(query) and not keeps_block
