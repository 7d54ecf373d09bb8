"""What `evaluate` returns."""

import html
import statistics
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import attrs

from lossless_memory import errors


@attrs.frozen(kw_only=True)
class Trial:
    """One question: the share of its evidence that was found, and the ids that were `missed`.

    If a model answered it, `correct` is the verdict on its `answer`. If it failed, see `error`.
    `memory_errors` has what failed while the evidence was sought, such as the embedder.
    """

    question: str
    kind: str
    recall: float
    missed: tuple[str, ...]
    seconds: float
    tokens: int
    answer: str | None = None
    correct: bool | None = None
    error: str | None = None
    memory_errors: tuple[str, ...] = ()


@attrs.frozen(repr=False)
class Evaluation:
    """Scores over all questions: of their top `k` hits, or of their contexts at a `budget`."""

    k: int
    trials: tuple[Trial, ...]
    budget: int | None = None

    @property
    def recall(self) -> float:
        """The mean share of a question's evidence that was found."""
        return statistics.fmean(trial.recall for trial in self.trials)

    @property
    def tokens(self) -> float:
        """The mean size of a question's hits or context."""
        return statistics.fmean(trial.tokens for trial in self.trials)

    @property
    def accuracy(self) -> float | None:
        """The share of the judged answers that were correct, or None if none was judged."""
        verdicts = self._verdicts()
        return statistics.fmean(verdicts) if verdicts else None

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

    def _verdicts(self) -> list[bool]:
        return [trial.correct for trial in self.trials if trial.correct is not None]

    def _headline(self) -> str:
        measure = f"recall@{self.k}" if self.budget is None else "evidence held"
        median = statistics.median(trial.seconds for trial in self.trials) * 1000
        parts = [
            f"{measure} {self.recall:.3f} over {len(self.trials):,} questions",
            f"mean {self.tokens:,.0f} tokens",
            f"median {median:.1f} ms",
        ]
        if verdicts := self._verdicts():
            parts.append(f"{sum(verdicts):,} of {len(verdicts):,} answers correct")
        if failed := sum(trial.error is not None for trial in self.trials):
            parts.append(f"the model failed on {failed:,}")
        if impaired := sum(bool(trial.memory_errors) for trial in self.trials):
            parts.append(f"memory_errors on {impaired:,}")
        return ", ".join(parts)
