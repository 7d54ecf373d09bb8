"""`dream`: learn notes from unread messages, and keep the notes in order."""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Event

import attrs

from lossless_memory.context.services import ScopeServices
from lossless_memory.errors import Conflict, NotFound
from lossless_memory.facts.profile import profile
from lossless_memory.facts.status import Facts
from lossless_memory.journal.leases import claimed
from lossless_memory.models.llm import replies
from lossless_memory.models.llm.chain import ModelChain
from lossless_memory.models.llm.failures import ChainFailed
from lossless_memory.protocols import Prompt, Reply
from lossless_memory.synthesis.dream import prompts, reading, upkeep
from lossless_memory.synthesis.dream.gathering import Gatherer
from lossless_memory.synthesis.dream.proposal import Proposal
from lossless_memory.synthesis.dream.reading import DreamLog, Shown, Turn
from lossless_memory.synthesis.dream.report import Dream
from lossless_memory.synthesis.dream.steps import DryRunPlan, Step, records_for
from lossless_memory.synthesis.dream.vetting import Vetting
from lossless_memory.synthesis.dream.working_set import WorkingSet
from lossless_memory.text import times

JOB = "dream"
"""The name of the lease that a dream holds while it asks a model."""

_REPLY_TOKENS = 4_000


def dream(
    services: ScopeServices,
    *,
    dry_run: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Dream:
    """Run one dream, and report as well each pinned note that later words contradict."""
    report = learn(services, dry_run=bool(dry_run), progress=progress)
    journal = services.journal
    with journal.read() as view:
        pins = Facts(view, journal.now()).pinned_notes()
    entries = profile(journal, (), None, services.count) if pins else ()
    unreported = [pin for pin in pins if not any(pin.id in why for why in report.skipped)]
    warnings = upkeep.contradicted_pins(unreported, entries)
    return attrs.evolve(report, skipped=(*report.skipped, *warnings))


def learn(
    services: ScopeServices,
    *,
    dry_run: bool = False,
    progress: Callable[[int, int], None] | None = None,
    cancel: Event | None = None,
) -> Dream:
    """Make a dream's changes. If another holds the scope, wait until it ends or `cancel` is set."""
    chain, journal = services.chains.synthesis, services.journal
    with journal.read(fresh=True) as view:
        has_unread = bool(reading.unread(view, journal.now()))
    if chain is None or dry_run:
        return _DreamRun(services, dry_run, progress).perform()
    if not has_unread:
        run = _DreamRun(services, False, progress)
        if not run.needs_model():
            return run.perform()
    with claimed(journal, JOB, seconds=chain.max_seconds, cancel=cancel) as renew:
        # From the start, since another dream may have done the work meanwhile.
        return _DreamRun(services, False, progress, renew).perform()


class _Overtaken(Exception):
    """The journal changed under a dream, so its working copy is of no more use."""


class _DreamRun:
    def __init__(
        self,
        services: ScopeServices,
        dry_run: bool,
        progress: Callable[[int, int], None] | None,
        renew: Callable[[], bool] = lambda: True,
    ) -> None:
        self._journal = journal = services.journal
        self._chain, self._dry_run = services.chains.synthesis, dry_run
        self._progress, self._renew = progress, renew
        self._zone = times.zone(services.config.recall.timezone)
        self._working = WorkingSet(journal)
        with journal.read(refresh=False) as view:
            now = journal.now()
            self._read = set(view.project(DreamLog).read)
            self._unread = dict.fromkeys(view.ids[seq] for seq in reading.unread(view, now))
            self._plan = view.attach(DryRunPlan, DryRunPlan)
            abandoned = Facts(view, now).abandoned
            self._basis = abandoned, len(self._read), list(self._working.notes.values())
        self._gatherer = Gatherer(services, self._working, self._zone)
        self._total = len(self._unread)
        self._steps: list[Step] = []
        self._skipped: list[str] = []
        self._attempted: dict[str, str] = {}
        self._errors: dict[str, str] = {}
        self._stage = "merge"

    def needs_model(self) -> bool:
        return bool(self._unread or self._unreviewed())

    def perform(self) -> Dream:
        try:
            self._run_stages()
        except _Overtaken as error:
            self._errors[self._stage] = f"The records changed meanwhile, so dream again. {error}"
        self._plan.basis = self._basis
        self._plan.steps = self._steps if self._dry_run else ()
        return Dream(
            changes=tuple(change for step in self._steps for change in step.changes),
            skipped=tuple(dict.fromkeys(self._skipped)),
            read=self._total - len(self._unread),
            unread=len(self._unread),
            dry_run=self._dry_run,
            attempted=self._attempted | dict.fromkeys(self._errors, "error"),
            errors=self._errors,
        )

    def _run_stages(self) -> None:
        if self._plan.basis == self._basis and self._plan.steps:
            for step in self._plan.steps:
                self._apply(step)
        else:
            with self._journal.read() as view:
                taken_back = list(upkeep.edited_away(view, self._journal.now(), self._working))
            self._apply(Step("merge", taken_back))
        self._apply(Step("merge", list(upkeep.duplicates(self._working))))
        if self._chain:
            try:
                self._chain.fitted(partial(self._learn, self._chain))
            except ChainFailed as failure:
                self._errors[self._stage] = str(failure)
        today = self._journal.now().astimezone(self._zone).date()
        self._apply(Step("merge", list(upkeep.passed_plans(self._working, today))))

    def _learn(self, chain: ModelChain, prompt_tokens: int) -> None:
        """Read the unread messages. Notes that no model has seen go along, and the rest follow."""
        failed: set[str] = set()
        for turns, ending in self._gatherer.batches(list(self._unread), prompt_tokens):
            self._extract(chain, prompt_tokens, turns, ending, failed)
            if self._progress:
                self._progress(self._total - len(self._unread), self._total)
        while waiting := [id for id in self._unreviewed() if id not in failed]:
            shown = self._gatherer.shown([], waiting, prompt_tokens)
            if len(shown.notes) < 2 or not shown.unreviewed:  # They are too long to show whole.
                self._commit(Step("review", [], shown.unreviewed or waiting))
            elif not self._ask(chain, prompt_tokens, "review", shown, []):
                failed.update(shown.unreviewed)

    def _extract(
        self,
        chain: ModelChain,
        prompt_tokens: int,
        turns: Sequence[Turn],
        ending: Sequence[str],
        failed: set[str],
    ) -> None:
        """Read one batch. If the model trips on it, read each of its conversations alone."""
        ids = {turn.id for turn in turns}
        read = [id for id in ending if id in ids and id not in failed]
        if not any(turn.text.strip() for turn in turns):
            self._commit(Step("extract", [], read))
            return
        shown = self._gatherer.shown(turns, self._unreviewed(), prompt_tokens)
        errors_before = dict(self._errors)
        if self._ask(chain, prompt_tokens, "extract", shown, read):
            return
        conversations = dict.fromkeys(turn.conversation for turn in turns)
        if len(conversations) == 1:
            failed.update(ids)
            return
        self._errors = errors_before
        for name in conversations:
            own = [turn for turn in turns if turn.conversation == name]
            self._extract(chain, prompt_tokens, own, ending, failed)

    def _ask(
        self, chain: ModelChain, prompt_tokens: int, stage: str, shown: Shown, read: Sequence[str]
    ) -> bool:
        """Make one call and commit what passes. Return False if no reply was usable.

        Raises `ChainFailed` if no model is up, or the prompt was too long.
        """
        self._stage = stage
        reply_tokens = min(_REPLY_TOKENS, prompt_tokens // 3)
        prompt = prompts.prompt(shown, self._journal.now(), self._zone, reply_tokens)
        try:
            answer = chain.ask(self._journal, prompt, reject=partial(_flaw, prompt))
        except ChainFailed as failure:
            if failure.ends_job:
                raise
            self._errors[stage] = str(failure)
            return False
        finally:
            self._renew()
        vetting = Vetting(shown, self._working, self._zone, self._gatherer.sources_of)
        vetting.vet(replies.read_json(answer.reply.text, Proposal))
        self._skipped += vetting.skipped
        saw = [turn.id for turn in (*shown.earlier, *shown.new)]
        saw += [note.id for note in shown.notes]
        self._commit(Step(stage, vetting.changes, [*read, *shown.unreviewed], saw))
        return True

    def _unreviewed(self) -> list[str]:
        notes, made = self._working.notes, self._working.made
        if len(notes) < 2:
            return []
        return [id for id in notes if id not in self._read and id not in made]

    def _apply(self, step: Step) -> None:
        for change in step.changes:
            self._working.apply(change)
        self._commit(step)

    def _commit(self, step: Step) -> None:
        self._stage = step.stage
        try:
            if not self._dry_run and (step.changes or step.read):
                self._journal.commit(lambda view: records_for(view, self._journal.now(), step))
        except (Conflict, NotFound) as error:
            raise _Overtaken(error) from error
        self._steps.append(step)
        self._read.update(step.read)
        for id in step.read:
            self._unread.pop(id, None)
        if step.changes or step.stage not in self._attempted:
            self._attempted[step.stage] = "ok" if step.changes else "empty"


def _flaw(prompt: Prompt, reply: Reply) -> str | None:
    if replies.copies_prompt(reply, prompt):
        return "copied"
    return replies.json_fault(reply, Proposal)
