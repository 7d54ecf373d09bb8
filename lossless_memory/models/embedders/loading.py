"""Loading a local model on its first use, with an error that names the remedy."""

import os
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from lossless_memory.errors import ModelError

_RETRY_SECONDS = 300.0

_T = TypeVar("_T")


def is_folder(model: str) -> bool:
    """Tell whether a model is named by its folder, rather than by its name on the Hub."""
    return model.startswith(("/", ".", "~")) or os.path.isdir(model)  # noqa: PTH112 - Never raises.


class LocalEmbedder:
    """Runs in this process, so it cannot stall. Only loading or fetching its model takes long."""


class LazyModel(Generic[_T]):
    """Calls `load` once, when the model is first needed. `what` begins the error's message."""

    def __init__(self, model: str, load: Callable[[], _T], *, what: str, remedy: str) -> None:
        self._model, self._load, self._what, self._remedy = model, load, what, remedy
        self._lock = threading.Lock()
        self._loaded: _T | None = None
        self._problem, self._retry_at = "", 0.0

    def get(self) -> _T:
        with self._lock:
            if self._loaded is None:
                if time.monotonic() < self._retry_at:
                    raise ModelError(self._problem)
                self._loaded = self._try_load()
            return self._loaded

    def _try_load(self) -> _T:
        try:
            return self._load()
        except Exception as error:  # These libraries raise plain `Exception`s among others.
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
            self._problem = (
                f"{self._what} {self._model} could not be loaded ({cause}). {self._remedy}"
            )
            if not is_folder(self._model):  # Or every write would wait for an absent network.
                self._retry_at = time.monotonic() + _RETRY_SECONDS
            raise ModelError(self._problem) from error
