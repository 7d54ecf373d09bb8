"""Asking a memory each question, and scoring what comes back."""

import secrets
import time
from collections.abc import Mapping
from contextlib import suppress

import attrs

from lossless_memory.api.evaluation import judging
from lossless_memory.api.evaluation.questions import KnownIds, Question, Questions, read
from lossless_memory.api.evaluation.results import Evaluation, Trial
from lossless_memory.api.scope import Scope
from lossless_memory.errors import InvalidInput, ModelError
from lossless_memory.text import validation


def evaluate(
    memory: Scope,
    questions: Questions,
    *,
    k: int = 10,
    deep: bool = False,
    budget: int | None = None,
) -> Evaluation:
    """Score the top `k` hits for each question, or with a `budget` the whole context of that size.

    A question is a mapping, or a `DataFrame`'s row, with a `question` and its `evidence` as ids.
    It may have a `kind`, the time at which it is `asked_at`, and an `answer`. Given a `budget`
    and a model, a question with an `answer` is also answered from its context, and judged.
    """
    if not isinstance(memory, Scope):
        raise InvalidInput(f"evaluate needs an open Memory, not {validation.brief(memory)}.")
    labelled = read(questions, KnownIds([memory._journal(), *memory._shared()]))
    with suppress(ModelError):  # Each trial then reports it.
        memory.embed_pending()
    if budget is None:
        trials = [_try_recall(memory, question, k, deep) for question in labelled]
    else:
        trials = [_try_context(memory, question, budget, deep) for question in labelled]
    return Evaluation(k, tuple(trials), budget)


def _try_recall(memory: Scope, question: Question, k: int, deep: bool) -> Trial:
    started = time.perf_counter()
    hits = memory.recall(question.text, k=k, deep=deep, as_of=question.asked_at)
    seconds = time.perf_counter() - started
    tokens = sum(memory._runtime.count(hit.text) for hit in hits)
    return _scored(question, {hit.id for hit in hits}, tokens, seconds, hits.errors)


def _try_context(memory: Scope, question: Question, budget: int, deep: bool) -> Trial:
    """Ask the question as the first of a new conversation, which is never stored."""
    chat = memory.conversation(f"evaluation-{secrets.token_hex(8)}")
    options = {"deep": deep, "as_of": question.asked_at}
    started = time.perf_counter()
    context = chat.context(budget, query=question.text, recall=options, profile=True, dry_run=True)
    seconds = time.perf_counter() - started
    shown = {hit.id for hit in context.recalled} | {entry.id for entry in context.profile}
    trial = _scored(question, shown, context.tokens, seconds, context.errors)
    chain, journal = memory._runtime.chains.synthesis, memory._journal()
    if chain is None or question.answer is None:
        return trial
    try:
        given = judging.answer(chain, journal, context, question.text)
        correct = judging.is_correct(chain, journal, question.text, question.answer, given)
    except ModelError as error:
        return attrs.evolve(trial, error=str(error))
    return attrs.evolve(trial, answer=given, correct=correct)


def _scored(
    question: Question, shown: set[str], tokens: int, seconds: float, errors: Mapping[str, str]
) -> Trial:
    missed = tuple(id for id, records in question.evidence.items() if records.isdisjoint(shown))
    return Trial(
        question=question.text,
        kind=question.kind,
        recall=1 - len(missed) / len(question.evidence),
        missed=missed,
        seconds=seconds,
        tokens=tokens,
        memory_errors=tuple(errors.values()),
    )
