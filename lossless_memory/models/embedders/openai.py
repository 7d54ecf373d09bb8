"""Vectors from an OpenAI-compatible `/embeddings` endpoint."""

import os
import re
import time
import weakref
import zlib
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from lossless_memory import errors
from lossless_memory.config import EmbedderConfig
from lossless_memory.errors import InvalidInput, ModelError
from lossless_memory.models.embedders.recipe import suffix

_RETRY_SECONDS = 30.0
_LARGEST_BATCH = 2_048
_REFUSALS = (400, 413, 422)
_ABOUT_THE_BATCH = re.compile(r"batch|at most|too many|max(?:imum)?.{0,20}(?:inputs|items|texts)")


@attrs.define
class _Refused(Exception):
    status: int
    body: str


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
        self._batch_size = _LARGEST_BATCH
        self._encoding: str | None = "float"
        self._document_prompt = config.document_prompt or ""
        self._query_prompt = config.query_prompt or ""
        # Two servers may give different models one name.
        self.name = f"openai:{model}@{zlib.crc32(self._client.base_url.host.encode()):08x}"
        self.name += suffix(config.query_prompt, config.document_prompt)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._embed([self._document_prompt + text for text in texts])

    def _embed(self, texts: list[str]) -> NDArray[np.float32]:
        """Send the texts in batches. A refusal shows what to change, and what works is kept."""
        rows: list[Any] = []
        size, encoding = self._batch_size, self._encoding
        while len(rows) < len(texts):
            batch = texts[len(rows) : len(rows) + size]
            try:
                rows += self._request(batch, encoding)
            except _Refused as refusal:
                said = refusal.body.lower()
                if encoding == "float" and re.search("encoding.?format|base64", said):
                    encoding = None
                elif len(batch) > 1:
                    size = _smaller(said, len(batch))
                else:
                    raise self._failure(f"answered with status {refusal.status}") from None
            else:
                self._encoding = encoding
        # Kept only now: one text that is refused at any size says nothing of the batch.
        self._batch_size = size
        return np.array(rows, np.float32)

    def _request(self, texts: list[str], encoding: str | None) -> list[Any]:
        if time.monotonic() < self._retry_at:
            raise self._failure("timed out a moment ago")
        # Without a format the client asks for base64, and reads either.
        options = {"encoding_format": encoding} if encoding else {}
        # The client's own errors are not passed on, since they can quote the key.
        try:
            reply = self._client.embeddings.create(model=self._model, input=texts, **options)
        except self._openai.APITimeoutError:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            raise self._failure("timed out") from None
        except self._openai.APIStatusError as error:
            if error.status_code in _REFUSALS:
                raise _Refused(error.status_code, str(error.body)) from None
            raise self._failure(f"answered with status {error.status_code}") from None
        except self._openai.OpenAIError:
            raise self._failure("could not be reached") from None
        if len(reply.data) != len(texts):
            raise self._failure(f"gave {len(reply.data):,} vectors for {len(texts):,} texts")
        return [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]

    def _failure(self, what: str) -> ModelError:
        return ModelError(
            f"The endpoint of the embedder {self._model} {what}. Check embedder.base_url, "
            "embedder.model and embedder.api_key."
        )


class AsymmetricRemoteEmbedder(RemoteEmbedder):
    """An endpoint that is given one prompt before queries and another before passages."""

    def embed_query(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._embed([self._query_prompt + text for text in texts])


def _smaller(refusal: str, refused: int) -> int:
    """Return the limit on a batch that a refusal names, or else half the refused size."""
    numbers = map(int, re.findall(r"(?<![\w\[.-])\d{1,4}\b(?![\]-])", refusal))
    limits = [n for n in numbers if 1 < n < refused and n not in _REFUSALS]
    return max(limits) if limits and _ABOUT_THE_BATCH.search(refusal) else (refused + 1) // 2
