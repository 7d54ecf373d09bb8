"""Models behind the official OpenAI and Anthropic SDKs."""

import os
import re
from abc import ABC, abstractmethod
from functools import partial
from typing import Any, ClassVar
from urllib.parse import urlsplit

import attrs

from lossless_memory import errors
from lossless_memory.config import ModelConfig
from lossless_memory.errors import InvalidInput
from lossless_memory.models.llm import failures
from lossless_memory.models.llm.failures import PromptTooLong, RequestAdjusted, RequestFailed
from lossless_memory.models.llm.schemas import without_bounds
from lossless_memory.protocols import Prompt, Reply

_ROOM_TO_REASON = 8_000
_LEAST_ROOM_TO_REASON = 1_000
_NO_KEY = "not-needed"  # Local servers take any key, but the SDKs insist on one.
_TEMPERATURE = 0.1  # For JSON. Local servers default to 0.8, which suits stories more than ids.
_REFUSALS = (400, 413, 422, 501)
_TOO_MANY_TOKENS = re.compile(
    r"too (?:large|high|big)|exceed|at most|maximum|less than|range", re.I
)
_WINDOW_FULL = re.compile(
    r"context[ _](?:length|size|window|limit)|(?:prompt|input) is too long", re.I
)
_LIMIT_NAME = re.compile(r"max_(?:completion_)?tokens")


@attrs.frozen
class _Dialect:
    """How an endpoint wants to be asked, as far as its refusals and replies have shown."""

    limit_name: str = "max_tokens"
    """The old name comes first: a server that needs the new one says so, but not the reverse."""
    headroom: int | None = None
    """Tokens on top of a prompt's own limit, once the model is seen to reason."""
    structured: bool = True
    takes_temperature: bool = True

    def limit(self, prompt: Prompt) -> int:
        return prompt.max_tokens + (self.headroom or 0)

    def after(self, refusal: str, prompt: Prompt) -> "_Dialect | None":
        """Return what to try next. No step is ever undone, so the trying comes to an end."""
        over_limit = _TOO_MANY_TOKENS.search(refusal) and "token" in refusal
        if over_limit or _WINDOW_FULL.search(refusal):
            if not self.headroom:
                return None
            half = self.headroom // 2
            return attrs.evolve(self, headroom=half if half >= _LEAST_ROOM_TO_REASON else 0)
        if _LIMIT_NAME.search(refusal) and self.limit_name == "max_tokens":
            return attrs.evolve(self, limit_name="max_completion_tokens")
        if "temperature" in refusal and self.takes_temperature:
            return attrs.evolve(self, takes_temperature=False)
        # Endpoints word this refusal in too many ways to know it by its text.
        return attrs.evolve(self, structured=False) if prompt.schema else None


class Provider(ABC):
    """An `LlmCall` that makes exactly one request. The chain does the retrying.

    A refusal only suggests another dialect. It is kept once a request in it has worked.
    """

    client_class: ClassVar[str]

    def __init__(self, config: ModelConfig) -> None:
        self._sdk = errors.require(config.provider, extra=config.provider)
        self._model = config.model
        self._dialect = _Dialect()
        self.base_url = _base_url(config)
        self._key = _key(config, needed=self.base_url is None)
        self._client = getattr(self._sdk, self.client_class)(
            api_key=self._key, base_url=self.base_url, timeout=config.timeout, max_retries=0
        )
        if _is_elsewhere(config):  # OpenAI's SDK takes these ids from the environment.
            self._client.organization = self._client.project = None

    def __call__(self, prompt: Prompt, /) -> Reply:
        return self._attempt(self._dialect, "", prompt)

    def _attempt(self, dialect: _Dialect, refusal: str, prompt: Prompt) -> Reply:
        """Ask in `dialect`. `refusal` is what the endpoint said to the last try, if anything."""
        reply, reasoned = self._send(dialect, prompt)
        if reply.finish_reason not in ("length", "max_tokens"):
            if reasoned and dialect.headroom is None:
                self._dialect = attrs.evolve(dialect, headroom=_ROOM_TO_REASON)
            elif refusal or dialect.headroom == _ROOM_TO_REASON:
                self._dialect = dialect
            return reply
        if _WINDOW_FULL.search(refusal):
            raise PromptTooLong("it leaves the model no room to reason")
        # Reasoning counts against the limit. Some endpoints hide it, and just return nothing.
        if reasoned or not reply.text.strip():
            squeezed = refusal and dialect.headroom is not None
            if not squeezed and dialect.headroom != _ROOM_TO_REASON:
                roomy = attrs.evolve(dialect, headroom=_ROOM_TO_REASON)
                again = partial(self._attempt, roomy, refusal)
                raise RequestAdjusted("cut off", "reasoning used up its tokens", again)
        return reply

    def _send(self, dialect: _Dialect, prompt: Prompt) -> tuple[Reply, bool]:
        """Like `_request`, with each of the SDK's errors as a `RequestFailed`."""
        if not dialect.structured:
            prompt = attrs.evolve(prompt, schema=None)
        try:
            return self._request(prompt, dialect)
        except self._sdk.APIStatusError as error:
            raise self._failure(error, dialect, prompt) from None
        except self._sdk.APIConnectionError as error:
            outcome = "timeout" if isinstance(error, self._sdk.APITimeoutError) else "unreachable"
            detail = failures.describe(error, self._key)
            raise RequestFailed(outcome, detail, retryable=True) from None
        except (self._sdk.APIError, AttributeError, LookupError, TypeError, ValueError) as error:
            detail = failures.describe(error, self._key)
            raise RequestFailed("malformed", f"check the model's base_url ({detail})") from None

    def _failure(self, error: Any, dialect: _Dialect, prompt: Prompt) -> RequestFailed:
        failure = failures.from_status(error, self._key)
        if error.status_code not in _REFUSALS or failure.outcome == failures.FILTERED:
            return failure
        refusal, detail = str(error.body), failures.describe(error, self._key)
        if other := dialect.after(refusal, prompt):
            return RequestAdjusted(failure.outcome, detail, partial(self._attempt, other, refusal))
        if error.status_code == 413 or _WINDOW_FULL.search(refusal):
            return PromptTooLong(detail)
        return failure

    def close(self) -> None:
        self._client.close()

    @abstractmethod
    def _request(self, prompt: Prompt, dialect: _Dialect) -> tuple[Reply, bool]:
        """Return the reply, and whether the model reasoned before it."""


