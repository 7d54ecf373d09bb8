"""Try summarizers in order, so that there is a summary whatever a model does."""

from collections.abc import Sequence

import attrs

from lossless_memory.context.summarizers.checks import SummaryResult
from lossless_memory.context.summarizers.custom import CustomSummarizer
from lossless_memory.context.summarizers.extractive import ExtractiveSummarizer
from lossless_memory.context.summarizers.llm import LlmSummarizer
from lossless_memory.journal.journal import Journal
from lossless_memory.models.llm.factory import Chains
from lossless_memory.models.llm.failures import ChainFailed
from lossless_memory.protocols import CountTokens, Summarizer, SummaryRequest


@attrs.frozen
class FallbackSummarizer:
    """Returns the first usable summary of the `models`, or else an extract marked for repair."""

    models: Sequence[CustomSummarizer | LlmSummarizer]
    extractive: ExtractiveSummarizer

    @classmethod
    def of(
        cls, journal: Journal, chains: Chains, count: CountTokens, custom: Summarizer | None
    ) -> "FallbackSummarizer":
        """Ask the user's summarizer, or else the LLM, for a normal summary and then a brief one."""
        models: Sequence[CustomSummarizer | LlmSummarizer] = []
        if custom is not None:
            models = [CustomSummarizer(custom, count, brief) for brief in (False, True)]
        elif chains.summary:
            models = [LlmSummarizer(journal, chains.summary, count, b) for b in (False, True)]
        return cls(models, ExtractiveSummarizer(count))

    def summarize(self, request: SummaryRequest, *, use_model: bool = True) -> SummaryResult:
        attempted: dict[str, str] = {}
        errors: dict[str, str] = {}
        models = self.models if use_model else ()
        for summarizer in models:
            try:
                result = summarizer.summarize(request)
            except ChainFailed as failure:
                attempted |= failure.attempted
                errors |= failure.errors
                if not failure.answered:  # Other wording does not help a model that is down.
                    break
            else:
                attempted |= result.attempted
                errors |= result.errors
                errors = {name: why for name, why in errors.items() if attempted[name] != "ok"}
                return attrs.evolve(result, attempted=attempted, errors=errors)
        return SummaryResult(
            self.extractive.summarize(request),
            self.extractive.name,
            needs_repair=bool(self.models),
            attempted=attempted | {self.extractive.name: "ok"},
            errors=errors,
        )
