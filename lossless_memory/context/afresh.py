"""Build a context from the journal: summarize if need be, then choose the profile and the hits."""

from collections.abc import Sequence

import attrs

from lossless_memory.context import remarks
from lossless_memory.context.call import Built, ContextCall
from lossless_memory.context.compaction.compactor import Compaction, joined
from lossless_memory.context.draft import Draft, Opening
from lossless_memory.context.evidence.selection import Choice, Shown
from lossless_memory.context.layout import Layout, unseen
from lossless_memory.context.prompt import blocks, fitting, preface, thinking
from lossless_memory.context.prompt.render import RenderedItem, Renderer, total
from lossless_memory.context.request import ContextRequest, with_profile
from lossless_memory.facts.status import Facts

_LOOP_HEADROOM = 0.2
_TURNS_AHEAD = 6
_MOST_GROWTH = 0.3  # Of the history's room.
_MOST_FOR_REMARKS = 0.5  # Of what the history and the profile leave.
_LEAST_PROFILE_SHARE = 0.25  # Of its usual size, when it gives way to a request's evidence.


def start_afresh(call: ContextCall) -> Built:
    """Return a context that keeps none of the earlier requests' blocks."""
    request = with_profile(call.services, call.request)
    layout, compaction = _compacted(call, request)
    request = with_profile(call.services, request)  # Others may have written meanwhile.
    history = fitting.squeeze(layout.history, layout.limits, request.renderer)
    opening, choice = _fill(call, request, attrs.evolve(layout, history=history))
    draft = Draft.of(request, opening, history, choice.blocks, call.digests(history))
    return Built(draft, layout.position, choice=choice, compaction=compaction)


def _compacted(call: ContextCall, request: ContextRequest) -> tuple[Layout, Compaction]:
    """Load the history, and summarize it if it takes more than its share of the room."""
    compactor, use_model = call.compactor, request.compact and not call.summarizes_later
    skimmed = compactor.skim(request, use_model=use_model)
    layout = compactor.layout(request)
    share, expected = _share_of_history(call, layout), _expected_growth(call, layout)
    if layout.fits(share, expected):
        return layout, skimmed
    request = attrs.evolve(request, share=share)
    layout, compaction = compactor.compact(request, use_model=use_model, expected=expected)
    return layout, joined(skimmed, compaction)


def _expected_growth(call: ContextCall, layout: Layout) -> int:
    """Return the tokens that the next turns of a long chat will add, going by the last ones.

    Without room for them, each turn would start afresh and lose the provider's cache.
    """
    history = layout.history
    is_long_chat = call.answered and history and history[0].summary and history[-1].is_open_request
    if not is_long_chat or not call.request.query or call.summarizes_later:
        return 0
    recent = total(item for item in history[-_TURNS_AHEAD:] if not item.summary)
    return min(recent, int(layout.limits.room * _MOST_GROWTH))


def _share_of_history(call: ContextCall, layout: Layout) -> float:
    """History gets the whole room, unless a tool loop with thinking or recalled text needs some."""
    share = 1.0
    if thinking.sends_thinking(layout.history, call.request.renderer):
        share -= thinking.headroom(layout.history, layout.limits.room)
    if call.request.query and not call.summarizes_later and not _holds_all(call, layout, share):
        share *= call.compactor.config.threshold
    return share


def _holds_all(call: ContextCall, layout: Layout, share: float) -> bool:
    """Tell whether the history fits without a summary, and every hit beside it."""
    spare = int(layout.limits.room * share) - total(layout.history)
    if spare < 0 or any(item.summary for item in layout.history):
        return False
    if layout.fits(share * call.compactor.config.threshold):
        return True  # Nothing would be summarized either way, so spare the choosing.
    choice = call.choose(Shown(layout.seen), None, spare, shows_memories=False)
    return all(each.reason != "no_room" for each in choice.left_out)


def _fill(call: ContextCall, request: ContextRequest, layout: Layout) -> tuple[Opening, Choice]:
    """Share what the history leaves. The profile goes first, but gives way to the best hits."""
    renderer, seen = request.renderer, layout.seen
    free = layout.limits.room + layout.profile_room - total(layout.history)
    headroom = int(layout.limits.room * _headroom(layout, renderer))
    before = _place_of_block(layout.history)
    date_tokens = renderer.cost(blocks.recalled(call.empty_block(before), renderer))
    entries = unseen(request.profile, seen)
    wanted_remarks = _remarks(call, layout.history, before)
    remark_tokens = sum(renderer.cost(blocks.remark(each, renderer)) for each in wanted_remarks)

    def fill(profile_room: int) -> tuple[Opening, Choice]:
        profile = preface.fit_profile(entries, profile_room, renderer)
        opening = Opening(
            system=layout.system,
            notes=layout.notes,
            profile=profile,
            profile_room=profile_room,
            profile_left_out=preface.count_left_out(entries, len(profile)),
            head=layout.position.head,
        )
        left = free - preface.profile_cost(profile, renderer)
        # All or none: where one was missing, a turn would seem to be of the day before it.
        has_room_for_remarks = remark_tokens <= (left - date_tokens) * _MOST_FOR_REMARKS
        kept_remarks = wanted_remarks if has_room_for_remarks else []
        left -= remark_tokens if has_room_for_remarks else 0
        room = max(left - headroom, min(left, date_tokens))
        shows_memories = opening.shows_memories(request, layout.history)
        shows_memories |= any(each.is_outdated for each in kept_remarks)
        choice = call.choose(Shown(seen, profile), before, room, shows_memories=shows_memories)
        if any(block.today for block in choice.blocks):
            opening = attrs.evolve(opening, remarks=kept_remarks)
        return opening, choice

    opening, choice = fill(min(request.profile_tokens, free) - date_tokens)
    if choice.shortage and opening.profile:
        size = preface.profile_cost(opening.profile, renderer)
        return fill(max(size - choice.shortage, int(size * _LEAST_PROFILE_SHARE)))
    return opening, choice


def _remarks(
    call: ContextCall, history: Sequence[RenderedItem], before: str | None
) -> list[blocks.Remark]:
    """Return those for all turns but the one `before` which today's date goes."""
    request = call.request
    if not request.wants_memories:
        return []
    others = [item for item in history if item.records[0].id != before]
    with call.journal.read(refresh=False) as view:
        facts = Facts(view, request.search.as_of or call.journal.now())
        return remarks.for_history(others, facts, request.renderer, call.now.date())


def _headroom(layout: Layout, renderer: Renderer) -> float:
    """Return the share of the room that recalled text leaves free for a tool loop."""
    history = layout.history
    has_replied = any(m.role == "assistant" for item in history for m in item.messages)
    may_think = renderer.format.binds_thinking and not has_replied
    if may_think or thinking.sends_thinking(history, renderer):
        return thinking.headroom(history, layout.limits.room)
    return _LOOP_HEADROOM if history and history[-1].calls_tools else 0.0


def _place_of_block(history: Sequence[RenderedItem]) -> str | None:
    """Return the id of the open request, or else of the last turn, or None if there is neither."""
    request = next((item for item in history if item.is_open_request), None)
    if request:
        return request.records[0].id
    return history[-1].records[0].id if history and not history[-1].summary else None
