"""An embedder and a reranker on sentence-transformers, which uses a GPU if there is one."""

from __future__ import annotations

import importlib.util
import math
import os
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from lossless_memory import errors
from lossless_memory.config import EmbedderConfig
from lossless_memory.errors import InvalidInput
from lossless_memory.messages import content
from lossless_memory.models.embedders.loading import LazyModel, LocalEmbedder
from lossless_memory.text import validation

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_PACKAGE, _EXTRA = "sentence_transformers", "sentence-transformers"
_MOST_WINDOWS = 16
_DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"  # The default, before its ONNX export.


class SentenceTransformerEmbedder(LocalEmbedder):
    """Runs any sentence-transformers model, with its own pooling and prompts."""

    def __init__(self, model: str, config: EmbedderConfig) -> None:
        from lossless_memory.models.embedders import recipe

        if config.pooling:
            raise InvalidInput(
                "embedder.pooling is for the onnx provider. Leave it out: sentence-transformers "
                "uses the model's own."
            )
        model = _DEFAULT_MODEL if model == EmbedderConfig().model else model
        self._config = config
        self.name = f"{_EXTRA}:{model}{recipe.suffix(config.query_prompt, config.document_prompt)}"

        def load() -> Any:
            loaded = _load("SentenceTransformer", model)
            recipe.warn_of_missing_prompts(model, config, declared=any(loaded.prompts.values()))
            return loaded

        _check_installed()
        remedy = "Check the name in embedder.model and go online once, or name the model's folder."
        self._model = LazyModel(model, load, what="The embedder", remedy=remedy)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._encode(self._model.get().encode_document, texts, self._config.document_prompt)

    def embed_query(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._encode(self._model.get().encode_query, texts, self._config.query_prompt)

    def embed_tokens(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        """Return each text's vectors before pooling, one for each token."""
        options = {"output_value": "token_embeddings", "prompt": "", "show_progress_bar": False}
        tensors = self._model.get().encode(list(map(content.well_formed, texts)), **options)
        return [tokens.float().cpu().numpy() for tokens in tensors]

    def _encode(self, encode: Any, texts: Sequence[str], prompt: str | None) -> NDArray[np.float32]:
        """A text that the model would cut short gets the mean of the vectors of its windows."""
        import numpy as np

        windows = [self._windows(text) for text in texts]
        flat = [window for each in windows for window in each]
        vectors = encode(flat, prompt=prompt, normalize_embeddings=True, show_progress_bar=False)
        starts = np.cumsum([0, *map(len, windows)])
        return np.array([vectors[a:b].mean(axis=0) for a, b in pairwise(starts)], np.float32)

    def _windows(self, text: str) -> list[str]:
        model = self._model.get()
        limit = model.max_seq_length or math.inf
        if len(text) < limit / 2 or limit == math.inf:
            return [text]
        tokens = len(model.tokenizer(text, verbose=False)["input_ids"])
        size = math.ceil(len(text) / math.ceil(tokens / limit))
        return [text[start : start + size] for start in range(0, len(text), size)][:_MOST_WINDOWS]


class CrossEncoderReranker:
    """A `Reranker` that reads the query together with each text. It loads on its first use.

    It needs the extra "sentence-transformers". `model` is a name on the Hub, or a folder.
    """

    name = "cross_encoder"

    def __init__(
        self, model: str | os.PathLike[str] = "cross-encoder/ms-marco-MiniLM-L6-v2"
    ) -> None:
        source = validation.text(
            os.fspath(model) if isinstance(model, os.PathLike) else model, "model"
        )
        _check_installed()
        self._model = LazyModel(
            source,
            lambda: _load("CrossEncoder", source),
            what="The reranker",
            remedy="Check the model's name and go online once, or name its folder.",
        )

    def rerank(self, query: str, texts: Sequence[str]) -> list[float]:
        pairs = [(content.well_formed(query), content.well_formed(text)) for text in texts]
        return list(map(float, self._model.get().predict(pairs, show_progress_bar=False)))


def _check_installed() -> None:
    """Fail now if the extra is missing, without the seconds that it takes to import torch."""
    if importlib.util.find_spec(_PACKAGE) is None:
        errors.require(_PACKAGE, extra=_EXTRA)


def _load(kind: str, model: str) -> Any:
    open_model = getattr(errors.require(_PACKAGE, extra=_EXTRA), kind)
    source = os.path.expanduser(model)  # noqa: PTH111 - Path's version can raise.
    try:  # Otherwise each start would ask the Hub for a newer revision, and fail offline.
        return open_model(source, local_files_only=True)
    except OSError:
        return open_model(source)
