"""Getting a summary that fits, whatever the model does."""

import re
from collections.abc import Iterator, Mapping
from functools import partial

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.journal.journal import Journal
from lossless_memory.llm import failures, replies
from lossless_memory.llm.chain import ChainFailed, ModelChain
from lossless_memory.llm.factory import name_of
from lossless_memory.llm.timeouts import as_reply
from lossless_memory.protocols import CountTokens, Prompt, Reply, Summarizer, SummaryRequest
from lossless_memory.summarizers import llm
from lossless_memory.summarizers.extractive import extract
from lossless_memory.tokens.estimate import clip

EXTRACTIVE = "extractive"

_WHOLE_SENTENCES = re.compile(r".*(?:[.!?](?=\s)|[。！？\n])", re.DOTALL)
_CLOSING_ALONE = re.compile(rf"\W*{llm.CLOSING}.*", re.IGNORECASE)
_LONGEST_QUOTE = 200


@attrs.frozen(kw_only=True)
class SummaryResult:
    """A summary's text, with who wrote it and what was tried on the way."""

    text: str
    model: str
    needs_repair: bool = False
    attempted: Mapping[str, str] = attrs.field(factory=dict)
    errors: Mapping[str, str] = attrs.field(factory=dict)


class FallbackSummarizer:
    """Tries a normal summary, then an aggressive one, then extracts and marks it for repair."""

    def __init__(
        self, summarizer: Summarizer | None, chain: ModelChain | None, count: CountTokens
    ) -> None:
        if summarizer is not None and (
            isinstance(summarizer, type) or not callable(getattr(summarizer, "summarize", None))
        ):
            raise InvalidInput(
                "summarizer must be an object with a method summarize(request). To summarize "
                "with a function that calls a model, pass it as llm=."
            )
        self._summarizer = summarizer
        self._chain = chain
        self._count = count
        self._refrain: int | None = None
        """The hash of a reply that the model gives whether or not it sees the summary before."""
        self.uses_model = summarizer is not None or chain is not None

    def summarize(
        self, journal: Journal, request: SummaryRequest, *, use_model: bool = True
    ) -> SummaryResult:
        """Return text that fits `request.max_tokens`. No model is asked more than twice."""
        attempted: dict[str, str] = {}
        errors: dict[str, str] = {}
        for aggressive in (False, True) if use_model and self.uses_model else ():
            try:
                result = self._attempt(journal, request, aggressive)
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
            text=extract(request, self._count),
            model=EXTRACTIVE,
            needs_repair=self.uses_model,
            attempted=attempted | {EXTRACTIVE: "ok"},
            errors=errors,
        )

    def _attempt(
        self, journal: Journal, request: SummaryRequest, aggressive: bool
    ) -> SummaryResult:
        if self._summarizer is not None:
            return self._ask_summarizer(self._summarizer, request, aggressive)
        assert self._chain is not None
        previous = request.previous
        if aggressive:  # A weak model summarizes its background in place of the source.
            request = attrs.evolve(request, previous=None)
        prompt = llm.prompt_for(request, aggressive=aggressive)
        answer = self._chain.ask(journal, prompt, reject=partial(self._flaw, request, prompt))
        if aggressive and _repeats(said := replies.prose(answer.reply.text), previous):
            self._refrain = hash(said)
        text = self._fit(answer.reply, request)
        return SummaryResult(
            text=text, model=answer.model, attempted=answer.attempted, errors=answer.errors
        )

    def _ask_summarizer(
        self, summarizer: Summarizer, request: SummaryRequest, aggressive: bool
    ) -> SummaryResult:
        name = name_of(summarizer)
        target = max(1, request.max_tokens // 2) if aggressive else request.max_tokens
        try:
            reply = as_reply(summarizer.summarize(attrs.evolve(request, max_tokens=target)))
        except Exception as error:  # noqa: BLE001 - The user's code, whose failure is reported.
            raise ChainFailed({name: "error"}, {name: failures.describe(error)}) from None
        if flaw := replies.fault(reply) or self._flaw(request, None, reply):
            raise ChainFailed({name: "empty" if flaw == "empty" else "error"}, {name: flaw}, True)
        text = self._fit(reply, request)
        return SummaryResult(text=text, model=reply.model or name, attempted={name: "ok"})

    def _flaw(self, request: SummaryRequest, prompt: Prompt | None, reply: Reply) -> str | None:
        text = replies.prose(reply.text)
        if _CLOSING_ALONE.fullmatch(text):
            return "empty"
        copied = prompt and hash(text) != self._refrain and _copies(text, request, prompt)
        if copied or request.text.strip() in text:
            return "echo"
        size = self._count(text)
        if size > request.max_tokens and size > min(llm.leeway(request), self._count(request.text)):
            return "too long"
        return None if self._fit(reply, request) else "too long"

    def _fit(self, reply: Reply, request: SummaryRequest) -> str:
        trimmed = _trimmings(replies.prose(reply.text), request.max_tokens, self._count)
        return next((text for text in trimmed if self._count(text) <= request.max_tokens), "")


def _copies(text: str, request: SummaryRequest, prompt: Prompt) -> bool:
    """Tell whether a reply is a passage of its prompt, or mostly the summary before."""
    if len(text) <= _LONGEST_QUOTE:
        return False
    if not request.text.replace(text, "").strip():
        return False  # Summaries that all say the same are rightly condensed into one of them.
    return (
        prompt.system in text
        or text in f"{prompt.system}\n{prompt.text}"
        or _repeats(text, request.previous)
    )


def _repeats(text: str, previous: str | None) -> bool:
    return 2 * sum(len(line) for line in text.split("\n") if line in (previous or "")) > len(text)


def _trimmings(text: str, tokens: int, count: CountTokens) -> Iterator[str]:
    """Yield ever shorter forms of a summary, keeping its closing line for as long as can be."""
    yield text
    body, closing, topics = text.rpartition(llm.CLOSING)
    if body.strip():
        ending = "\n" + clip(closing + topics, tokens // 4, count)
        if len(ending) > len(closing) + 2:
            yield _sentences(body, tokens - count(ending) - 1, count) + ending
    yield _sentences(body.strip() or text, tokens, count)
    yield clip(text, tokens, count)


def _sentences(text: str, tokens: int, count: CountTokens) -> str:
    kept = clip(text, tokens, count)
    whole = _WHOLE_SENTENCES.match(text, 0, len(kept) + 1) if kept != text else None
    return (whole[0] if whole and whole.end() > len(kept) // 2 else kept).strip()
