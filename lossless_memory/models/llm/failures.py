"""Why a request to a model failed, and what may be done about it."""

import math
import re
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from lossless_memory.errors import ModelError
from lossless_memory.protocols import LlmCall
from lossless_memory.text import times

FILTERED = "filtered"
"""The outcome of a request that the endpoint turned down for what it says."""

_FILTERED = re.compile(r"content[ _](?:filter|policy|management)", re.IGNORECASE)
_SECRET = re.compile(r"\bsk-[\w*.-]{6,}|(?<=Bearer )\S+|(?<=://)[^/\s@]+(?=@)|(?<=key=)[^\s&]+")


class RequestFailed(ModelError):
    """One request's failure. `outcome` goes into the audit, so it holds nothing that was said."""

    def __init__(
        self, outcome: str, detail: str = "", *, retryable: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(f"{outcome}: {detail}" if detail else outcome)
        self.outcome = outcome
        self.retryable = retryable
        self.wait = wait


class RequestAdjusted(RequestFailed):
    """A failure that asking another way may mend. `again` makes that other request."""

    def __init__(self, outcome: str, detail: str, again: LlmCall) -> None:
        super().__init__(outcome, detail)
        self.again = again


class PromptTooLong(RequestFailed):
    """The prompt did not fit the model's window. `window` is its size in tokens, if known."""

    def __init__(self, detail: str, window: int | None = None) -> None:
        super().__init__("prompt too long", detail)
        self.window = window


class ChainFailed(ModelError):
    """No model gave a usable reply.

    `answered` says that a model is up, so that another prompt may do better. `fits` is the size of
    prompt to try next, if this one was too long.
    """

    def __init__(
        self,
        attempted: Mapping[str, str],
        errors: Mapping[str, str],
        answered: bool = False,
        fits: int | None = None,
    ) -> None:
        super().__init__(attempted, errors, answered, fits)
        self.attempted = attempted
        self.errors = errors
        self.answered = answered
        self.fits = fits

    @property
    def ends_job(self) -> bool:
        """Whether the job's other batches must wait: no model is up, or prompts must shrink."""
        return bool(self.fits) or not self.answered

    def __str__(self) -> str:
        causes = "; ".join(f"{name}: {error}" for name, error in self.errors.items())
        return f"No model gave a usable reply ({causes}). Try again, or add a model to llm.chain."


def describe(error: BaseException, key: str = "") -> str:
    """Return an exception as one short line, without keys."""
    text = f"{type(error).__name__}: {error}"
    text = text.replace(key, "***") if key else text
    return " ".join(_SECRET.sub("***", text[:2000]).split())[:300]


def from_exception(error: Exception) -> RequestFailed:
    """Classify what a user's function raised. Retrying is left to the client inside it."""
    denied = getattr(error, "status_code", None) in (401, 403)
    return _denied() if denied else RequestFailed("error", describe(error))


def from_status(error: Any, key: str) -> RequestFailed:
    """Classify an SDK's `APIStatusError` as OpenAI and Anthropic document theirs."""
    status, headers = error.status_code, error.response.headers
    if status in (401, 403):
        return _denied()
    if status == 400 and _FILTERED.search(str(error.body)):
        return RequestFailed(FILTERED, describe(error, key))
    temporary = status in (408, 409, 429) or (status >= 500 and status != 501)
    temporary &= "insufficient_quota" not in str(error.body)
    retryable = {"true": True, "false": False}.get(headers.get("x-should-retry"), temporary)
    wait = _retry_after(headers) if retryable else None
    return RequestFailed(f"http {status}", describe(error, key), retryable=retryable, wait=wait)


def _denied() -> RequestFailed:
    # The provider's own words are left out, since they may quote the key.
    return RequestFailed(
        "auth", "the provider rejected the key (HTTP 401 or 403); check api_key_env"
    )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    given = headers.get("retry-after", "")
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
        lambda: float(given),
        lambda: (times.to_utc(parsedate_to_datetime(given), "") - times.now()).total_seconds(),
    )
    for read in readings:
        try:
            seconds = read()
        except ValueError:
            continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None
