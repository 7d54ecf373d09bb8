"""How much the models were used in a scope."""

import attrs

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.journal import ModelCall


@attrs.frozen(kw_only=True)
class Usage:
    """What a model, or a job, cost in a scope. Tokens are those that the models reported."""

    calls: int = 0
    failures: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0


def _plus(before: Usage, call: ModelCall) -> Usage:
    return Usage(
        calls=before.calls + 1,
        failures=before.failures + (call.outcome != "ok"),
        input_tokens=before.input_tokens + (call.input_tokens or 0),
        output_tokens=before.output_tokens + (call.output_tokens or 0),
        seconds=round(before.seconds + call.seconds, 4),
    )


class UsageTotals:
    """The projection of the audit. A job is the first word of a purpose, such as "dream"."""

    types = (ModelCall.type,)

    def __init__(self) -> None:
        self.by_model: dict[str, Usage] = {}
        self.by_job: dict[str, Usage] = {}

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, ModelCall):
            job = record.purpose.partition(" ")[0]
            self.by_model[record.model] = _plus(self.by_model.get(record.model, Usage()), record)
            self.by_job[job] = _plus(self.by_job.get(job, Usage()), record)
