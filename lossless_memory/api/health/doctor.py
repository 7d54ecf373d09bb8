"""Checking a scope for damage and unfinished work, and repairing what can be derived again."""

from collections.abc import Iterator
from contextlib import suppress

import attrs

from lossless_memory.api.runtime import Runtime
from lossless_memory.errors import IncompatibleStore, ModelError, StoreError
from lossless_memory.facts import provenance
from lossless_memory.forgetting import erasure
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records import CONTENT_TYPES
from lossless_memory.journal.records.conversation import Message, Rollover, Summary
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.models.llm.factory import no_model
from lossless_memory.protocols import FORGOTTEN

_SAMPLED_RECORDS = 300
_SPEAKING = ("user", "assistant")


@attrs.frozen(kw_only=True)
class Diagnosis:
    """The `problems` that remain, each with its remedy, and what was `repaired` on request."""

    problems: tuple[str, ...]
    repaired: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems


def doctor(runtime: Runtime, journal: Journal, *, repair: bool) -> Diagnosis:
    # A view of its own reads every row from the store again, rather than trusting memory.
    fresh = Journal(journal.store, journal.scope, runtime.config.store)
    try:
        repaired, failures = _repair(runtime, journal) if repair else ([], [])
        with fresh.read() as view:
            problems = list(_references(view)) or list(_coverage(view))
            problems += _unfinished(view, runtime)
            latest = _latest_texts(view)
        problems += [*runtime.engine.check(journal), *runtime.chains.check(), *failures]
        if runtime.engine.languages:
            with suppress(ModelError):  # An embedder that fails is among the problems already.
                problems += runtime.engine.languages.problems(latest)
    except IncompatibleStore as damage:
        return Diagnosis(problems=(str(damage),))
    return Diagnosis(problems=tuple(problems), repaired=tuple(repaired))


def _repair(runtime: Runtime, journal: Journal) -> tuple[list[str], list[str]]:
    with journal.read() as view:
        unpurged = erasure.pending(view)
        marked = list(view.project(ConversationIndex).needing_repair)
    done, failures = [], []
    if unpurged:
        try:
            erasure.resume(journal)
            done.append(f"Purged {unpurged:,} forgotten records from the store's files.")
        except StoreError as error:
            failures.append(f"The purge failed again: {error.__cause__ or error}")
    runtime.chains.reset()
    outcome = runtime.compactor(journal).repair(marked)
    if outcome.summaries:
        done.append(f"Wrote {len(outcome.summaries):,} marked summaries again.")
    if runtime.engine.check(journal) or runtime.engine.pending(journal):
        runtime.engine.rebuild(journal)
        if not runtime.engine.check(journal):
            done.append("Rebuilt the search indexes.")
    unrepaired = outcome.errors if len(outcome.summaries) < len(marked) else {}
    failures += [f"{model} could not repair a summary: {why}" for model, why in unrepaired.items()]
    return done, failures


def _latest_texts(view: View) -> list[str]:
    """Return a sample by which to tell the scope's languages. Tools' output is no sign of them."""
    records = view.records(list(view.seqs(*CONTENT_TYPES))[-_SAMPLED_RECORDS:])
    return [r.text for r in records if not isinstance(r, Message) or r.author in _SPEAKING]


def _references(view: View) -> Iterator[str]:
    """Every record must be readable, and come after the records that it names."""
    remedy = "Restore the store from a backup."
    if view.awaits_tombstones:
        yield f"A row is blank, but nothing says that it was forgotten. {remedy}"
    seqs = [seq for seq, type in enumerate(view.types) if type != FORGOTTEN]
    for seq, record in zip(seqs, view.records(seqs), strict=True):
        for source in record.sources:
            if isinstance(record, Note) and view.find(source) in view.erased:
                continue  # A note that was also stored on its own outlives its source.
            if source not in view or view.seq(source) >= seq:
                yield (
                    f"The {record.type} {record.id} derives from {source}, which is missing. "
                    "Forget it, or restore the store from a backup."
                )
        if isinstance(record, Message) and record.parent and not view.find(record.parent):
            yield f"The message {record.id} follows {record.parent}, which is missing. {remedy}"


def _coverage(view: View) -> Iterator[str]:
    """The summaries and messages that a context draws on must expand to the active branch."""
    index = view.project(ConversationIndex)
    for summary in view.all(Summary):
        repeats = len(set(summary.sources)) < len(summary.sources)
        if repeats or index.extents[summary.id].length != summary.messages:
            yield f"The summary {summary.id} does not cover what it says it does. Forget it."
    # A successor holds all that it continues, so checking each link of a chain would be quadratic.
    continued: dict[str, bool] = {}
    for record in view.records(view.seqs(Rollover.type, Summary.type)):
        if isinstance(record, Rollover):
            continued[record.continues] = True
        elif isinstance(record, Summary):
            continued[record.conversation] = False
    for conversation in (name for name in index if not continued.get(name)):
        history = index.history(conversation)
        covered: list[str] = []
        for id in index.cover(history):
            is_summary = id in index.extents
            covered += [each.id for each in provenance.expand(view, id)] if is_summary else [id]
        if covered != [ref.id for ref in history.live[history.system_count :]]:
            yield (
                f"The summaries of {conversation!r} do not cover each message once. "
                "Forget them, and the next context writes new ones."
            )


def _unfinished(view: View, runtime: Runtime) -> Iterator[str]:
    remedy = "Run doctor(repair=True), or `lossless-memory doctor --repair`"
    if unpurged := erasure.pending(view):
        yield f"{unpurged:,} forgotten records may still be in the store's files. {remedy}."
    if marked := len(view.project(ConversationIndex).needing_repair):
        has_model = runtime.summarizer is not None or runtime.chains.summary
        model = "" if has_model else ", with a model configured"
        yield f"{marked:,} summaries were extracted in place of a model's. {remedy}{model}."
    if error := runtime.background.last_error:
        yield f"The last background compaction failed with {error}"
    if error := runtime.dreams.error(view.scope):
        yield f"The last background dream failed, and will be tried again. {error}"
    if runtime.config.dream.background and not runtime.chains.synthesis:
        yield str(no_model("dream.background"))