class OpenAIModel(Provider):
    client_class = "OpenAI"

    def _request(self, prompt: Prompt, dialect: _Dialect) -> tuple[Reply, bool]:
        options: dict[str, object] = {dialect.limit_name: dialect.limit(prompt)}
        if prompt.schema:
            shape = {"name": "reply", "strict": True, "schema": prompt.schema}
            options["response_format"] = {"type": "json_schema", "json_schema": shape}
            if dialect.takes_temperature:
                options["temperature"] = _TEMPERATURE
        response = self._client.chat.completions.create(
            model=self._model,
            messages=[
                {"role": "system", "content": prompt.system},
                {"role": "user", "content": prompt.text},
            ],
            **options,
        )
        choice = response.choices[0]
        reply = Reply(
            choice.message.content or "",
            response.model,
            input_tokens=_field(response, "usage", "prompt_tokens"),
            output_tokens=_field(response, "usage", "completion_tokens"),
            finish_reason="refusal" if choice.message.refusal else choice.finish_reason,
        )
        signs = (
            _field(response, "usage", "completion_tokens_details", "reasoning_tokens"),
            _field(choice.message, "reasoning") or _field(choice.message, "reasoning_content"),
            reply.text.lstrip().startswith("<think>"),
        )
        return reply, any(signs)


class AnthropicModel(Provider):
    client_class = "Anthropic"

    def _request(self, prompt: Prompt, dialect: _Dialect) -> tuple[Reply, bool]:
        options = {}
        if prompt.schema:
            shape = {"type": "json_schema", "schema": without_bounds(prompt.schema)}
            options["output_config"] = {"format": shape}
        response = self._client.messages.create(
            model=self._model,
            system=prompt.system,
            messages=[{"role": "user", "content": prompt.text}],
            max_tokens=dialect.limit(prompt),
            **options,
        )
        reply = Reply(
            "".join(block.text for block in response.content if block.type == "text"),
            response.model,
            input_tokens=_field(response, "usage", "input_tokens"),
            output_tokens=_field(response, "usage", "output_tokens"),
            finish_reason=response.stop_reason,
        )
        return reply, any(block.type.endswith("thinking") for block in response.content)


PROVIDERS: dict[str, type[Provider]] = {"openai": OpenAIModel, "anthropic": AnthropicModel}


def _field(value: Any, *path: str) -> Any:
    """Follow attributes that a compatible server may leave out."""
    for name in path:
        value = getattr(value, name, None)
    return value


def _base_url(config: ModelConfig) -> str | None:
    url = config.base_url or os.environ.get(f"{config.provider.upper()}_BASE_URL") or None
    try:
        parts = urlsplit(url or "")
        if url is None or (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        ):
            return url
    except ValueError:
        pass
    raise InvalidInput(
        f"The base_url of the model {config.model!r} is not an HTTP URL. Write it like "
        "http://localhost:11434/v1."
    )


def _is_elsewhere(config: ModelConfig) -> bool:
    """Tell whether the config names another server than the provider's own."""
    host = urlsplit(config.base_url).hostname if config.base_url else None
    return host not in (None, f"api.{config.provider}.com")


def _key(config: ModelConfig, *, needed: bool) -> str:
    variable = config.api_key_env or f"{config.provider.upper()}_API_KEY"
    # The provider's own key goes to no other server, unless the config names it.
    is_withheld = _is_elsewhere(config) and not config.api_key_env
    found = "" if is_withheld else os.environ.get(variable, "")
    key = (config.api_key or found).strip()
    if not key and (needed or config.api_key_env):
        # A key that was pasted in place of a variable's name must not be repeated.
        shown = variable if variable.isidentifier() and variable.isupper() else "in api_key_env"
        raise InvalidInput(
            f"The model {config.model!r} has no API key. Set the environment variable {shown}, "
            "or give the model an api_key."
        )
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput(
            f"The API key of the model {config.model!r} holds a character that HTTP cannot "
            "carry. Copy it again."
        )
    return key or _NO_KEY
