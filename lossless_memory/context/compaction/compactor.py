"""Summarize a conversation's older turns, and condense those summaries into higher ones."""

import threading
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

import attrs

from lossless_memory import tracing
from lossless_memory.config import CompactionConfig
from lossless_memory.context.compaction import backlog
from lossless_memory.context.compaction.summary_writer import SummaryWriter, worst
from lossless_memory.context.layout import Layout, lay_out
from lossless_memory.context.prompt import fitting
from lossless_memory.context.prompt.render import RenderedItem, Renderer, total
from lossless_memory.context.request import ContextRequest
from lossless_memory.context.services import ScopeServices
from lossless_memory.context.summarizers.fallback import FallbackSummarizer
from lossless_memory.errors import StoreError
from lossless_memory.history.index import ConversationIndex, is_request
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.leases import claimed
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES

_BACKGROUND_MESSAGES = 4
_Renew = Callable[[], object]
_UNCLAIMED = nullcontext(lambda: None)


@attrs.frozen(kw_only=True)
class Compaction:
    """What a compaction wrote, what the history cost before and after, and who was asked."""

    summaries: tuple[Summary, ...] = ()
    tokens_before: int = 0
    tokens_after: int = 0
    attempted: Mapping[str, str] = attrs.field(factory=dict)
    errors: Mapping[str, str] = attrs.field(factory=dict)


def joined(earlier: Compaction, later: Compaction) -> Compaction:
    """Return `earlier` with what `later` wrote and tried."""
    return attrs.evolve(
        earlier,
        summaries=earlier.summaries + later.summaries,
        attempted=worst(earlier.attempted, later.attempted),
        errors={**earlier.errors, **later.errors},
    )


def _task(earlier: Sequence[RenderedItem]) -> Message | None:
    """Return the open request if it is among these items, so that what follows is its tool loop."""
    said = next((item.originals for item in earlier if item.is_open_request), [])
    return next(filter(is_request, reversed(said)), None)


class _Overtaken(Exception):
    """While records were being summarized, one was forgotten, or another worker finished first."""


