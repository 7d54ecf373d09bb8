"""Asking models in order until one gives a usable reply."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import attrs

from lossless_memory import tracing
from lossless_memory.config import LlmConfig
from lossless_memory.errors import StoreError
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.journal import ModelCall
from lossless_memory.messages import content
from lossless_memory.models.llm import replies, window
from lossless_memory.models.llm.circuit_breaker import CircuitBreaker, HourlyLimit
from lossless_memory.models.llm.failures import (
    FILTERED,
    ChainFailed,
    PromptTooLong,
    RequestAdjusted,
    RequestFailed,
)
from lossless_memory.models.llm.timeouts import TimedRunner
from lossless_memory.protocols import LlmCall, Prompt, Reply

if TYPE_CHECKING:
    from tenacity import RetryCallState

Reject: TypeAlias = Callable[[Reply], str | None]
"""Says in a word or two why a reply won't do. The words go into the audit, so never quote it."""

_LONGEST_WAIT = 30.0
_MOST_ADJUSTMENTS = 9
_SMALLEST_PROMPT = 500
_T = TypeVar("_T")
_log = logging.getLogger("lossless_memory")


@attrs.frozen(kw_only=True)
class Candidate:
    """One model of a chain. `identity` tells it from another of the same name."""

    name: str
    call: LlmCall = attrs.field(repr=False)
    timeout: float
    identity: str = ""
    breaker: CircuitBreaker = attrs.field(factory=CircuitBreaker, repr=False)
    watch: window.WindowWatch = attrs.field(factory=window.WindowWatch, repr=False)
    close: Callable[[], None] = attrs.field(default=lambda: None, repr=False)


@attrs.frozen(kw_only=True)
class Answer:
    """A usable reply, and what it took to get it."""

    reply: Reply
    attempted: Mapping[str, str]
    errors: Mapping[str, str]

    @property
    def model(self) -> str:
        return str(self.reply.model)


