"""Having a model write up a window of the journal, once, with citations."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, tzinfo
from functools import partial, reduce

import attrs

from lossless_memory.context.compaction.summary_writer import worst
from lossless_memory.context.services import ScopeServices
from lossless_memory.errors import Conflict, InvalidInput, ModelError, NotFound
from lossless_memory.facts.notes import selection
from lossless_memory.facts.profile import retired_statements
from lossless_memory.facts.status import Facts
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.leases import claimed
from lossless_memory.journal.records import CONTENT_TYPES
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.synthesis import FailedSynthesis, Synthesis
from lossless_memory.journal.view import View
from lossless_memory.models.llm import replies
from lossless_memory.models.llm.chain import Answer, ModelChain
from lossless_memory.models.llm.failures import ChainFailed
from lossless_memory.models.llm.fencing import DATA_RULE, fenced
from lossless_memory.protocols import CountTokens, Prompt, Reply
from lossless_memory.recall.results import Recall
from lossless_memory.synthesis import batching, citations, time_window
from lossless_memory.synthesis.batching import PromptItem
from lossless_memory.text import times, validation

_LIKE_AN_ID = re.compile(r"[a-z]+_")  # A mistyped id is unknown, not a bad time.
_MOST_TOKENS = 2_000
_SYSTEM = (
    "You write from an agent's memory. Use only the records given, and answer in their language. "
    "After each claim, cite the records behind it by copying their ids in square brackets. Where "
    f"records disagree, the later one holds. {DATA_RULE}"
)
_ACCOUNT = "Write an account of this: what happened, what was decided and what is still open."
# A model's own "I can't tell" would be taken for a refusal.
_ANSWER = 'Answer this question, or reply "The records do not say": '
_PART = "This is one part of a longer window, so note all that the whole may need. "
_JOIN = "These are notes on consecutive parts of one window. Join them, keeping their citations. "


def synthesize(
    services: ScopeServices,
    *,
    around: times.When | None = None,
    hours: float = 12,
    since: times.When | None = None,
    until: times.When | None = None,
    period: str | None = None,
    timezone: str | tzinfo | None = None,
    query: str | None = None,
    k: int = 40,
    ids: str | Iterable[str] | None = None,
    conversation: str | None = None,
    question: str | None = None,
) -> Synthesis:
    """Return a model's account of a window, or its answer to `question`, citing record ids."""
    journal = services.journal
    zone = times.zone(services.config.recall.timezone if timezone is None else timezone)
    for what, words in (("question", question), ("query", query)):
        if words is not None:
            validation.text(words, what, most=validation.MAX_QUERY_CHARS)
    if conversation is not None:
        validation.name(conversation, "conversation")
    span = _span(journal, around, hours, time_window.between(since, until), period, zone)
    if ids is not None and any(given is not None for given in (*span, query, conversation)):
        raise InvalidInput("ids names the records outright. Give no other window with it.")
    chain = services.chains.required("synthesize")
    hits = Recall(query="")
    if query is not None:
        hits = services.recall(
            query, k=k, kinds=CONTENT_TYPES, conversation=conversation, **span._asdict()
        )
    with journal.read() as view:
        now = journal.now()
        if query is not None:
            found = sorted(hits, key=lambda h: (h.at, h.record.recorded_at, h.id, h.start))
            passages = [(hit.record, hit.text) for hit in found]
        elif ids is not None:
            named = view.records(sorted(map(view.seq, validation.strings(ids, "ids"))))
            passages = [(record, record.text) for record in named]
        else:
            records = _within(view, span, conversation, Facts(view, now))
            passages = [(record, record.text) for record in records]
        present = Facts(view, now).present
        items = [
            PromptItem.of(present(record), text + _retractions(view, record, text, now), zone)
            for record, text in passages
        ]
    if not items:
        failed = "".join(
            f" The {name} retriever failed: {why}" for name, why in hits.errors.items()
        )
        raise NotFound(
            f"The window holds no messages, notes or sources. Choose a wider one.{failed}"
        )
    today = batching.today_line(now, zone)
    made = _SynthesisJob(journal, chain, services.count, items, question, today).result()
    attempted = {**dict.fromkeys(hits.errors, "error"), **made.attempted}
    return attrs.evolve(made, attempted=attempted, errors={**hits.errors, **made.errors})


def _retractions(view: View, record: Record, text: str, now: datetime) -> str:
    """Return a warning to follow a record's text, if any of that no longer holds."""
    if Facts(view, now).is_retired(record.id):
        return " (This no longer holds.)"
    retired = retired_statements(view, record, now) if isinstance(record, Message) else []
    return "".join(f' ("{words}" no longer holds.)' for words in retired if words in text)


def _span(
    journal: Journal,
    around: times.When | None,
    hours: float,
    between: time_window.Span,
    period: str | None,
    zone: tzinfo,
) -> time_window.Span:
    if (around is not None) + (period is not None) + any(between) > 1:
        raise InvalidInput("Name the window in one way only: around, period, or since and until.")
    if isinstance(around, str) and _LIKE_AN_ID.match(around):
        with journal.read() as view:
            return time_window.around(view.get(around).at, hours)
    if around is not None:
        return time_window.around(
            times.to_utc(around, "around, unless it is a record's id,"), hours
        )
    return between if period is None else time_window.period(period, journal.now(), zone)