@attrs.frozen
class Compactor:
    """Compacts and repairs the conversations of one scope. No lock is held while it summarizes."""

    services: ScopeServices
    summarizer: FallbackSummarizer
    closing: threading.Event

    @property
    def journal(self) -> Journal:
        return self.services.journal

    @property
    def config(self) -> CompactionConfig:
        return self.services.config.compaction

    def skim(self, request: ContextRequest, *, use_model: bool) -> Compaction:
        """Summarize the old part of a bulk load from samples, unless a model is to read it all."""
        writer = SummaryWriter(self.summarizer, use_model=use_model)
        if writer.uses_model or request.dry_run:
            return Compaction()
        with self.journal.read(refresh=False) as view:
            stored = view.project(ConversationIndex).history(request.conversation)
            sizes = request.budget, self.config.leaf_tokens
            runs = list(backlog.sampled_runs(view, stored, *sizes, request.renderer))
        with suppress(_Overtaken):  # Then the usual compaction does what is left.
            writer.saved += self._commit([writer.skim(run, request) for run in runs])
        return self._finish(writer)

    def layout(self, request: ContextRequest) -> Layout:
        with self.journal.read() as view:
            return lay_out(view, request, self.config, self.journal.now())

    def compact(
        self,
        request: ContextRequest,
        *,
        use_model: bool,
        focus: str | None = None,
        expected: int = 0,
    ) -> tuple[Layout, Compaction]:
        """Summarize if the history, with `expected` more tokens, is over its share of the room."""
        layout = self.layout(request)
        before = total(layout.history)
        writer = SummaryWriter(self.summarizer, use_model=use_model, focus=focus)
        crowded = not layout.fits(request.share, expected)
        with tracing.span("compaction", tokens_before=before) as span:
            if crowded and fitting.next_run(layout.history, layout.limits, request.renderer):
                layout = self._summarize_under_lease(request, layout, writer, expected)
            done, after = self._finish(writer), total(layout.history)
            span.update(summaries=len(done.summaries), tokens_after=after)
        return layout, attrs.evolve(done, tokens_before=before, tokens_after=after)

    def catch_up(self, request: ContextRequest, focus: str | None = None) -> Compaction:
        """Compact ahead of need, and have the model rewrite the extracts that a context shows."""
        request = attrs.evolve(request, share=self.config.threshold)
        skimmed = self.skim(request, use_model=True)
        layout, done = self.compact(request, use_model=True, focus=focus)
        done = joined(done, skimmed)
        if any(summary.needs_repair for summary in done.summaries):  # The model has just failed.
            return done
        shown = (item.summary.id for item in layout.history if item.summary)
        repaired = self.repair(self._needing_repair_under(shown), focus)
        if repaired.summaries:
            done = attrs.evolve(done, tokens_after=total(self.layout(request).history))
        return joined(done, repaired)

    def _needing_repair_under(self, ids: Iterable[str]) -> list[str]:
        with self.journal.read() as view:
            index, found, pending = view.project(ConversationIndex), set(), list(ids)
            while pending:
                id = index.newest(pending.pop())
                if id in index.needing_repair:
                    found.add(id)
                    pending += view.get(id).sources
            return [id for id in index.needing_repair if id in found]

    def repair(self, ids: Sequence[str], focus: str | None = None) -> Compaction:
        """Have the model write extracted summaries again, as new records. List sources first."""
        writer = SummaryWriter(self.summarizer, use_model=True, focus=focus)
        with self._claim("repair", writer) if ids else _UNCLAIMED as renew:
            for id in ids:
                if writer.uses_model and not self.closing.is_set():
                    with suppress(_Overtaken):  # Then the extracted summary is gone too.
                        writer.saved += self._commit(self._rewrite(id, writer))
                    renew()
        return self._finish(writer)

    def _finish(self, writer: SummaryWriter) -> Compaction:
        saved = tuple(writer.saved)
        if saved:
            self.services.after_write()
        return Compaction(summaries=saved, attempted=writer.attempted, errors=writer.errors)

    def _summarize_under_lease(
        self, request: ContextRequest, layout: Layout, writer: SummaryWriter, expected: int
    ) -> Layout:
        if request.dry_run:
            history = self._summarize_runs(request, layout, writer, lambda: None)
            return attrs.evolve(layout, history=history)
        job = f"compact {zlib.crc32(request.conversation.encode())}"
        with self._claim(job, writer) as renew:
            if writer.uses_model:  # Whoever held the claim may have done the work.
                layout = self.layout(request)
            while not layout.fits(request.share, expected):
                try:
                    history = self._summarize_runs(request, layout, writer, renew)
                except _Overtaken:
                    layout = self.layout(request)
                else:
                    # What the next call will find, unless others have added too much meanwhile.
                    after = self.layout(request)
                    return after if after.fits() else attrs.evolve(layout, history=history)
        return layout

    def _summarize_runs(
        self, request: ContextRequest, layout: Layout, writer: SummaryWriter, renew: _Renew
    ) -> list[RenderedItem]:
        history, pending = list(layout.history), list[Summary]()
        while run := fitting.next_run(history, layout.limits, request.renderer):
            self._stop_if_closing()
            summary = None if pending else self._existing(history[run])
            if summary is None:
                before = self._before(history[run.start]) if writer.uses_model else []
                unused = fitting.unused(history, run, layout.limits)
                task = _task(history[: run.start])
                summary = writer.write(history[run], request, layout.limits, unused, before, task)
                pending.append(summary)
            history[run] = [request.renderer.summary(summary)]
            if writer.uses_model:  # What was paid for is saved at once; the rest, in one commit.
                writer.saved += self._commit(pending)
                pending = []
                renew()
        if not request.dry_run:
            writer.saved += self._commit(pending)
        return history

    def _before(self, item: RenderedItem) -> list[Message]:
        """Return the last few messages before a turn, as far as they are not forgotten."""
        found: list[Message] = []
        parent = item.originals[0].parent if item.originals else None
        with self.journal.read() as view:
            while parent and parent in view and len(found) < _BACKGROUND_MESSAGES:
                message = view.get(parent)
                if not isinstance(message, Message) or message.role in SYSTEM_ROLES:
                    break
                found.insert(0, message)
                parent = message.parent
        return found

    def _existing(self, sources: Sequence[RenderedItem]) -> Summary | None:
        with self.journal.read() as view:
            ids = [record.id for item in sources for record in item.records]
            found = view.project(ConversationIndex).summary_of(ids)
            summary = view.get(found) if found else None
        return summary if isinstance(summary, Summary) else None

    def _rewrite(self, id: str, writer: SummaryWriter) -> list[Summary]:
        renderer = Renderer(formats.named("openai"), self.services.count)
        with self.journal.read() as view:
            index = view.project(ConversationIndex)
            old = view.get(id) if id in index.needing_repair else None
            if not isinstance(old, Summary):
                return []
            sources = renderer.items(view.get(index.newest(source)) for source in old.sources)
        limits = fitting.Limits(old.budget, renderer.stub_tokens(), self.config)
        request = ContextRequest(old.conversation, old.budget, renderer)
        new = writer.write(sources, request, limits, self.services.count(old.text))
        return [] if new.needs_repair else [attrs.evolve(new, replaces=id)]

    def _commit(self, summaries: Sequence[Summary]) -> list[Summary]:
        new = {summary.id for summary in summaries}
        needed = {id for summary in summaries for id in (*summary.sources, *summary.background)}

        def plan(view: View) -> Sequence[Summary]:
            first, index = summaries[0], view.project(ConversationIndex)
            repeats = not first.replaces and index.summary_of(first.sources)
            if repeats or not all(id in view for id in needed - new):
                raise _Overtaken
            return summaries

        return self.journal.commit(plan) if summaries else []

    def _claim(self, job: str, writer: SummaryWriter) -> AbstractContextManager[_Renew]:
        if not writer.uses_model:
            return _UNCLAIMED
        chain = self.services.chains.summary
        one_request = chain.max_seconds if chain else self.services.config.llm.timeout
        return claimed(self.journal, job, seconds=2 * one_request, cancel=self.closing)

    def _stop_if_closing(self) -> None:
        if self.closing.is_set():
            raise StoreError("The memory was closed during a compaction. No message was lost.")
