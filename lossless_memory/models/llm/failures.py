"""Why a request to a model failed, and what may be done about it."""

import math
import re
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from lossless_memory.errors import ModelError
from lossless_memory.text import times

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
    """A failure from which the provider has learned to ask another way. Ask again at once."""


class ChainFailed(ModelError):
    """No model gave a usable reply. `answered` says whether any replied at all."""

    def __init__(
        self, attempted: Mapping[str, str], errors: Mapping[str, str], answered: bool = False
    ) -> None:
        super().__init__(attempted, errors, answered)
        self.attempted = attempted
        self.errors = errors
        self.answered = answered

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
