"""The steps of `Conversation.context`: search, compact, fill the spare room, and assemble."""

from collections.abc import Sequence
from functools import partial

import attrs

from lossless_memory import tracing
from lossless_memory.context import snapshots
from lossless_memory.context.assembly import Context, Draft, assemble
from lossless_memory.context.compaction.background import Background
from lossless_memory.context.compaction.compactor import Compaction, Compactor, joined
from lossless_memory.context.compaction.summary_writer import worst
from lossless_memory.context.prompt import fitting, preface, recalled, thinking
from lossless_memory.context.prompt.layout import ContextRequest, Layout, lay_out
from lossless_memory.context.prompt.render import total
from lossless_memory.context.relevance import Relevance
from lossless_memory.context.searches import search
from lossless_memory.context.snapshots import SnapshotIndex
from lossless_memory.errors import BudgetTooSmall, NotFound, StoreError
from lossless_memory.facts.profile import ProfileEntry
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.display import keyed
from lossless_memory.recall.results import Hit, Recall

_HEADROOM = 0.25, 0.4  # The least and the most of the room that is left for a tool loop.
_LOOP_STEPS = 5


@attrs.frozen
class ContextBuilder:
    """Builds one context. `query` is a text, or True for the conversation's open request."""

    compactor: Compactor
    background: Background
    request: ContextRequest
    query: str | bool = False
    relevance: Relevance = attrs.field(factory=Relevance)
    compact: bool = True

    @property
    def _journal(self) -> Journal:
        return self.compactor.journal

    def build(self) -> Context:
        with tracing.span("context", budget=self.request.budget) as span:
            context = self._build()
            span.update(tokens=context.tokens, messages=len(context.messages))
            span["recalled"] = len(context.recalled)
            return context

    def _build(self) -> Context:
        layout = self.compactor.layout(self.request)
        thinks = thinking.sends_thinking(layout.history, self.request.renderer)
        writes = not self.request.dry_run
        if thinks and writes and snapshots.save_deferred(self._journal, self.request.conversation):
            layout = self.compactor.layout(self.request)
        if thinks and (held := self._held(layout)):
            return self._finish(held, thinks, Compaction(), ())
        searches: Sequence[Recall] = ()
        if self.query:
            searches = search(
                self.compactor.services, self.request, layout, self.query, self.relevance
            )
        layout, compaction = self._compact(layout, searches, thinks)
        draft = assemble(self.request, *self._fill(layout, searches, thinks))
        return self._finish(draft, thinks, compaction, searches)

    def _held(self, layout: Layout) -> Draft | None:
        """In a tool loop with thinking, extend the context that the thinking was made with.

        Returns None if that no longer fits, or if a part of it was forgotten.
        """
        loop = [item for item in layout.tool_loop if thinking.has_thinking(item.messages)]
        if not loop:
            return None
        last, config = loop[-1].records[0].id, self.compactor.config
        for share in (1.0, config.threshold):  # The share decides which turns are excerpts.
            request = attrs.evolve(self.request, share=share, profile=())
            try:
                with self._journal.read() as view:
                    held = snapshots.governing(
                        view, request.conversation, last, request.renderer.format.name
                    )
                    layout = lay_out(view, request, config, self._journal.now(), held)
                    profile = snapshots.profile_entries(view, held, self.request.profile)
                hits = snapshots.hits(self._journal, self.compactor.services.shared, held)
            except (NotFound, BudgetTooSmall):
                return None
            draft = assemble(request, layout, profile, hits)
            if draft.context.tokens <= request.budget and last not in draft.prefix.dropped:
                return draft
        return None

    def _compact(
        self, layout: Layout, searches: Sequence[Recall], thinks: bool
    ) -> tuple[Layout, Compaction]:
        """Verbatim text gets the whole room, unless recalled text or a tool loop needs some."""
        compactor, config = self.compactor, self.compactor.config
        later = config.background and bool(compactor.summarizer.models)
        share = 1 - _headroom(layout) if thinks else 1.0
        if searches and not later and not self._holds_all(layout, searches, share):
            share *= config.threshold
        request, compaction = attrs.evolve(self.request, share=share), Compaction()
        if not layout.fits(share):
            layout, compaction = compactor.compact(request, use_model=self.compact and not later)
        if later and not request.dry_run:
            key = self._journal.scope, request.conversation
            compaction = joined(compaction, self.background.take_failures(key))
            if self.compact and (compaction.summaries or not layout.fits(config.threshold)):
                self.background.submit(key, partial(compactor.catch_up, request))
        return layout, compaction

    def _holds_all(self, layout: Layout, searches: Sequence[Recall], share: float) -> bool:
        """Tell whether the history fits without a summary, and every hit beside it."""
        if any(item.summary for item in layout.history):
            return False
        hits = self.relevance.select(*searches, seen=layout.seen)
        renderer = self.request.renderer
        tokens = total(layout.history) + renderer.cost(recalled.block(hits, renderer))
        return tokens <= layout.limits.room * share

    def _fill(
        self, layout: Layout, searches: Sequence[Recall], thinks: bool
    ) -> tuple[Layout, list[ProfileEntry], list[Hit]]:
        """Return the layout made to fit, with the profile and the hits that it has room for."""
        request, renderer, room = self.request, self.request.renderer, layout.limits.room
        history = fitting.squeeze(layout.history, layout.limits, renderer)
        layout = attrs.evolve(layout, history=history)
        # A statement enters the profile when it leaves the history: then the prefix changes anyway.
        seen = layout.seen
        unseen = (entry for entry in request.profile if entry.id not in seen)
        profile = (
            preface.fit_profile(unseen, layout.profile_room, renderer) if request.profile else []
        )
        hits = self.relevance.select(*searches, seen=seen)
        stated = {(entry.id, entry.text) for entry in profile}
        hits = [hit for hit in hits if (hit.id, keyed(hit.record, hit.text).strip()) not in stated]
        if not hits:
            return layout, profile, []
        used = layout.prompt_tokens + preface.cost(layout.notes, profile, history, renderer)
        spare = request.budget - used - total(history)
        may_think = renderer.format.binds_thinking and not any(
            m.role == "assistant" for i in history for m in i.messages
        )
        if thinks or may_think:
            spare -= int(room * _headroom(layout))
        chosen = recalled.fitting(hits, spare, renderer)
        if len(chosen) < len(hits) and layout.tool_loop:
            # Give way to the loop in a few large steps, since each one breaks the cache.
            chosen = recalled.fitting(hits, spare - spare % (room // _LOOP_STEPS + 1), renderer)
        return layout, profile, chosen

    def _finish(
        self, draft: Draft, thinks: bool, compaction: Compaction, searches: Sequence[Recall]
    ) -> Context:
        attempted, errors = (
            dict(compaction.attempted),
            {**draft.context.errors, **compaction.errors},
        )
        for found in searches:
            attempted = worst(attempted, found.attempted)
            errors |= found.errors
        try:
            if not self.request.dry_run:
                self._record(draft, at_once=thinks or self.request.renderer.format.binds_thinking)
        except StoreError as error:
            errors["snapshot"] = f"The reply's thinking may not be sent back correctly: {error}"
        return attrs.evolve(draft.context, attempted=attempted, errors=errors)

    def _record(self, draft: Draft, *, at_once: bool) -> None:
        """Note what the reply will be made with. Until a model thinks, memory is enough."""
        conversation = self.request.conversation
        with self._journal.read() as view:
            snapshot = draft.snapshot(view, self._journal.now())
            view.project(SnapshotIndex).defer(conversation, None if at_once else snapshot)
        if snapshot and at_once:
            self._journal.commit(lambda _: [snapshot])


def _headroom(layout: Layout) -> float:
    """Return the share of the room that the next tool loop may need, going by those before."""
    longest = run = 0
    for item in layout.history:
        run = run + item.tokens if item.calls_tools else 0
        longest = max(longest, run)
    least, most = _HEADROOM
    return min(max(1.25 * longest / max(layout.limits.room, 1), least), most)
