"""A sentence-embedding model on ONNX Runtime, from the Hugging Face Hub or a folder."""

import json
import os
import threading
import time
import warnings
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lossless_memory.errors import ModelError
from lossless_memory.messages import content

_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MAX_TOKENS = 512
_MAX_CHARS = 16 * _MAX_TOKENS
_MAX_THREADS = 8
_REACH_SECONDS = 5.0
_RETRY_SECONDS = 300.0

_T = TypeVar("_T")


class OnnxEmbedder:
    """Mean-pools a transformer's token vectors.

    Each text runs alone, on one thread. In a batch, dynamic quantisation would make its vector
    depend on the other texts, and two stores with the same messages would rank differently.
    """

    thread_safe = True

    def __init__(self, model: str, *, timeout: float = 30.0) -> None:
        self._source = model
        self._folder = Path(os.path.expanduser(model))  # noqa: PTH111 - Path's version can raise.
        self._timeout = min(timeout, _REACH_SECONDS)
        self._lock = threading.Lock()
        self._model: _Model | None = None
        self._failure = "", 0.0
        weights = _in_folder(self._folder)
        self.name = f"onnx:{_checksum(weights) if weights else model}"

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        model = self._load()
        vectors = np.array(_map_on_cores(lambda text: model.run(text).mean(axis=0), texts))
        vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
        return vectors

    def embed_tokens(self, texts: Sequence[str]) -> list[NDArray[np.float32]]:
        """Return each text's vectors before pooling, one for each token."""
        return _map_on_cores(self._load().run, texts)

    def _load(self) -> "_Model":
        with self._lock:
            if self._model is None:
                problem, retry_at = self._failure
                if time.monotonic() < retry_at:
                    raise ModelError(problem)
                self._model = self._open()
            return self._model

    def _open(self) -> "_Model":
        local = os.path.isdir(self._folder) or self._source.startswith(("/", ".", "~"))  # noqa: PTH112
        try:
            return _Model(*(self._from_folder() if local else self._from_hub()))
        except Exception as error:  # These libraries raise plain `Exception`s among others.
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
            problem = (
                f"The embedder {self._source} could not be loaded ({cause}). Go online "
                f"once, or set embedder.model to a folder that holds model.onnx and {_TOKENIZER}."
            )
            # Without this pause, every write would wait for a network that is not there.
            self._failure = problem, 0.0 if local else time.monotonic() + _RETRY_SECONDS
            raise ModelError(problem) from error

    def _from_folder(self) -> tuple[Path, Path]:
        if weights := _in_folder(self._folder):
            return weights, self._folder / _TOKENIZER
        raise FileNotFoundError("there is no ONNX model in that folder")

    def _from_hub(self) -> tuple[Path, Path]:
        return self._fetch(_WEIGHTS), self._fetch([_TOKENIZER])

    def _fetch(self, names: Sequence[str]) -> Path:
        """Return the first of these files that the cache has, or else that the Hub has."""
        with warnings.catch_warnings():  # In a notebook its progress bar asks for ipywidgets.
            warnings.filterwarnings("ignore", "IProgress not found")
            import huggingface_hub as hub
            from huggingface_hub import try_to_load_from_cache
            from huggingface_hub.errors import EntryNotFoundError

        for name in names:
            if isinstance(cached := try_to_load_from_cache(self._source, name), str):
                return Path(cached)
        for name in names:
            try:  # Asked first because it fails at once, where a download keeps retrying.
                hub.get_hf_file_metadata(hub.hf_hub_url(self._source, name), timeout=self._timeout)
            except EntryNotFoundError:
                continue
            return Path(hub.hf_hub_download(self._source, name))
        raise FileNotFoundError(f"it has none of {', '.join(names)}")


class _Model:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read as the library loads.
        import onnxruntime
        import tokenizers

        # Editing the file's settings works in tokenizers 0.x and 1.x, whose methods differ.
        settings = json.loads(tokenizer.read_bytes()) | {"padding": None, "truncation": None}
        loaded: Any = tokenizers.Tokenizer.from_str(json.dumps(settings))
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def run(self, text: str) -> NDArray[np.float32]:
        tokens = list(self._tokenizer.encode(content.well_formed(text[:_MAX_CHARS])).ids)
        del tokens[_MAX_TOKENS - 1 : -1]
        ids = np.array([tokens], np.int64)
        zeros = np.zeros_like(ids)
        feed = {"input_ids": ids, "attention_mask": zeros + 1, "token_type_ids": zeros}
        output = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        return np.atleast_2d(np.asarray(output[0], np.float32))


def _map_on_cores(function: Callable[[str], _T], texts: Sequence[str]) -> list[_T]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, _MAX_THREADS, len(texts))
    if threads < 2:
        return [function(text) for text in texts]
    remaining, results = deque(enumerate(texts)), dict[int, _T]()

    def work() -> None:
        with suppress(IndexError):
            while True:
                position, text = remaining.popleft()
                results[position] = function(text)

    helpers = []
    with ThreadPoolExecutor(threads - 1) as pool:
        with suppress(RuntimeError):  # No thread starts at exit, and then this one does it all.
            helpers += [pool.submit(work) for _ in range(threads - 1)]
        work()
    for helper in helpers:
        helper.result()
    return [results[position] for position in range(len(texts))]


def _in_folder(folder: Path) -> Path | None:
    paths = (folder / name for name in _WEIGHTS)
    return next((path for path in paths if os.access(path, os.R_OK)), None)


def _checksum(weights: Path) -> str:
    """Name a folder's model by its content, so that moving it keeps its vectors."""
    size = weights.stat().st_size
    with weights.open("rb") as file:
        file.seek(size // 2)
        return f"{size}-{zlib.crc32(file.read(2**20)):08x}"
