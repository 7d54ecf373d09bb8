"""What goes between the system prompt and the history: pinned notes, and the user's profile."""

from collections.abc import Iterable, Sequence
from functools import partial

from lossless_memory.context.prompt import fitting
from lossless_memory.context.prompt.render import RenderedItem, Renderer, injected_message, total
from lossless_memory.facts import profile
from lossless_memory.facts.profile import ProfileEntry
from lossless_memory.history import markup
from lossless_memory.journal.records import display
from lossless_memory.journal.records.notes import Note
from lossless_memory.messages.formats.neutral import NeutralMessage


def messages(
    notes: Sequence[Note],
    entries: Sequence[ProfileEntry],
    history: Sequence[RenderedItem],
    renderer: Renderer,
) -> list[NeutralMessage]:
    """Return the blocks, or without any the opener that some formats need before a reply."""
    blocks = [markup.notes(renderer.block_id(notes[0].id), notes)] if notes else []
    if entries:
        blocks.append(markup.profile(renderer.block_id(entries[0].id), map(str, entries)))
    first = next((item.messages[0] for item in history if item.messages), None)
    if not blocks and renderer.format.opener and first and first.role == "assistant":
        blocks.append(renderer.format.opener)
    return [injected_message(text) for text in blocks]


def cost(
    notes: Sequence[Note],
    entries: Sequence[ProfileEntry],
    history: Sequence[RenderedItem],
    renderer: Renderer,
) -> int:
    return sum(renderer.cost([message]) for message in messages(notes, entries, history, renderer))


def fit_notes(
    notes: list[Note], history: list[RenderedItem], room: int, renderer: Renderer
) -> list[Note]:
    """Return the pinned notes whole if any history fits beside them, or else in half the room."""

    def tokens(shown: list[Note]) -> int:
        return cost(shown, (), history, renderer)

    if not notes or tokens(notes) + total(history) <= room:
        return notes
    spare = room - fitting.minimum(history, renderer)
    if tokens(notes) <= spare:
        return notes
    return display.shortened(notes, min(spare, room // 2), tokens)


def fit_profile(
    ranked: Iterable[ProfileEntry], room: int, renderer: Renderer
) -> list[ProfileEntry]:
    """Return the most important entries whose block fits `room`, oldest first."""
    left = max(room - _empty_block(renderer), 0)
    entries = profile.fitting(ranked, left, partial(_line, renderer))
    while entries and cost((), entries, (), renderer) > room:
        del entries[0]  # A tokenizer need not count a whole as the sum of its lines.
    return entries


def _empty_block(renderer: Renderer) -> int:
    return renderer.cost([injected_message(markup.profile(markup.ANY_ID, []))])


def _line(renderer: Renderer, entry: ProfileEntry) -> int:
    return renderer.count(f"- {markup.escape(markup.indent(str(entry)))}\n")


def profile_room(
    ranked: Sequence[ProfileEntry],
    wanted: int,
    history: list[RenderedItem],
    room: int,
    renderer: Renderer,
) -> int:
    """Return the tokens to set aside for the profile. A history that needs it keeps half."""
    if ranked and wanted + total(history) > room:
        kept = min(total(history), max(room // 2, fitting.minimum(history, renderer)))
        wanted = min(wanted, room - kept)
    entries = fit_profile(ranked, wanted, renderer) if ranked else []
    return _empty_block(renderer) + sum(_line(renderer, e) for e in entries) if entries else 0
