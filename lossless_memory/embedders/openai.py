"""Vectors from an OpenAI-compatible `/embeddings` endpoint."""

import os
import time
import weakref
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lossless_memory import errors
from lossless_memory.config import EmbedderConfig
from lossless_memory.errors import InvalidInput, ModelError

_RETRY_SECONDS = 30.0


class RemoteEmbedder:
    thread_safe = True

    def __init__(self, model: str, config: EmbedderConfig) -> None:
        self._openai = errors.require("openai", extra="openai")
        # The environment's key is OpenAI's, so it is not sent to another server.
        key = config.api_key or (None if config.base_url else os.environ.get("OPENAI_API_KEY"))
        if not key and not config.base_url:
            raise InvalidInput(
                "The openai embedder has no key. Set OPENAI_API_KEY or embedder.api_key, or set "
                "embedder.base_url to a server that needs none."
            )
        self._client = self._openai.OpenAI(
            api_key=key or "none", base_url=config.base_url, timeout=config.timeout, max_retries=1
        )
        weakref.finalize(self, self._client.close)
        self._model = model
        self._retry_at = 0.0
        # Two servers may give different models one name.
        self.name = f"openai:{model}@{zlib.crc32(self._client.base_url.host.encode()):08x}"

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        if time.monotonic() < self._retry_at:
            raise self._failure("timed out a moment ago")
        # The client's own errors are not passed on, since they can quote the key.
        try:
            reply = self._client.embeddings.create(
                model=self._model, input=list(texts), encoding_format="float"
            )
        except self._openai.APITimeoutError:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            raise self._failure("timed out") from None
        except self._openai.APIStatusError as error:
            raise self._failure(f"answered with status {error.status_code}") from None
        except self._openai.OpenAIError:
            raise self._failure("could not be reached") from None
        items = sorted(reply.data, key=lambda item: item.index or 0)
        return np.array([item.embedding for item in items], np.float32)

    def _failure(self, what: str) -> ModelError:
        return ModelError(
            f"The endpoint of the embedder {self._model} {what}. Check embedder.base_url, "
            "embedder.model and embedder.api_key."
        )
