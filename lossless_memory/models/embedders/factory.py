"""Choosing the embedder. Nothing is loaded or downloaded until it first embeds."""

from __future__ import annotations

import enum
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Final, TypeAlias

from lossless_memory.config import EmbedderConfig
from lossless_memory.errors import InvalidInput
from lossless_memory.models.embedders.sentence_transformers import SentenceTransformerEmbedder
from lossless_memory.protocols import Embedder
from lossless_memory.text import validation

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Default(enum.Enum):
    DEFAULT = enum.auto()

    def __repr__(self) -> str:
        return "<the configured embedder>"


DEFAULT: Final = Default.DEFAULT

EmbedderSource: TypeAlias = (
    Embedder | Callable[[list[str]], Any] | str | os.PathLike[str] | Default | None
)


class FunctionEmbedder:
    """Wraps a function from a list of texts to their vectors. Its name may not be unique."""

    def __init__(self, function: Callable[[list[str]], Any]) -> None:
        self._function = function
        self.name = f"function:{getattr(function, '__qualname__', type(function).__qualname__)}"

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors: NDArray[np.float32] = self._function(list(texts))
        return vectors


def open_embedder(config: EmbedderConfig, given: EmbedderSource = DEFAULT) -> Embedder | None:
    """Return the embedder that the caller gave, or else the one that the settings name."""
    if given is None or (given is DEFAULT and config.provider == "none"):
        return None
    if given is DEFAULT or isinstance(given, str | os.PathLike):
        model = validation.text(
            config.model if given is DEFAULT else os.fspath(given), "The embedder"
        )
        return _by_name(model, config)
    if isinstance(given, Embedder) and not isinstance(given, type):
        validation.text(given.name, "The embedder's name", most=validation.MAX_NAME_CHARS)
        return given
    if callable(given) and not isinstance(given, type):
        return FunctionEmbedder(given)
    raise InvalidInput(
        f"The embedder {validation.brief(given)} cannot be used. Pass a model's name or folder, a "
        "function from a list of texts to vectors, an object with `name` and `embed`, or None."
    )


def _by_name(model: str, config: EmbedderConfig) -> Embedder:
    """Where queries and passages are embedded alike, a stored question needs no second vector."""
    same_prompts = (config.query_prompt or "") == (config.document_prompt or "")
    if config.provider == "openai":
        from lossless_memory.models.embedders.openai import AsymmetricRemoteEmbedder, RemoteEmbedder

        return (RemoteEmbedder if same_prompts else AsymmetricRemoteEmbedder)(model, config)
    if config.provider == "sentence-transformers":
        return SentenceTransformerEmbedder(model, config)
    from lossless_memory.models.embedders.onnx import AsymmetricOnnxEmbedder, OnnxEmbedder

    # Any other model may name prompts of its own, in files that are read only when it loads.
    symmetric = same_prompts and model == EmbedderConfig().model
    return (OnnxEmbedder if symmetric else AsymmetricOnnxEmbedder)(model, config)
