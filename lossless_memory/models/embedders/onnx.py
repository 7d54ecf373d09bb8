"""A sentence-embedding model on ONNX Runtime, from the Hugging Face Hub or a folder."""

import logging
import os
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from lossless_memory.config import EmbedderConfig
from lossless_memory.messages import content
from lossless_memory.models.embedders import hub
from lossless_memory.models.embedders.loading import LazyModel, LocalEmbedder, is_folder
from lossless_memory.models.embedders.recipe import (
    POOLING_FILE,
    PROMPTS_FILE,
    Recipe,
    read_recipe,
    suffix,
)

_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 512
_MAX_CHARS = 16 * _MAX_TOKENS
_MAX_THREADS = 8
_REACH_SECONDS = 5.0
_REMEDY = (
    f"Go online once, or set embedder.model to a folder that holds model.onnx and {_TOKENIZER}. "
    'For a model without an ONNX export, set embedder.provider = "sentence-transformers".'
)

_log = logging.getLogger("lossless_memory")

_S = TypeVar("_S")
_T = TypeVar("_T")


class OnnxEmbedder(LocalEmbedder):
    """Pools a transformer's token vectors, as the model's own files or the settings say.

    Each text runs alone, on one thread. In a batch, dynamic quantisation would make its vector
    depend on the other texts, and two stores with the same messages would rank differently.
    """

    thread_safe = True

    def __init__(self, model: str, config: EmbedderConfig) -> None:
        self._source, self._config = model, config
        self._folder = Path(os.path.expanduser(model))  # noqa: PTH111 - Path's version can raise.
        self._model = LazyModel(model, self._open, what="The embedder", remedy=_REMEDY)
        # The default model's export has no files on its pooling, so none are asked for.
        self._is_default = model == EmbedderConfig().model
        self.name = f"onnx:{self._identity()}"

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._embed(texts, self._model.get().recipe.document_prompt)

    def embed_tokens(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        """Return each text's vectors before pooling, one for each token."""
        return _map_on_cores(self._model.get().run, texts)

    def _embed(self, texts: Sequence[str], prompt: str) -> NDArray[np.float32]:
        run, pool = self._model.get().run, self._model.get().recipe.pool
        vectors = np.array(_map_on_cores(lambda text: pool(run(prompt + text)), texts))
        vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
        return vectors

    def _identity(self) -> str:
        """Name the model and all that may change its vectors, without a request to the Hub."""
        config, weights = self._config, _in_folder(self._folder, _WEIGHTS)
        settings = config.pooling, config.query_prompt, config.document_prompt
        if weights:
            files = (_in_folder(self._folder, [name]) for name in (POOLING_FILE, PROMPTS_FILE))
            return _checksum(weights) + suffix(*settings, *(x and x.read_bytes() for x in files))
        # Vectors that are stored under the bare name of another model were pooled by the mean.
        return self._source + suffix(*settings, None if self._is_default else "own recipe")

    def _open(self) -> "_Model":
        weights = self._find(_WEIGHTS)
        tokenizer = weights and self._find([_TOKENIZER])
        if not (weights and tokenizer):
            raise FileNotFoundError(f"it has no {_TOKENIZER if weights else 'ONNX model'}")
        config = self._config
        if self._is_default:
            config = attrs.evolve(config, pooling=config.pooling or "mean")
        return _Model(weights, tokenizer, read_recipe(self._source, self._optional, config))

    def _optional(self, name: str) -> Path | None:
        try:
            return None if self._is_default else self._find([name])
        except Exception as error:  # noqa: BLE001 - A cached model has to work offline.
            _log.warning("The %s of %s could not be fetched: %s", name, self._source, error)
            return None

    def _find(self, names: Sequence[str]) -> Path | None:
        if is_folder(self._source):
            return _in_folder(self._folder, names)
        return hub.fetch(self._source, names, min(self._config.timeout, _REACH_SECONDS))


class AsymmetricOnnxEmbedder(OnnxEmbedder):
    """A model that may have one prompt for queries and another for passages."""

    def embed_query(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._embed(texts, self._model.get().recipe.query_prompt)


class _Model:
    def __init__(self, weights: Path, tokenizer: Path, recipe: Recipe) -> None:
        self.recipe = recipe
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read as the library loads.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        # The two take about as long, and every command waits for them.
        loaders: list[Callable[[], Any]] = [
            lambda: onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"]),
            lambda: _load_tokenizer(tokenizer),
        ]
        self._session, self._tokenizer = _map_on_cores(lambda load: load(), loaders)
        self._inputs = [each.name for each in self._session.get_inputs()]

    def run(self, text: str) -> NDArray[np.float32]:
        tokens = list(self._tokenizer.encode(content.well_formed(text[:_MAX_CHARS])).ids)
        del tokens[_MAX_TOKENS - 1 : -1]
        ids = np.array([tokens], np.int64)
        zeros = np.zeros_like(ids)
        feed = {"input_ids": ids, "attention_mask": zeros + 1, "token_type_ids": zeros}
        output = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        return np.atleast_2d(np.asarray(output[0], np.float32))


def _load_tokenizer(file: Path) -> Any:
    import tokenizers

    loaded: Any = tokenizers.Tokenizer.from_file(str(file))
    if hasattr(loaded, "compile"):  # tokenizers 1.x
        loaded.padding = loaded.truncation = None
        return loaded.compile()
    loaded.no_padding()
    loaded.no_truncation()
    return loaded


def _map_on_cores(function: Callable[[_S], _T], items: Sequence[_S]) -> list[_T]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, _MAX_THREADS, len(items))
    if threads < 2:
        return [function(item) for item in items]
    remaining, results = deque(enumerate(items)), dict[int, _T]()

    def work() -> None:
        with suppress(IndexError):
            while True:
                position, item = remaining.popleft()
                results[position] = function(item)

    helpers = []
    with ThreadPoolExecutor(threads - 1) as pool:
        with suppress(RuntimeError):  # No thread starts at exit, and then this one does it all.
            helpers += [pool.submit(work) for _ in range(threads - 1)]
        work()
    for helper in helpers:
        helper.result()
    return [results[position] for position in range(len(items))]


def _in_folder(folder: Path, names: Sequence[str]) -> Path | None:
    paths = (folder / name for name in names)
    return next((path for path in paths if os.access(path, os.R_OK)), None)


def _checksum(weights: Path) -> str:
    """Name a folder's model by its content, so that moving it keeps its vectors."""
    size = weights.stat().st_size
    with weights.open("rb") as file:
        file.seek(size // 2)
        return f"{size}-{zlib.crc32(file.read(2**20)):08x}"
