"""`dream`: extract notes from unread messages, then merge and supersede existing notes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial

import attrs

from lossless_memory.context.services import ScopeServices
from lossless_memory.context.summarizers.extractive import ExtractiveSummarizer
from lossless_memory.entities.lookup import Entities
from lossless_memory.errors import Conflict, ModelError, NotFound
from lossless_memory.facts.notes.state import NoteState
from lossless_memory.facts.statements.own_words import statements_in
from lossless_memory.history import markup
from lossless_memory.journal.leases import claimed
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages.validate import SYSTEM_ROLES
from lossless_memory.models.llm import replies
from lossless_memory.models.llm.chain import ChainFailed, ModelChain
from lossless_memory.models.llm.fencing import fenced
from lossless_memory.protocols import Prompt, Reply, SummaryRequest
from lossless_memory.synthesis import batching, citations
from lossless_memory.synthesis.batching import PromptItem
from lossless_memory.synthesis.dream import pinned, prompts
from lossless_memory.synthesis.dream.changes import Change, read_changes, safe_merges
from lossless_memory.synthesis.dream.steps import DreamedIds, DryRunPlan, Step, records_for
from lossless_memory.synthesis.dream.subjects import Subjects
from lossless_memory.synthesis.dream.working_set import WorkingSet
from lossless_memory.synthesis.reports import Dream
from lossless_memory.text import times

_BATCH_TOKENS = 6_000  # With more at once, models skip facts and overrun the reply.
_REPLY_TOKENS = 4_000
_TOOL_TOKENS = 500


def dream(
    services: ScopeServices,
    *,
    dry_run: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Dream:
    """Extract notes and entities from unread messages, then merge, supersede and promote notes."""
    chain, run = services.chains.synthesis, _DreamRun(services, bool(dry_run))
    if chain is None or dry_run or not run.has_work():
        return run.perform(lambda: True, progress)
    with claimed(services.journal, "dream", seconds=chain.max_seconds) as renew:
        # From the start, since another dream may have done the work meanwhile.
        return _DreamRun(services, dry_run=False).perform(renew, progress)


class _DreamRun:
    def __init__(self, services: ScopeServices, dry_run: bool) -> None:
        self._journal = journal = services.journal
        self._chain, self._count, self._dry_run = services.chains.synthesis, services.count, dry_run
        self._related = Subjects(services.embedder).related
        with journal.read(fresh=True) as view:
            self._working = WorkingSet(view, journal.now())
            self._read = set(view.project(DreamedIds).ids)
            messages = (view.ids[seq] for seq in view.seqs(Message.type))
            self._unread = dict.fromkeys(id for id in messages if id not in self._read)
            self._plan = view.attach(DryRunPlan, DryRunPlan)
            self._basis = len(view.erased), len(self._read), list(self._working.notes.values())
        self._total = len(self._unread)
        self._steps: list[Step] = []
        self._skipped: list[str] = []
        self._attempted: dict[str, str] = {}
        self._errors: dict[str, str] = {}
        self._reachable = True

    def has_work(self) -> bool:
        return bool(self._unread or self._unreviewed())

    def perform(
        self, renew: Callable[[], bool], progress: Callable[[int, int], None] | None
    ) -> Dream:
        for step in self._plan.steps if self._plan.basis == self._basis else ():
            for change in step.changes:
                self._working.apply(change)
            self._commit(step)
        self._commit(Step("merge", self._accept(safe_merges(self._working.notes.values()))))
        if chain := self._chain:
            for _ in self._extract(chain):
                renew()
                if progress:
                    progress(self._total - len(self._unread), self._total)
            for _ in self._review(chain):
                renew()
            if self._reachable and not self._dry_run:
                self._find_entities(chain)
        self._plan.basis, self._plan.steps = self._basis, self._steps if self._dry_run else ()
        with self._journal.read() as view:
            by_rules = {note.id: why for note, why in pinned.contradicted(self._journal, view)}
        return Dream(
            changes=tuple(change for step in self._steps for change in step.changes),
            skipped=(*self._skipped, *(by_rules | self._working.contradicted).values()),
            read=self._total - len(self._unread),
            unread=len(self._unread),
            dry_run=self._dry_run,
            attempted=self._attempted | dict.fromkeys(self._errors, "error"),
            errors=self._errors,
        )

    def _unreviewed(self) -> list[str]:
        notes = self._working.notes
        return [id for id in notes if id not in self._read] if len(notes) > 1 else []

    def _extract(self, chain: ModelChain) -> Iterator[None]:
        said: dict[str, datetime] = {}
        failed: set[str] = set()
        room = min(_BATCH_TOKENS, batching.record_tokens(chain))
        for batch in batching.batches(self._unread_items(said), room, self._count):
            shown = [item for item in batch if item.text.strip()]
            proposed = self._ask(chain, prompts.extraction(shown), shown) if shown else []
            if proposed is None:
                failed.update(item.id for item in batch)
            else:
                read = [item.id for item in batch if item.last and item.id not in failed]
                self._commit(
                    Step("extract", self._accept(self._with_sources(proposed, shown, said)), read)
                )
            yield
            if not self._reachable:
                return

    def _unread_items(self, said: dict[str, datetime]) -> Iterator[PromptItem]:
        for id in list(self._unread):
            with self._journal.read() as view:
                message = view.get(id) if id in view else None
                if not isinstance(message, Message):
                    continue
                text = _worth_noting(view, message, self._journal.now())
            if message.author == "tool" and len(text) > 4 * _TOOL_TOKENS:
                request = SummaryRequest(text="  " + markup.indent(text), max_tokens=_TOOL_TOKENS)
                text = ExtractiveSummarizer(self._count).summarize(request)
            said[id] = min(message.at, self._journal.now())
            yield PromptItem.of(message, text)

    def _with_sources(
        self, proposed: Iterable[Change], shown: Sequence[PromptItem], said: Mapping[str, datetime]
    ) -> Iterator[Change]:
        words = {item.id: citations.words(item.text) for item in shown}
        for change in (change for change in proposed if change.action == "remember"):
            if sources := citations.support(change.text, change.sources, words):
                # A small model cites more than it drew on, and that must not move the date.
                stating = [id for id in sources if words[id] & citations.words(change.text)]
                at = max(said[id] for id in stating or sources)
                yield attrs.evolve(change, sources=sources, at=at)
            else:
                self._skip(change, "no message that the model was shown bears it out")

    def _review(self, chain: ModelChain) -> Iterator[None]:
        room, notes = batching.record_tokens(chain), self._working.notes
        new = dict.fromkeys(PromptItem.of(notes[id]) for id in self._unreviewed())
        for batch in batching.batches(new, min(_BATCH_TOKENS, room // 2), self._count):
            if not self._reachable:
                return
            ids = [item.id for item in batch]
            # A note that is too long to be shown whole could only be merged at a loss.
            own = [notes[item.id] for item in batch if item.id in notes and item in new]
            items = map(PromptItem.of, [*own, *self._working.nearest(ids)])
            fitting = next(batching.batches(items, room, self._count), []) if own else []
            shown = [item for item in fitting if item.last]
            shown.sort(key=lambda item: notes[item.id].at)
            proposed: list[Change] | None = []
            if len(shown) > 1:
                proposed = self._ask(chain, prompts.review(shown, self._related), shown)
            if proposed is not None:
                changes = self._accept(self._plausible(proposed, shown))
                self._commit(Step("review", changes, [*ids, *(change.id for change in changes)]))
            yield

    def _plausible(
        self, proposed: Iterable[Change], shown: Sequence[PromptItem]
    ) -> Iterator[Change]:
        texts = {item.id: item.text for item in shown}
        for change in (change for change in proposed if change.replaces):
            successor = change.text or texts.get(change.id)
            if not texts.keys() >= set(change.replaces):
                self._skip(change, "it names a note that the model was not shown")
            elif successor and not all(self._related(texts[n], successor) for n in change.replaces):
                named = attrs.evolve(change, text=successor)
                self._skip(named, "it would replace a note on another subject")
            else:
                yield change

    def _find_entities(self, chain: ModelChain) -> None:
        try:
            if Entities(self._journal).extract(chain):
                self._attempted["entities"] = "ok"
        except ModelError as error:
            self._errors["entities"] = str(error)

    def _ask(
        self, chain: ModelChain, task: prompts.Task, items: Sequence[PromptItem]
    ) -> list[Change] | None:
        prompt = Prompt(
            system=prompts.SYSTEM,
            text=f"{fenced('records', batching.listing(items))}\n\n{task.text}",
            max_tokens=min(_REPLY_TOKENS, chain.input_tokens // 3),
            purpose=f"dream {task.stage}",
            schema=task.schema,
        )
        try:
            answer = chain.ask(self._journal, prompt, reject=partial(_flaw, prompt))
        except ChainFailed as failure:
            self._errors[task.stage], self._reachable = str(failure), failure.answered
            return None
        proposal = read_changes(answer.reply.text)
        self._skipped += proposal.skipped
        return proposal.changes

    def _accept(self, proposed: Iterable[Change]) -> list[Change]:
        taken = []
        for change in list(proposed):
            try:
                taken.append(self._working.take(change))
            except Conflict as conflict:
                self._skip(change, str(conflict))
        return list(filter(None, taken))

    def _skip(self, change: Change, why: str) -> None:
        self._skipped.append(f"{change.action} {change.text[:80]!r}: {why}")

    def _commit(self, step: Step) -> None:
        try:
            if not self._dry_run and (step.changes or step.read):
                self._journal.commit(lambda view: records_for(view, self._journal.now(), step))
        except (Conflict, NotFound) as error:
            self._errors[step.stage] = f"The records changed meanwhile, so dream again. {error}"
            self._reachable = False  # The working copy no longer matches the journal.
            return
        self._steps.append(step)
        self._read.update(step.read)
        for id in step.read:
            self._unread.pop(id, None)
        if step.changes or step.stage not in self._attempted:
            self._attempted[step.stage] = "ok" if step.changes else "empty"


def _flaw(prompt: Prompt, reply: Reply) -> str | None:
    if replies.repeats(reply, prompt):
        return "echo"
    try:
        read_changes(reply.text)
    except ModelError:
        return "unreadable"
    return None


def _worth_noting(view: View, message: Message, now: datetime) -> str:
    """Return a message's text, without what a host wrote or the user has since taken back."""
    text = "" if message.author in SYSTEM_ROLES else _without_injected(view, message.text)
    if view.project(NoteState).superseded(message.id, times.to_micros(now)):
        for statement in statements_in(message):
            text = text.replace(statement.text, "")
    return text


def _without_injected(view: View, text: str) -> str:
    """Leave out what a context quoted from memory, or it would be learned all over again."""
    for block in reversed(list(markup.blocks(text))):
        if view.find(block.id):
            text = text[: block.start] + text[block.stop :]
    return text
