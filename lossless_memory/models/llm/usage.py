"""How much each model was used in a scope."""

from collections.abc import Mapping

import attrs

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.journal import ModelCall
from lossless_memory.journal.view import View


@attrs.frozen(kw_only=True)
class Usage:
    """What one model was asked in a scope. Tokens are those that it reported."""

    calls: int = 0
    failures: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0


class _Totals:
    types = (ModelCall.type,)

    def __init__(self) -> None:
        self.by_model: dict[str, Usage] = {}

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, ModelCall):
            before = self.by_model.get(record.model, Usage())
            self.by_model[record.model] = Usage(
                calls=before.calls + 1,
                failures=before.failures + (record.outcome != "ok"),
                input_tokens=before.input_tokens + (record.input_tokens or 0),
                output_tokens=before.output_tokens + (record.output_tokens or 0),
                seconds=round(before.seconds + record.seconds, 4),
            )


def usage(view: View) -> Mapping[str, Usage]:
    """Return the audit's totals, by model."""
    return dict(view.project(_Totals).by_model)
