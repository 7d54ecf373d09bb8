"""Load the active branch of a conversation, and measure it against a budget."""

from collections.abc import Container, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import attrs

from lossless_memory.config import CompactionConfig
from lossless_memory.context.prompt import fitting, preface
from lossless_memory.context.prompt.render import RenderedItem, Renderer, total
from lossless_memory.context.request import ContextRequest
from lossless_memory.errors import BudgetTooSmall
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.facts.status import Facts
from lossless_memory.history.index import ConversationIndex, History
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.messages.formats.neutral import NeutralMessage, Text
from lossless_memory.messages.turns import embedded_prompt


class Position(NamedTuple):
    """Where a conversation stood: its last message, how many are live, and the journal's head."""

    tip: str | None
    length: int
    head: int

    @classmethod
    def of(cls, view: View, stored: History) -> "Position":
        return cls(stored.tip, len(stored.live), view.head)


@attrs.frozen
class SystemPrompt:
    """`messages` has the stored system messages, which are `items`, and then the request's own."""

    items: list[RenderedItem]
    messages: list[NeutralMessage]
    tokens: int


@attrs.frozen(kw_only=True)
class Layout:
    """The system prompt and pinned notes, and the `history` that must fit `limits.room`."""

    system: SystemPrompt
    notes: list[Note]
    profile_room: int
    """The tokens that are set aside for the profile."""
    history: list[RenderedItem]
    limits: fitting.Limits
    position: Position

    @property
    def seen(self) -> set[str]:
        """The ids of the messages and notes that are shown in full."""
        return whole_ids([*self.system.items, *self.history]).union(n.id for n in self.notes)

    def fits(self, share: float = 1.0, expected: int = 0) -> bool:
        """Tell whether the history, with `expected` more tokens, is within a share of its room."""
        return total(self.history) + expected <= self.limits.room * share


def whole_ids(items: Iterable[RenderedItem]) -> set[str]:
    return {message.id for item in items if item.is_whole for message in item.originals}


def unseen(entries: Iterable[ProfileEntry], seen: Container[str]) -> list[ProfileEntry]:
    """Return the entries whose messages the history does not show already."""
    return [entry for entry in entries if entry.id not in seen]


def pinned_notes(view: View, request: ContextRequest, now: datetime) -> list[Note]:
    return [*Facts(view, now).pinned_notes(), *request.shared_notes]


def system_prompt(view: View, stored: History, request: ContextRequest) -> SystemPrompt:
    renderer = request.renderer
    items = renderer.items(view.records(ref.seq for ref in stored.live[: stored.system_count]))
    messages = [message for item in items for message in item.messages]
    if stored.live and not items:
        first = view.record(stored.live[0].seq)
        messages = embedded_prompt(first) if isinstance(first, Message) else []
    if request.system:
        messages.append(NeutralMessage("system", (Text(request.system),)))
    return SystemPrompt(items, messages, renderer.format.system_cost(messages, renderer.count))


def lay_out(view: View, request: ContextRequest, config: CompactionConfig, now: datetime) -> Layout:
    """Load the stored summaries and the turns after them. This writes no new summary."""
    stored = view.project(ConversationIndex).history(request.conversation)
    renderer, pinned = request.renderer, pinned_notes(view, request, now)
    system = system_prompt(view, stored, request)

    def measure(history: list[RenderedItem]) -> Layout:
        room = request.budget - system.tokens
        notes = preface.fit_notes(pinned, history, room, renderer)
        room -= preface.notes_cost(notes, history, renderer)
        profile_room = _profile_room(request, history, room)
        return Layout(
            system=system,
            notes=notes,
            profile_room=profile_room,
            history=history,
            limits=fitting.Limits(
                room - profile_room,
                renderer.stub_tokens(),
                config,
                request.share,
                bool(request.query),
            ),
            position=Position.of(view, stored),
        )

    layout = measure(_load(view, stored, stored.open_request(view.record), renderer))
    history = layout.history
    if not layout.fits(request.share):
        protected = fitting.fit_open_request(history, layout.limits, renderer)
        if protected is None:  # The budget is too small to keep the request out of the summaries.
            layout = measure(_load(view, stored, None, renderer))
        if not layout.fits():
            _check_minimum(layout, request)
        history = fitting.excerpt_oversized(protected or layout.history, layout.limits, renderer)
    history = _expand_summaries(view, request, history, layout.limits.room * request.share)
    return attrs.evolve(layout, history=history)


def _load(
    view: View, stored: History, position: int | None, renderer: Renderer
) -> list[RenderedItem]:
    """Return the history's items, with the open request at `position` kept out of summaries."""
    ids = view.project(ConversationIndex).cover(stored, position)
    items = renderer.items(view.records(map(view.seq, ids)))
    if position is not None:
        for n in reversed(range(len(items))):
            if items[n].holds(stored.live[position].id):
                items[n] = attrs.evolve(items[n], is_open_request=True)
                break
    return items


def _profile_room(request: ContextRequest, history: list[RenderedItem], room: int) -> int:
    """Return the tokens to set aside for the profile. A history that needs it keeps half the room.

    While the whole history fits, the statements in it need no second place.
    """
    if not request.profile:
        return 0
    renderer, wanted, used = request.renderer, request.profile_tokens, total(history)

    def cost(entries: Sequence[ProfileEntry], tokens: int) -> int:
        return preface.profile_cost(preface.fit_profile(entries, tokens, renderer), renderer)

    if used <= room and not any(item.summary for item in history):
        needed = cost(unseen(request.profile, whole_ids(history)), wanted)
        if used <= (room - needed) * request.share:
            return needed
    kept = min(used, max(room // 2, fitting.minimum(history, renderer)))
    return cost(request.profile, min(wanted, room - kept))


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
        opener = 0 if older else preface.notes_cost((), opened, request.renderer)
        spare -= total(opened) + opener - item.tokens
        older += opened if spare >= 0 else [item]
    return older + newer[::-1]


def _check_minimum(layout: Layout, request: ContextRequest) -> None:
    fixed = request.budget - layout.limits.room - layout.profile_room
    minimum = fixed + fitting.minimum(layout.history, request.renderer)
    if request.budget >= minimum:
        return
    needs = {
        "the system prompt": layout.system.tokens,
        "the pinned notes" if layout.notes else "framing": fixed - layout.system.tokens,
        "the history at its shortest": minimum - fixed,
    }
    listed = ", ".join(f"{tokens:,} for {what}" for what, tokens in needs.items() if tokens)
    unpin = ", or unpin some notes" if layout.notes else ""
    raise BudgetTooSmall(
        f"The conversation {request.conversation!r} needs {minimum:,} tokens ({listed}), but the "
        f"budget is {request.budget:,}. Pass budget={minimum} or more{unpin}.",
        minimum,
    )
