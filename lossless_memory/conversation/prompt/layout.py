"""A conversation as it stands, measured against one budget."""

from collections.abc import Sequence
from datetime import datetime

import attrs

from lossless_memory.config import CompactionConfig
from lossless_memory.conversation.history import Log
from lossless_memory.conversation.prompt import fitting, markup
from lossless_memory.conversation.prompt.render import Piece, Typesetter, total
from lossless_memory.errors import BudgetTooSmall
from lossless_memory.formats import anthropic
from lossless_memory.journal.view import View
from lossless_memory.messages.content import Json
from lossless_memory.notes import display, state
from lossless_memory.records.notes import Note


@attrs.frozen
class Window:
    """What a caller asks for: this conversation, in this many tokens, in this shape."""

    conversation: str
    budget: int
    typesetter: Typesetter


@attrs.frozen
class Layout:
    """The pinned system messages and notes, and the `history` that must share `limits.room`."""

    system: list[Piece]
    notes: list[Note]
    history: list[Piece]
    limits: fitting.Limits

    def fits(self, share: float = 1.0) -> bool:
        return total(self.history) <= self.limits.room * share


def lay_out(
    view: View, window: Window, config: CompactionConfig, now: datetime, share: float
) -> Layout:
    """Cover the active branch, as verbatim as `share` of the room allows without summarizing."""
    log, typesetter = view.project(Log), window.typesetter
    thread = log.thread(window.conversation)
    leading = view.records(slot.seq for slot in thread.live[: thread.pinned])
    system = attrs.evolve(typesetter, format="openai").pieces(leading)
    history = typesetter.pieces(view.records(map(view.seq, log.cover(thread))))
    notes = _fitted(state.pinned(view, now), history, window.budget - total(system), typesetter)
    fixed = total(system) + typesetter.cost(preface(notes, history, typesetter))
    limits = fitting.Limits(window.budget - fixed, typesetter.stub_tokens(), config, share)
    layout = Layout(system, notes, history, limits)
    if not layout.fits():
        _check_minimum(layout, window, fixed)
    if not layout.fits(share):
        history = fitting.excerpt_oversized(history, limits, typesetter)
    return attrs.evolve(layout, history=_reopen(view, window, history, limits.room * share))


def preface(notes: list[Note], history: Sequence[Piece], typesetter: Typesetter) -> list[Json]:
    """Return what we put between the system prompt and the history."""
    if notes:
        return [typesetter.aside(markup.notes(notes))]
    first = next((piece.messages[0] for piece in history if piece.messages), None)
    if typesetter.format == "anthropic" and first and first["role"] == "assistant":
        return [typesetter.aside(anthropic.OPENER)]
    return []


def _fitted(
    notes: list[Note], history: list[Piece], room: int, typesetter: Typesetter
) -> list[Note]:
    """Return the pinned notes whole if any history fits beside them, or else in half the room."""

    def cost(shown: list[Note]) -> int:
        return typesetter.cost(preface(shown, history, typesetter))

    if not notes or cost(notes) + total(history) <= room:
        return notes
    spare = room - fitting.minimum(history, typesetter)
    return notes if cost(notes) <= spare else display.shortened(notes, min(spare, room // 2), cost)


def _reopen(view: View, window: Window, history: list[Piece], room: float) -> list[Piece]:
    """Put the sources back for summaries made for a smaller budget, newest first, while they fit.

    Those made for this budget stay, or each context would undo the last compaction.
    """
    log, spare = view.project(Log), room - total(history)
    older, newer = list(history), list[Piece]()
    while older and spare >= 0:
        piece = older.pop()
        if not piece.summary or piece.summary.budget >= window.budget:
            newer.append(piece)
            continue
        sources = view.records(view.seq(log.newest(id)) for id in piece.summary.sources)
        opened = window.typesetter.pieces(sources)
        speaks_first = not older and window.typesetter.cost(preface([], opened, window.typesetter))
        spare -= total(opened) + speaks_first - piece.tokens
        older += opened if spare >= 0 else [piece]
    return older + newer[::-1]


def _check_minimum(layout: Layout, window: Window, fixed: int) -> None:
    minimum = fixed + fitting.minimum(layout.history, window.typesetter)
    if window.budget >= minimum:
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
        f"The conversation {window.conversation!r} needs {minimum:,} tokens ({listed}), but the "
        f"budget is {window.budget:,}. Pass budget={minimum} or more{unpin}.",
        minimum,
    )
