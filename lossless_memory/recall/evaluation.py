"""Measuring recall on questions whose evidence is known."""

import html
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Protocol, runtime_checkable

import attrs

from lossless_memory import errors
from lossless_memory.errors import InvalidInput, ModelError
from lossless_memory.messages import content
from lossless_memory.recall.results import Recall
from lossless_memory.text import times, validation


@runtime_checkable
class _Embedding(Protocol):
    def embed_pending(self) -> int: ...


class _Recalling(Protocol):
    def recall(self, query: str, *, k: int, deep: bool, as_of: datetime | None = ...) -> Recall: ...


@attrs.frozen(kw_only=True)
class Trial:
    """One question: the share of its evidence that was found, and the ids that were `missed`."""

    question: str
    kind: str
    recall: float
    missed: tuple[str, ...]
    seconds: float


@attrs.frozen(repr=False)
class Evaluation:
    """Evidence recall@k: the share of a question's evidence among its top `k` hits, averaged."""

    k: int
    trials: tuple[Trial, ...]

    @property
    def recall(self) -> float:
        return statistics.fmean(trial.recall for trial in self.trials)

    @property
    def by_kind(self) -> Mapping[str, float]:
        kinds = defaultdict(list)
        for trial in self.trials:
            kinds[trial.kind].append(trial.recall)
        return {kind: statistics.fmean(kinds[kind]) for kind in sorted(kinds)}

    def to_pandas(self) -> Any:
        """Return a `DataFrame` with a row for each question."""
        return errors.require("pandas", extra="notebook").DataFrame(map(attrs.asdict, self.trials))

    def __repr__(self) -> str:
        return f"<Evaluation: {self._headline()}>"

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{html.escape(kind)}</td><td>{share:.3f}</td></tr>"
            for kind, share in self.by_kind.items()
        )
        head = "<tr><th>kind</th><th>recall</th></tr>"
        return f"<table><caption>{self._headline()}</caption>{head}{rows}</table>"

    def _headline(self) -> str:
        median = statistics.median(trial.seconds for trial in self.trials) * 1000
        return (
            f"recall@{self.k} {self.recall:.3f} over {len(self.trials):,} questions, "
            f"median {median:.1f} ms"
        )


def evaluate(
    memory: _Recalling, questions: Iterable[Mapping[str, Any]], *, k: int = 10, deep: bool = False
) -> Evaluation:
    """Ask a memory each question, and score its hits.

    Each is a mapping with a `question`, its `evidence` as ids, and perhaps a `kind` and the time
    at which it is `asked_at`. An id is a record's own, or the one that a message was given.
    """
    labelled = [_read(each, f"questions[{n}]") for n, each in enumerate(questions)]
    if not labelled:
        raise InvalidInput("There are no questions. Pass at least one.")
    if isinstance(memory, _Embedding):
        with suppress(ModelError):  # Recall then runs on full text, and has logged why.
            memory.embed_pending()
    trials = []
    for question, evidence, kind, asked_at in labelled:
        started = time.perf_counter()
        hits = memory.recall(question, k=k, deep=deep, **({"as_of": asked_at} if asked_at else {}))
        seconds = time.perf_counter() - started
        found = {id for hit in hits for id in (hit.id, getattr(hit.record, "external_id", None))}
        missed = tuple(id for id in evidence if id not in found)
        share = 1 - len(missed) / len(evidence)
        shown = content.well_formed(question)
        trials.append(
            Trial(question=shown, kind=kind, recall=share, missed=missed, seconds=seconds)
        )
    return Evaluation(k, tuple(trials))


def _read(given: object, what: str) -> tuple[str, Sequence[str], str, datetime | None]:
    if not isinstance(given, Mapping) or given.get("evidence") in (None, "", [], ()):
        raise InvalidInput(f"{what} must be a mapping with a question and its evidence ids.")
    evidence = given["evidence"]
    ids = map(str, evidence if isinstance(evidence, list | tuple | set) else [evidence])
    question = validation.text(given.get("question"), f"{what}.question")
    kind = content.well_formed(str(given.get("kind", "all")))
    asked_at = times.optional_utc(given.get("asked_at"), f"{what}.asked_at")
    return question, list(dict.fromkeys(ids)), kind, asked_at
