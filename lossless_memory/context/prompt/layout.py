"""Load the active branch of a conversation, and measure it against a budget."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import attrs

from lossless_memory.config import CompactionConfig
from lossless_memory.context.prompt import fitting, preface
from lossless_memory.context.prompt.render import RenderedItem, Renderer, total
from lossless_memory.context.snapshots import SnapshotIndex
from lossless_memory.errors import BudgetTooSmall
from lossless_memory.facts.notes import state
from lossless_memory.facts.profile import ProfileEntry
from lossless_memory.history.index import ConversationIndex, History
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import ContextSnapshot, Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.messages.formats.neutral import NeutralMessage, Text
from lossless_memory.messages.turns import embedded_prompt


@attrs.frozen
class ContextRequest:
    """What a caller asks for: this conversation, in this many tokens, in this shape."""

    conversation: str
    budget: int
    renderer: Renderer
    share: float = 1.0
    """The part of its room that history may take before it is compacted."""
    system: str | None = None
    profile: Sequence[ProfileEntry] = ()
    """The most important entry first."""
    profile_tokens: int = 0
    shared_notes: Sequence[Note] = ()
    """The pinned notes of the scopes that this one reads."""
    merge: bool = True
    """Whether our own text joins the user's messages beside it."""
    dry_run: bool = False


@attrs.frozen(kw_only=True)
class Layout:
    """The system prompt and pinned notes, and the `history` that must share `limits.room`."""

    system: list[RenderedItem]
    prompt: list[NeutralMessage]
    """The stored system messages, and the request's own."""
    prompt_tokens: int
    notes: list[Note]
    profile_room: int
    history: list[RenderedItem]
    limits: fitting.Limits
    head: int
    tip: str | None
    digests: Mapping[str, str]
    """That of the snapshot before each message, and under "" that of the one after the last."""

    @property
    def seen(self) -> set[str]:
        """The ids of the messages and notes that are shown in full."""
        whole = (item for item in (*self.system, *self.history) if item.is_whole)
        ids = {message.id for item in whole for message in item.originals}
        return ids.union(note.id for note in self.notes)

    @property
    def tool_loop(self) -> list[RenderedItem]:
        """The items since the open request, if the last of them called a tool."""
        if not self.history or not self.history[-1].calls_tools:
            return []
        requests = (n for n, item in enumerate(self.history) if item.is_open_request)
        return self.history[next(requests, -1) + 1 :]

    def fits(self, share: float = 1.0) -> bool:
        return total(self.history) <= self.limits.room * share


def lay_out(
    view: View,
    request: ContextRequest,
    config: CompactionConfig,
    now: datetime,
    held: ContextSnapshot | None = None,
) -> Layout:
    """Load the stored summaries and the turns after them. This writes no new summary.

    With `held`, the summaries and pinned notes are those of that snapshot.
    """
    stored = view.project(ConversationIndex).history(request.conversation)
    renderer, position = request.renderer, stored.open_request(view.record)
    shared = {note.id: note for note in request.shared_notes}
    pinned: list[Record] = [*state.pinned(view, now), *shared.values()]
    if held:
        pinned = [shared.get(id) or view.get(id) for id in held.notes]
    notes = [note for note in pinned if isinstance(note, Note)]
    layout = _measure(view, request, config, notes, _load(view, request, stored, position, held))
    history = layout.history
    if not layout.fits(request.share):
        if (protected := fitting.fit_open_request(history, layout.limits, renderer)) is None:
            layout = _measure(
                view, request, config, notes, _load(view, request, stored, None, held)
            )
        if not layout.fits():
            _check_minimum(layout, request)
        history = fitting.excerpt_oversized(protected or layout.history, layout.limits, renderer)
    if not held:
        history = _expand_summaries(view, request, history, layout.limits.room * request.share)
    return attrs.evolve(layout, history=history, digests=_digests(view, request, stored, history))


def _load(
    view: View,
    request: ContextRequest,
    stored: History,
    position: int | None,
    held: ContextSnapshot | None,
) -> list[RenderedItem]:
    """Return the history's items, with the open request at `position` kept out of summaries."""
    ids = view.project(ConversationIndex).cover(stored, position, held.summaries if held else None)
    items = request.renderer.items(view.records(map(view.seq, ids)))
    open_id = None if position is None else stored.live[position].id
    return [
        attrs.evolve(i, is_open_request=True) if i.records[0].id == open_id else i for i in items
    ]


def _measure(
    view: View,
    request: ContextRequest,
    config: CompactionConfig,
    pinned: list[Note],
    history: list[RenderedItem],
) -> Layout:
    stored, renderer = (
        view.project(ConversationIndex).history(request.conversation),
        request.renderer,
    )
    system = renderer.items(view.records(ref.seq for ref in stored.live[: stored.system_count]))
    prompt = [message for item in system for message in item.messages]
    if stored.live and not system and isinstance(first := view.record(stored.live[0].seq), Message):
        prompt = embedded_prompt(first)
    if request.system:
        prompt.append(NeutralMessage("system", (Text(request.system),)))
    prompt_tokens = renderer.format.system_cost(prompt, renderer.count)
    room = request.budget - prompt_tokens
    notes = preface.fit_notes(pinned, history, room, renderer)
    room -= preface.cost(notes, (), history, renderer)
    profile = preface.profile_room(request.profile, request.profile_tokens, history, room, renderer)
    return Layout(
        system=system,
        prompt=prompt,
        prompt_tokens=prompt_tokens,
        notes=notes,
        profile_room=profile,
        history=history,
        limits=fitting.Limits(room - profile, renderer.stub_tokens(), config, request.share),
        head=view.head,
        tip=stored.tip,
        digests={},
    )


def _digests(
    view: View, request: ContextRequest, stored: History, history: list[RenderedItem]
) -> dict[str, str]:
    index, name = view.project(SnapshotIndex), request.renderer.format.name
    found = {"": index.find(stored.tip or request.conversation, view.head + 1, name)}
    for item in history:
        for first in item.originals[:1]:
            found[first.id] = index.find(
                first.parent or first.conversation, view.seq(first.id), name
            )
    return {id: snapshot.digest for id, snapshot in found.items() if snapshot}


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
        opener = 0 if older else preface.cost((), (), opened, request.renderer)
        spare -= total(opened) + opener - item.tokens
        older += opened if spare >= 0 else [item]
    return older + newer[::-1]


def _check_minimum(layout: Layout, request: ContextRequest) -> None:
    fixed = request.budget - layout.limits.room - layout.profile_room
    minimum = fixed + fitting.minimum(layout.history, request.renderer)
    if request.budget >= minimum:
        return
    needs = {
        "the system prompt": layout.prompt_tokens,
        "the pinned notes" if layout.notes else "framing": fixed - layout.prompt_tokens,
        "the history at its shortest": minimum - fixed,
    }
    listed = ", ".join(f"{tokens:,} for {what}" for what, tokens in needs.items() if tokens)
    unpin = ", or unpin some notes" if layout.notes else ""
    raise BudgetTooSmall(
        f"The conversation {request.conversation!r} needs {minimum:,} tokens ({listed}), but the "
        f"budget is {request.budget:,}. Pass budget={minimum} or more{unpin}.",
        minimum,
    )
