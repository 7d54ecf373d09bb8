"""The steps of `Conversation.context`: extend the last context if that fits, or start afresh."""

from collections.abc import Sequence
from functools import cached_property, partial

import attrs

from lossless_memory import tracing
from lossless_memory.context import extension, snapshots
from lossless_memory.context.compaction.background import Background
from lossless_memory.context.compaction.compactor import Compaction, Compactor, joined
from lossless_memory.context.compaction.summary_writer import worst
from lossless_memory.context.draft import Draft, Opening
from lossless_memory.context.evidence.queries import OpenRequest, open_request
from lossless_memory.context.evidence.search import search
from lossless_memory.context.evidence.selection import Choice, Selector, Shown
from lossless_memory.context.prompt import blocks, fitting, preface, thinking
from lossless_memory.context.prompt.blocks import Recalled
from lossless_memory.context.prompt.layout import Layout, Position, unseen, whole_ids
from lossless_memory.context.prompt.render import RenderedItem, total
from lossless_memory.context.recent import RecentContexts, Sent
from lossless_memory.context.request import ContextRequest, with_profile
from lossless_memory.context.result import Context
from lossless_memory.errors import StoreError
from lossless_memory.history.index import ConversationIndex

_THINKING_HEADROOM = 0.25, 0.4  # The least and the most of the room that is kept for a tool loop.
_LOOP_HEADROOM = 0.2
_LEAST_PROFILE_SHARE = 0.25  # Of its usual size, when it gives way to a request's evidence.


@attrs.frozen
class _Built:
    """A draft, the context that it extends if any, and what was done to make it."""

    draft: Draft
    position: Position
    base: Sent | None = None
    choice: Choice | None = None
    compaction: Compaction = attrs.field(factory=Compaction)
    is_up_to_date: bool = True


def build_context(compactor: Compactor, background: Background, request: ContextRequest) -> Context:
    with tracing.span("context", budget=request.budget) as span:
        context = _Builder(compactor, background, request).build()
        span.update(tokens=context.tokens, messages=len(context.messages))
        span["recalled"] = len(context.recalled)
        return context


