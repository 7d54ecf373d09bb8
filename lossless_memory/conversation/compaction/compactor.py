"""Folding a conversation's older turns into summaries, and those into higher ones."""

import threading
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

import attrs

from lossless_memory.config import CompactionConfig
from lossless_memory.conversation.compaction.summary_writer import Scribe, worst
from lossless_memory.conversation.history import Log
from lossless_memory.conversation.prompt import fitting
from lossless_memory.conversation.prompt.layout import Layout, Window, lay_out
from lossless_memory.conversation.prompt.render import Piece, Typesetter, total
from lossless_memory.errors import StoreError
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.leases import claimed
from lossless_memory.journal.view import View
from lossless_memory.protocols import CountTokens
from lossless_memory.records.conversation import Summary
from lossless_memory.summarizers.fallback import Escalation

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


class _Overtaken(Exception):
    """While records were being summarized, one was forgotten, or another worker finished first."""


@attrs.frozen
class Compactor:
    """Compacts and repairs the conversations of one scope. No lock is held while it summarizes."""

    journal: Journal
    escalation: Escalation
    config: CompactionConfig
    count: CountTokens
    patience: float
    """The longest that one request for a summary can take, in seconds."""
    closing: threading.Event
    after_write: Callable[[], None]

    def layout(self, window: Window, share: float) -> Layout:
        with self.journal.read() as view:
            return lay_out(view, window, self.config, self.journal.now(), share)

    def compact(
        self, window: Window, share: float, *, use_model: bool, focus: str | None = None
    ) -> tuple[Layout, Compaction]:
        """Summarize if the history takes over `share` of its room, and return what results."""
        layout, written = self.layout(window, share), list[Summary]()
        before = total(layout.history)
        scribe = Scribe(self.journal, self.escalation, use_model=use_model, focus=focus)
        if not layout.fits(share) and fitting.next_fold(
            layout.history, layout.limits, window.typesetter
        ):
            layout = self._fold_claimed(window, share, layout, scribe, written)
        if written:
            self.after_write()
        return layout, Compaction(
            summaries=tuple(written),
            tokens_before=before,
            tokens_after=total(layout.history),
            attempted=scribe.attempted,
            errors=scribe.errors,
        )

    def catch_up(self, window: Window, focus: str | None = None) -> Compaction:
        """Do what a context that could not wait has left: compact early, repair what it shows."""
        share = self.config.threshold
        layout, done = self.compact(window, share, use_model=True, focus=focus)
        if any(summary.needs_repair for summary in done.summaries):  # The model has just failed.
            return done
        shown = (piece.summary.id for piece in layout.history if piece.summary)
        repaired = self.repair(self._marked_under(shown), focus)
        if repaired.summaries:
            done = attrs.evolve(done, tokens_after=total(self.layout(window, share).history))
        return joined(done, repaired)

    def _marked_under(self, ids: Iterable[str]) -> list[str]:
        with self.journal.read() as view:
            log, found, pending = view.project(Log), set(), list(ids)
            while pending:
                if (id := log.newest(pending.pop())) in log.marked:
                    found.add(id)
                    pending += view.get(id).sources
            return [id for id in log.marked if id in found]

    def repair(self, ids: Sequence[str], focus: str | None = None) -> Compaction:
        """Have the model write marked summaries again, as new records. List sources first."""
        scribe = Scribe(self.journal, self.escalation, use_model=True, focus=focus)
        written: list[Summary] = []
        with self._claim("repair", scribe) if ids else _UNCLAIMED as renew:
            for id in ids:
                if scribe.uses_model and not self.closing.is_set():
                    with suppress(_Overtaken):  # Then the marked summary is gone too.
                        written += self._commit(self._rewrite(id, scribe))
                    renew()
        if written:
            self.after_write()
        return Compaction(
            summaries=tuple(written), attempted=scribe.attempted, errors=scribe.errors
        )

    def _fold_claimed(
        self, window: Window, share: float, layout: Layout, scribe: Scribe, written: list[Summary]
    ) -> Layout:
        job = f"compact {zlib.crc32(window.conversation.encode())}"
        with self._claim(job, scribe) as renew:
            if scribe.uses_model:  # Whoever held the claim may have done the work.
                layout = self.layout(window, share)
            while not layout.fits(share):
                try:
                    history = self._fold(window, layout, scribe, written, renew)
                except _Overtaken:
                    layout = self.layout(window, share)
                else:
                    # What the next call will find, unless others have added too much meanwhile.
                    after = self.layout(window, share)
                    return after if after.fits() else attrs.evolve(layout, history=history)
        return layout

    def _fold(
        self,
        window: Window,
        layout: Layout,
        scribe: Scribe,
        written: list[Summary],
        renew: Callable[[], object],
    ) -> list[Piece]:
        history, pending = list(layout.history), list[Summary]()
        while run := fitting.next_fold(history, layout.limits, window.typesetter):
            self._stop_if_closing()
            summary = None if pending else self._existing(history[run])
            if summary is None:
                previous = history[run.start - 1].summary if run.start else None
                summary = scribe.write(history[run], window, layout.limits, previous)
                pending.append(summary)
            history[run] = [window.typesetter.summary(summary)]
            if scribe.uses_model:  # What was paid for is saved at once; the rest, in one commit.
                written += self._commit(pending)
                pending = []
                renew()
        written += self._commit(pending)
        return history

    def _existing(self, sources: Sequence[Piece]) -> Summary | None:
        with self.journal.read() as view:
            ids = [record.id for piece in sources for record in piece.records]
            found = view.project(Log).summary_of(ids)
            summary = view.get(found) if found else None
        return summary if isinstance(summary, Summary) else None

    def _rewrite(self, id: str, scribe: Scribe) -> list[Summary]:
        typesetter = Typesetter("openai", self.count)
        with self.journal.read() as view:
            log = view.project(Log)
            old = view.get(id) if id in log.marked else None
            if not isinstance(old, Summary):
                return []
            sources = typesetter.pieces(view.get(log.newest(source)) for source in old.sources)
        limits = fitting.Limits(old.budget, typesetter.stub_tokens(), self.config)
        new = scribe.write(sources, Window(old.conversation, old.budget, typesetter), limits, None)
        return [] if new.needs_repair else [attrs.evolve(new, replaces=id)]

    def _commit(self, summaries: Sequence[Summary]) -> list[Summary]:
        new = {summary.id for summary in summaries}
        needed = {id for summary in summaries for id in (*summary.sources, *summary.background)}

        def plan(view: View) -> Sequence[Summary]:
            first = summaries[0]
            repeats = not first.replaces and view.project(Log).summary_of(first.sources)
            if repeats or not all(id in view for id in needed - new):
                raise _Overtaken
            return summaries

        return self.journal.commit(plan) if summaries else []

    def _claim(self, job: str, scribe: Scribe) -> AbstractContextManager[Callable[[], object]]:
        if not scribe.uses_model:
            return _UNCLAIMED
        return claimed(self.journal, job, seconds=2 * self.patience, cancel=self.closing)

    def _stop_if_closing(self) -> None:
        if self.closing.is_set():
            raise StoreError("The memory was closed during a compaction. No message was lost.")