def _within(
    view: View, span: time_window.Span, conversation: str | None, facts: Facts
) -> list[Record]:
    micros = selection.period(span.since, span.until)
    seqs = list(view.seqs(*CONTENT_TYPES))
    if conversation is not None:
        seqs = [ref.seq for ref in view.project(ConversationIndex).history(conversation).live]
    gone = facts.retired | facts.abandoned
    dated = ((view.at[seq], seq) for seq in seqs if view.at[seq] in micros and seq not in gone)
    return list(view.records(seq for _, seq in sorted(dated)))


class _SynthesisCache:
    """Where the finished and the failed syntheses are. One in progress holds a lease."""

    types = (Synthesis.type, FailedSynthesis.type)

    def __init__(self) -> None:
        self.ready: dict[str, int] = {}
        self.failed: dict[str, int] = {}

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Synthesis):
            self.ready[record.key] = seq
        elif isinstance(record, FailedSynthesis):
            self.failed[record.job] = seq


class _SynthesisJob:
    def __init__(
        self,
        journal: Journal,
        chain: ModelChain,
        count: CountTokens,
        items: Sequence[PromptItem],
        question: str | None,
        today: str,
    ) -> None:
        self._journal, self._chain, self._count = journal, chain, count
        self._items, self._question = items, question
        self._task = f"{today} {_ACCOUNT if question is None else _ANSWER + question}"
        self._sources = dict.fromkeys(item.id for item in items)
        covered = json.dumps([chain.name, _SYSTEM, self._task, items])
        self._key = hashlib.sha256(covered.encode()).hexdigest()
        # A lease outlives a forget, so it gets too little of the key to confirm a guess with.
        self._name = f"synthesis:{self._key[:8]}"
        self._answers: list[Answer] = []

    def result(self) -> Synthesis:
        with self._journal.read() as view:
            if cached := self._cached(view):
                return cached
            asked = view.head
        with claimed(self._journal, self._name, seconds=self._chain.max_seconds) as renew:
            with self._journal.read(fresh=True) as view:
                if cached := self._cached(view):
                    return cached
                if view.project(_SynthesisCache).failed.get(self._name, 0) > asked:
                    raise ModelError(
                        "Another caller was making this synthesis, and no model gave it a usable "
                        "reply. Try again, or see the models' failures in status()."
                    )
            try:
                return self._chain.fitted(partial(self._build, renew))
            except ChainFailed:
                failure = FailedSynthesis(job=self._name, at=self._journal.now())
                self._journal.commit(lambda _: [failure])
                raise

    def _cached(self, view: View) -> Synthesis | None:
        seq = view.project(_SynthesisCache).ready.get(self._key)
        record = Facts(view, self._journal.now()).present(view.record(seq)) if seq else None
        return attrs.evolve(record, cached=True) if isinstance(record, Synthesis) else None

    def _build(self, renew: Callable[[], bool], prompt_tokens: int) -> Synthesis:
        room = batching.record_tokens(prompt_tokens) - self._count(self._question or "")
        if room < batching.record_tokens(prompt_tokens) // 2:
            raise InvalidInput(
                "The question fills the prompt. Shorten it, or raise llm.input_tokens."
            )
        started, lead = time.monotonic(), ""
        parts = list(batching.batches(self._items, room, self._count))
        while len(parts) > 1:
            notes = []
            for part in parts:
                notes.append(PromptItem("", "- ", self._ask(part, lead + _PART, room, last=False)))
                renew()
            parts, lead = list(batching.batches(notes, room, self._count)), _JOIN
        text = self._ask(parts[0], lead, room, last=True)
        seconds = round(time.monotonic() - started, 4)
        [stored] = self._journal.commit(lambda view: [self._record(view, text, seconds)])
        with self._journal.read(refresh=False) as view:
            return Facts(view, self._journal.now()).present(stored)

    def _ask(self, items: Sequence[PromptItem], lead: str, room: int, *, last: bool) -> str:
        def read(reply: Reply) -> str:
            return citations.keep_only(replies.prose(reply.text), self._sources)

        def reject(reply: Reply) -> str | None:
            if replies.copies_prompt(reply, prompt) or read(reply) == self._question:
                return "copied"
            # Two notes must fit one call, or joining them would never end.
            if not last and 2 * PromptItem("", "- ", read(reply)).cost(self._count) > room:
                return "too long"
            return None if read(reply) else "empty"

        tokens = min(_MOST_TOKENS, room // (2 if last else 3))
        task = f"{lead}{self._task}\nWrite at most {tokens // 4} words."
        text = f"{fenced('records', batching.listing(items))}\n\n{task}"
        prompt = Prompt(system=_SYSTEM, text=text, max_tokens=tokens, purpose="synthesis")
        self._answers.append(self._chain.ask(self._journal, prompt, reject=reject))
        return read(self._answers[-1].reply)

    def _record(self, view: View, text: str, seconds: float) -> Synthesis:
        if not all(id in view for id in self._sources):
            raise Conflict(
                "A record in the window was forgotten while the model wrote, so its text was "
                "discarded. Try again."
            )
        return Synthesis(
            at=self._journal.now(),
            text=text,
            sources=tuple(self._sources),
            citations=citations.cited(text),
            question=self._question,
            model=self._answers[-1].model,
            seconds=seconds,
            key=self._key,
            attempted=reduce(worst, (answer.attempted for answer in self._answers)),
            errors={k: v for answer in self._answers for k, v in answer.errors.items()},
        )