class _Builder:
    """Builds one context."""

    def __init__(
        self, compactor: Compactor, background: Background, request: ContextRequest
    ) -> None:
        self._compactor, self._background, self._request = compactor, background, request
        self._services, self._journal = compactor.services, compactor.journal
        self._renderer = request.renderer
        self._forgotten = extension.count_forgotten(self._services.shared)
        with self._journal.read() as view:
            # Taken first: a `forget` during the build drops it, with all that we then put in it.
            self._recent = RecentContexts.of(view)
            stored = view.project(ConversationIndex).history(request.conversation)
            self._open: OpenRequest | None = open_request(view, stored)
            self._answered = snapshots.last_answered(view, stored, request)
            self._started = now = self._journal.now()
        if request.query is True and self._open:
            now = self._open.at
        self._now = self._renderer.local(request.search.as_of or now)
        self._asked = request.asked(self._open.id if self._open else None)

    def build(self) -> Context:
        built = self._extend() or self._start_afresh()
        failures = self._summarize_later(built)
        errors = self._record(built)
        return self._report(built, failures, errors)

    @cached_property
    def _selector(self) -> Selector:
        """The search runs at most once, and not in the steps of a tool loop."""
        services, request, running = self._services, self._request, bool(self._answered)
        evidence = search(services, request, self._open, self._now, running=running)
        return Selector(services, request, evidence)

    def _extend(self) -> _Built | None:
        """Add the new turns to the last context, and a block for a new request, if they fit."""
        found = self._answered and extension.find(self._services, self._request, self._answered)
        if found is None:
            return None
        base, in_loop = found.base.draft, found.in_tool_loop
        room = self._request.budget - base.opening_tokens
        turns = [self._excerpt_if_over(turn, room) for turn in found.turns]
        spare = self._request.budget - base.tokens - total(turns)
        if not in_loop and (base.thinks or thinking.sends_thinking(turns, self._renderer)):
            spare -= int(room * _thinking_headroom([*base.history, *turns], room))
        if spare < 0:
            return None
        choice = None
        if self._open and any(turn.records[0].id == self._open.id for turn in turns):
            shown = Shown(base.seen | whole_ids(turns), base.opening.profile, base.recalled)
            choice = self._choose(shown, self._open.id, spare, base.remembers)
            if choice.shortage:
                return None
        elif self._request.query and not self._is_searched(base, in_loop):
            return None
        draft = base.extended(turns, choice.blocks if choice else (), self._digests(turns))
        return _Built(draft, found.position, found.base, choice, is_up_to_date=not in_loop)

    def _excerpt_if_over(self, turn: RenderedItem, room: int) -> RenderedItem:
        """A turn that no context could hold whole is no reason to start afresh."""
        if turn.tokens <= room:
            return turn
        return self._renderer.excerpt(turn, fitting.Limits(room, 0, self._compactor.config).excerpt)

    def _is_searched(self, base: Draft, in_tool_loop: bool) -> bool:
        """Tell whether a draft's last block answers this call's query too."""
        same = bool(base.recalled) and base.recalled[-1].asked == self._asked
        return same and (in_tool_loop or self._request.query is True)

    def _start_afresh(self) -> _Built:
        """Drop the earlier blocks, summarize if need be, and choose the profile and hits anew."""
        self._request = with_profile(self._services, self._request)
        skimmed = self._compactor.skim(self._request, use_model=self._waits_for_model)
        layout, compaction = self._compact(self._compactor.layout(self._request))
        history = fitting.squeeze(layout.history, layout.limits, self._renderer)
        layout = attrs.evolve(layout, history=history)
        opening, choice = self._fill(layout)
        draft = Draft.of(self._request, opening, history, choice.blocks, self._digests(history))
        return _Built(draft, layout.position, None, choice, joined(skimmed, compaction))

    def _compact(self, layout: Layout) -> tuple[Layout, Compaction]:
        """Verbatim text gets the whole room, unless recalled text or a tool loop needs some."""
        share = 1.0
        if thinking.sends_thinking(layout.history, self._renderer):
            share -= _thinking_headroom(layout.history, layout.limits.room)
        if self._request.query and not self._in_background and not self._holds_all(layout, share):
            share *= self._compactor.config.threshold
        if layout.fits(share):
            return layout, Compaction()
        return self._compactor.compact(
            attrs.evolve(self._request, share=share), use_model=self._waits_for_model
        )

    def _holds_all(self, layout: Layout, share: float) -> bool:
        """Tell whether the history fits without a summary, and every hit beside it."""
        spare = int(layout.limits.room * share) - total(layout.history)
        if spare < 0 or any(item.summary for item in layout.history):
            return False
        choice = self._choose(Shown(layout.seen), None, spare, remembers=False)
        return all(each.reason != "no_room" for each in choice.left_out)

    def _fill(self, layout: Layout) -> tuple[Opening, Choice]:
        """Share the tokens that the history leaves between the profile and the hits."""
        request, renderer, seen = self._request, self._renderer, layout.seen
        free = layout.limits.room + layout.profile_room - total(layout.history)
        headroom = int(layout.limits.room * self._headroom(layout))
        before = _place_of_block(layout.history)
        date_tokens = renderer.cost(
            blocks.recalled(Recalled("", before, self._now.date()), renderer)
        )
        entries = unseen(request.profile, seen)

        def fill(profile_room: int) -> tuple[Opening, Choice]:
            profile = preface.fit_profile(entries, profile_room, renderer)
            opening = Opening(
                system=layout.system,
                notes=layout.notes,
                profile=profile,
                profile_room=profile_room,
                profile_left_out=max(sum(bool(e.weight) for e in entries) - len(profile), 0),
                head=layout.position.head,
            )
            left = free - preface.profile_cost(profile, renderer)
            room = max(left - headroom, min(left, date_tokens))
            remembers = opening.remembers(request, layout.history)
            return opening, self._choose(Shown(seen, profile), before, room, remembers)

        usual = min(request.profile_tokens, free) - date_tokens
        opening, choice = fill(usual)
        if choice.shortage and opening.profile:
            size = preface.profile_cost(opening.profile, renderer)
            return fill(max(size - choice.shortage, int(size * _LEAST_PROFILE_SHARE)))
        return opening, choice

    def _headroom(self, layout: Layout) -> float:
        """Return the share of the room that recalled text leaves free for a tool loop."""
        history = layout.history
        has_replied = any(m.role == "assistant" for item in history for m in item.messages)
        may_think = self._renderer.format.binds_thinking and not has_replied
        if may_think or thinking.sends_thinking(history, self._renderer):
            return _thinking_headroom(history, layout.limits.room)
        return _LOOP_HEADROOM if history and history[-1].calls_tools else 0.0

    def _choose(self, shown: Shown, before: str | None, room: int, remembers: bool) -> Choice:
        """Return the block for the open request: the date, and the hits that `room` allows."""
        empty = Recalled(self._asked, before, self._now.date())
        return self._selector.choose(shown, empty, room, remembers)

    def _digests(self, items: Sequence[RenderedItem]) -> dict[str, str]:
        with self._journal.read(refresh=False) as view:
            return snapshots.digests(view, items, self._renderer.format.name)

    @property
    def _in_background(self) -> bool:
        return self._compactor.config.background and bool(self._compactor.summarizer.models)

    @property
    def _waits_for_model(self) -> bool:
        return self._request.compact and not self._in_background

    def _summarize_later(self, built: _Built) -> Compaction:
        """In background mode, start the model's work that is due, and report what has failed."""
        request, draft = self._request, built.draft
        if request.dry_run or not self._in_background:
            return Compaction()
        key = self._journal.scope, request.conversation
        failures = self._background.take_failures(key)
        room = request.budget - draft.opening_tokens
        crowded = total(draft.history) > room * self._compactor.config.threshold
        if request.compact and (built.compaction.summaries or crowded):
            job = partial(self._compactor.catch_up, with_profile(self._services, request))
            self._background.submit(key, job)
        return failures

    def _record(self, built: _Built) -> dict[str, str]:
        """Note what the reply will be made with, and return the error if that fails.

        The snapshot is stored at once if the reply may think. Otherwise it waits for the reply.
        """
        request, draft = self._request, built.draft
        if request.dry_run:
            return {}
        at_once = draft.thinks or self._renderer.format.binds_thinking
        with self._journal.read(refresh=False) as view:
            base = built.base and (built.base.draft, built.base.snapshot)
            id, new = snapshots.account_for(view, draft, built.position, base, self._journal.now())
            checked = self._started if built.is_up_to_date else None
            sent = Sent(draft, id, built.position, self._forgotten, checked)
            self._recent.keep(request.conversation, sent, built.base)
            self._recent.defer(request, None if at_once else new)
        try:
            if new and at_once:
                self._journal.commit(lambda _: [new])
        except StoreError as error:
            return {"snapshot": f"The reply's thinking may not be sent back correctly: {error}"}
        return {}

    def _report(self, built: _Built, background: Compaction, errors: dict[str, str]) -> Context:
        draft, choice = built.draft, built.choice
        context, compaction = draft.context(), joined(built.compaction, background)
        attempted = dict(compaction.attempted)
        errors = {**context.errors, **compaction.errors, **errors}
        if choice:
            for found in self._selector.evidence.searches:
                attempted = worst(attempted, found.attempted)
                errors |= found.errors
        is_current = draft.recalled and draft.recalled[-1].asked == self._asked
        hits = draft.recalled[-1].hits if is_current else ()
        return attrs.evolve(
            context,
            recalled=tuple(sorted(hits, key=lambda hit: -hit.score)),
            left_out=tuple(choice.left_out) if choice else (),
            attempted=attempted,
            errors=errors,
        )


def _place_of_block(history: Sequence[RenderedItem]) -> str | None:
    """Return the id of the open request, or else of the last turn, or None if there is neither."""
    request = next((item for item in history if item.is_open_request), None)
    if request:
        return request.records[0].id
    return history[-1].records[0].id if history and not history[-1].summary else None


def _thinking_headroom(history: Sequence[RenderedItem], room: int) -> float:
    """Return the share of the room that the next tool loop may need, going by those before."""
    longest = run = 0
    for item in history:
        run = run + item.tokens if item.calls_tools else 0
        longest = max(longest, run)
    least, most = _THINKING_HEADROOM
    return min(max(1.25 * longest / max(room, 1), least), most)
