"""How much of the pinned notes and the profile goes between the system prompt and the history."""

from collections.abc import Sequence

from lossless_memory.context.prompt import blocks, fitting
from lossless_memory.context.prompt.render import RenderedItem, Renderer, injected_message, total
from lossless_memory.facts import entries
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.journal.records import display
from lossless_memory.journal.records.notes import Note
from lossless_memory.messages.formats.neutral import NeutralMessage


def opener(history: Sequence[RenderedItem], renderer: Renderer) -> list[NeutralMessage]:
    """Return what some formats need before a history that the assistant begins."""
    first = next((item.messages[0] for item in history if item.messages), None)
    if renderer.format.opener and first and first.role == "assistant":
        return [injected_message(renderer.format.opener)]
    return []


def notes_cost(notes: Sequence[Note], history: Sequence[RenderedItem], renderer: Renderer) -> int:
    """Return the tokens of the pinned notes, or without any those of the opener."""
    return renderer.cost(blocks.notes(notes, renderer) or opener(history, renderer))


def fit_notes(
    notes: list[Note], history: list[RenderedItem], room: int, renderer: Renderer
) -> list[Note]:
    """Return the pinned notes whole if any history fits beside them, or else in half the room."""

    def tokens(shown: list[Note]) -> int:
        return notes_cost(shown, history, renderer)

    if not notes or tokens(notes) + total(history) <= room:
        return notes
    spare = room - fitting.minimum(history, renderer)
    if tokens(notes) <= spare:
        return notes
    return display.shortened(notes, min(spare, room // 2), tokens)


def profile_cost(entries: Sequence[ProfileEntry], renderer: Renderer) -> int:
    return renderer.cost(blocks.profile(entries, renderer))


def count_left_out(ranked: Sequence[ProfileEntry], shown: int) -> int:
    """Return how many entries found no room. The weightless rest of a user's words are none."""
    return max(sum(entry.weight > 0 for entry in ranked) - shown, 0)


def fit_profile(
    ranked: Sequence[ProfileEntry], room: int, renderer: Renderer
) -> list[ProfileEntry]:
    """Return the weightiest entries whose block fits `room`, oldest first."""

    def take(tokens: int) -> list[ProfileEntry]:
        return entries.fitting(ranked, tokens, blocks.line_cost(renderer))

    return blocks.filled(room, take, lambda entries: profile_cost(entries, renderer))
