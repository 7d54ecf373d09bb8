"""Load the active branch of a conversation, and measure it against a budget."""

from collections.abc import Sequence
from datetime import datetime

import attrs

from lossless_memory.config import CompactionConfig
from lossless_memory.conversation.history import ConversationIndex
from lossless_memory.conversation.prompt import fitting, markup
from lossless_memory.conversation.prompt.render import (
    RenderedItem,
    Renderer,
    injected_message,
    total,
)
from lossless_memory.errors import BudgetTooSmall
from lossless_memory.formats.neutral import NeutralMessage
from lossless_memory.journal.view import View
from lossless_memory.notes import display, state
from lossless_memory.records.notes import Note


@attrs.frozen
class ContextRequest:
    """What a caller asks for: this conversation, in this many tokens, in this shape."""

    conversation: str
    budget: int
    renderer: Renderer
    share: float = 1.0
    """The part of its room that history may take before it is compacted."""


@attrs.frozen
class Layout:
    """The pinned system messages and notes, and the `history` that must share `limits.room`."""

    system: list[RenderedItem]
    notes: list[Note]
    history: list[RenderedItem]
    limits: fitting.Limits

    def fits(self, share: float = 1.0) -> bool:
        return total(self.history) <= self.limits.room * share


def lay_out(view: View, request: ContextRequest, config: CompactionConfig, now: datetime) -> Layout:
    """Load the stored summaries and the turns after them. This writes no new summary."""
    index, renderer, share = view.project(ConversationIndex), request.renderer, request.share
    stored = index.history(request.conversation)
    leading = view.records(ref.seq for ref in stored.live[: stored.system_count])
    system = renderer.system(leading)
    history = renderer.items(view.records(map(view.seq, index.cover(stored))))
    notes = _fit_notes(state.pinned(view, now), history, request.budget - total(system), renderer)
    fixed = total(system) + renderer.cost(preface(notes, history, renderer))
    limits = fitting.Limits(request.budget - fixed, renderer.stub_tokens(), config, share)
    layout = Layout(system, notes, history, limits)
    if not layout.fits():
        _check_minimum(layout, request, fixed)
    if not layout.fits(share):
        history = fitting.excerpt_oversized(history, limits, renderer)
    history = _expand_summaries(view, request, history, limits.room * share)
    return attrs.evolve(layout, history=history)


def preface(
    notes: list[Note], history: Sequence[RenderedItem], renderer: Renderer
) -> list[NeutralMessage]:
    """Return what we put between the system prompt and the history."""
    if notes:
        return [injected_message(markup.notes(notes))]
    first = next((item.messages[0] for item in history if item.messages), None)
    if renderer.format.opener and first and first.role == "assistant":
        return [injected_message(renderer.format.opener)]
    return []


def _fit_notes(
    notes: list[Note], history: list[RenderedItem], room: int, renderer: Renderer
) -> list[Note]:
    """Return the pinned notes whole if any history fits beside them, or else in half the room."""

    def cost(shown: list[Note]) -> int:
        return renderer.cost(preface(shown, history, renderer))

    if not notes or cost(notes) + total(history) <= room:
        return notes
    spare = room - fitting.minimum(history, renderer)
    return notes if cost(notes) <= spare else display.shortened(notes, min(spare, room // 2), cost)


def _expand_summaries(
    view: View, request: ContextRequest, history: list[RenderedItem], room: float
) -> list[RenderedItem]:
    """Put the sources back for summaries made for a smaller budget, newest first, while they fit.

    Those made for this budget stay, or each context would undo the last compaction.
    """
    index, spare = view.project(ConversationIndex), room - total(history)
    older, newer = list(history), list[RenderedItem]()
    while older and spare >= 0:
        item = older.pop()
        if not item.summary or item.summary.budget >= request.budget:
            newer.append(item)
            continue
        sources = view.records(view.seq(index.newest(id)) for id in item.summary.sources)
        opened = request.renderer.items(sources)
        speaks_first = not older and request.renderer.cost(preface([], opened, request.renderer))
        spare -= total(opened) + speaks_first - item.tokens
        older += opened if spare >= 0 else [item]
    return older + newer[::-1]


def _check_minimum(layout: Layout, request: ContextRequest, fixed: int) -> None:
    minimum = fixed + fitting.minimum(layout.history, request.renderer)
    if request.budget >= minimum:
        return
    system = total(layout.system)
    needs = {
        "the system prompt": system,
        "the pinned notes" if layout.notes else "framing": fixed - system,
        "the history at its shortest": minimum - fixed,
    }
    listed = ", ".join(f"{tokens:,} for {what}" for what, tokens in needs.items() if tokens)
    unpin = ", or unpin some notes" if layout.notes else ""
    raise BudgetTooSmall(
        f"The conversation {request.conversation!r} needs {minimum:,} tokens ({listed}), but the "
        f"budget is {request.budget:,}. Pass budget={minimum} or more{unpin}.",
        minimum,
    )