class ModelChain:
    """Models in order of preference. Threads and scopes share one."""

    def __init__(
        self, candidates: Sequence[Candidate], config: LlmConfig, limit: HourlyLimit
    ) -> None:
        import tenacity  # It loads tornado if that is installed.

        self.name = " > ".join(candidate.name + candidate.identity for candidate in candidates)
        self._input_tokens = self._configured_tokens = config.input_tokens
        # The longest that one `ask` can take, which is how long a job's lease must last.
        waits = config.retries * _LONGEST_WAIT
        self.max_seconds = sum(c.timeout * (config.retries + 1) + waits for c in candidates)
        self._candidates = candidates
        self._limit = limit
        self._runner = TimedRunner()
        backoff = tenacity.wait_exponential(multiplier=0.25, max=8) + tenacity.wait_random(0, 0.25)
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_worth_retrying),
            wait=partial(_pause, backoff),
            stop=tenacity.stop_after_attempt(config.retries + 1),
            sleep=self._runner.sleep,
            reraise=True,
        )

    def fitted(self, job: Callable[[int], _T]) -> _T:
        """Run `job` with the most tokens to put in one prompt, and with fewer if that is too many.

        A smaller size is kept for later jobs once it has worked.
        """
        tokens = self._input_tokens
        while True:
            try:
                result = job(tokens)
            except ChainFailed as failure:
                if failure.fits is None or not _SMALLEST_PROMPT <= failure.fits < tokens:
                    raise
                tokens = failure.fits
            else:
                self._input_tokens = min(self._input_tokens, tokens)
                return result

    def ask(self, journal: Journal, prompt: Prompt, *, reject: Reject | None = None) -> Answer:
        """Return the first usable reply, or raise `ChainFailed`. Each request is audited.

        A reply that is empty, refused or cut off never gets as far as `reject`.
        """
        prompt = attrs.evolve(prompt, text=content.well_formed(prompt.text))
        answered = False
        attempted: dict[str, str] = {}
        errors: dict[str, str] = {}
        fits = None
        for candidate in self._candidates:
            try:
                reply, flaw = self._request_with_retries(journal, candidate, prompt, reject)
            except RequestFailed as failure:
                attempted[candidate.name], errors[candidate.name] = "error", str(failure)
                answered |= failure.outcome == FILTERED
                if isinstance(failure, PromptTooLong):
                    # A window must hold the reply as well.
                    fits = (failure.window or window.size(prompt)) * 2 // 3
                continue
            if flaw is None:
                attempted[candidate.name] = "ok"
                return Answer(reply=reply, attempted=attempted, errors=errors)
            attempted[candidate.name] = "empty" if flaw == "empty" else "error"
            errors[candidate.name], answered = f"the reply was rejected: {flaw}", True
        raise ChainFailed(attempted, errors, answered, fits)

    def check(self) -> list[str]:
        """Return what keeps calls from being made. It makes none itself."""
        refusals = [(c.name, c.breaker.refusal()) for c in self._candidates]
        problems = [
            f"The model {name} is {refusal}. Correct its settings, or wait."
            for name, refusal in refusals
            if refusal
        ]
        if refusal := self._limit.refusal():
            problems.append(f"Models are {refusal}. Raise it, or wait.")
        return problems

    def reset(self) -> None:
        """Close the breakers and try long prompts again, since the cause may be gone."""
        self._input_tokens = self._configured_tokens
        for candidate in self._candidates:
            candidate.breaker.reset()

    def close(self) -> None:
        """Release the clients. A call in flight, and any later one, fails at once."""
        self._runner.close()
        for candidate in self._candidates:
            candidate.close()

    def _request_with_retries(
        self, journal: Journal, candidate: Candidate, prompt: Prompt, reject: Reject | None
    ) -> tuple[Reply, str | None]:
        try:
            result = self._retrying.copy()(self._adjusting, journal, candidate, prompt, reject)
        except RequestFailed as failure:
            candidate.breaker.failed(failure)
            raise
        candidate.breaker.reset()
        return result

    def _adjusting(
        self, journal: Journal, candidate: Candidate, prompt: Prompt, reject: Reject | None
    ) -> tuple[Reply, str | None]:
        """Make one request, and more while the provider learns how its endpoint wants them."""
        call = candidate.call
        for _ in range(_MOST_ADJUSTMENTS):
            try:
                return self._request(journal, candidate, call, prompt, reject)
            except RequestAdjusted as adjusted:
                call = adjusted.again
        return self._request(journal, candidate, call, prompt, reject)

    def _request(
        self,
        journal: Journal,
        candidate: Candidate,
        call: LlmCall,
        prompt: Prompt,
        reject: Reject | None,
    ) -> tuple[Reply, str | None]:
        if refusal := candidate.breaker.refusal() or self._limit.refusal(spend=True):
            raise RequestFailed("skipped", refusal)
        started, reply = time.monotonic(), Reply("")
        try:
            with tracing.span("model_call", purpose=prompt.purpose, model=candidate.name) as span:
                reply = self._runner.run(lambda: call(prompt), candidate.timeout)
                span.update(input_tokens=reply.input_tokens, output_tokens=reply.output_tokens)
            candidate.watch.check(prompt, reply)
        except RequestFailed as failure:
            spent = attrs.evolve(reply, model=reply.model or candidate.name)
            _audit(journal, prompt, spent, failure.outcome, started)
            raise
        reply = attrs.evolve(reply, model=reply.model or candidate.name)
        flaw = replies.fault(reply) or (reject(reply) if reject else None)
        _audit(journal, prompt, reply, flaw or "ok", started)
        return reply, flaw


def _worth_retrying(error: BaseException) -> bool:
    # For a longer wait we go on to the next model, and the breaker pauses this one meanwhile.
    return (
        isinstance(error, RequestFailed) and error.retryable and (error.wait or 0) <= _LONGEST_WAIT
    )


def _pause(backoff: Callable[["RetryCallState"], float], state: "RetryCallState") -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, RequestFailed) and error.wait is not None:
        return error.wait
    return backoff(state)


def _audit(journal: Journal, prompt: Prompt, reply: Reply, outcome: str, started: float) -> None:
    seconds = round(time.monotonic() - started, 4)

    def plan(_: object) -> list[ModelCall]:
        entry = ModelCall(
            at=journal.now(),
            purpose=prompt.purpose,
            model=str(reply.model),
            outcome=outcome,
            seconds=seconds,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
        )
        return [entry]

    try:
        journal.commit(plan)
    except StoreError as error:  # The reply is paid for, so it is not thrown away over this.
        _log.warning("A call to %s is missing from the audit: %s", reply.model, error)
