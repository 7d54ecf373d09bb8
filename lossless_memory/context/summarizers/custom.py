"""The summarizer that a user passes to `Memory.open`, with its replies checked."""

import attrs

from lossless_memory.context.summarizers import checks
from lossless_memory.errors import InvalidInput
from lossless_memory.models.llm import failures, replies
from lossless_memory.models.llm.factory import name_of
from lossless_memory.models.llm.failures import ChainFailed
from lossless_memory.models.llm.timeouts import as_reply
from lossless_memory.protocols import CountTokens, Summarizer, SummaryRequest


def validate_summarizer(given: Summarizer | None) -> Summarizer | None:
    if given is None or (callable(getattr(given, "summarize", 0)) and not isinstance(given, type)):
        return given
    raise InvalidInput(
        "summarizer must be an object with a method summarize(request). To summarize "
        "with a function that calls a model, pass it as llm=."
    )


@attrs.frozen
class CustomSummarizer:
    """Raises `ChainFailed` unless the user's summarizer does well. `brief` asks for half."""

    summarizer: Summarizer
    count: CountTokens
    brief: bool

    def summarize(self, request: SummaryRequest) -> checks.SummaryResult:
        name = name_of(self.summarizer)
        target = max(1, request.max_tokens // 2) if self.brief else request.max_tokens
        try:
            reply = as_reply(self.summarizer.summarize(attrs.evolve(request, max_tokens=target)))
        except Exception as error:  # noqa: BLE001 - The user's code, whose failure is reported.
            raise ChainFailed({name: "error"}, {name: failures.describe(error)}) from None
        flaw = replies.fault(reply) or checks.flaw(reply, request, self.count)
        if flaw:
            raise ChainFailed({name: "empty" if flaw == "empty" else "error"}, {name: flaw}, True)
        text = checks.trimmed(reply, request, self.count)
        return checks.SummaryResult(text, reply.model or name, attempted={name: "ok"})
