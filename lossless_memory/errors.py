"""Every error that the library raises. Each message gives the cause, then the remedy."""

import importlib
from types import ModuleType


class LosslessMemoryError(Exception):
    """The base of all our errors."""


class InvalidInput(LosslessMemoryError, ValueError):
    """An argument, message, file or setting cannot be used. Nothing was written."""


class NotFound(LosslessMemoryError, LookupError):
    """No such record in this scope."""


class Conflict(LosslessMemoryError):
    """The write contradicts what is already stored. Nothing was written."""


class BudgetTooSmall(LosslessMemoryError):
    """No valid context fits the budget; `minimum` is the smallest budget that works."""

    def __init__(self, message: str, minimum: int) -> None:
        super().__init__(message)
        self.minimum = minimum

    def __reduce__(self) -> tuple[type["BudgetTooSmall"], tuple[str, int]]:
        return type(self), (str(self), self.minimum)


class StoreError(LosslessMemoryError):
    """The store could not be read or written."""


class StoreBusy(StoreError):
    """Other writers kept the store for longer than `store.timeout`."""


class IncompatibleStore(StoreError):
    """The location holds something else, a damaged journal, or a newer format."""


class HeadMoved(StoreError):
    """A store's answer to a commit that lost a race. The journal retries it."""


class ModelError(LosslessMemoryError):
    """No model is configured, or none gave a usable answer."""


class MissingExtra(LosslessMemoryError, ImportError):
    """An optional dependency is not installed."""


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"This needs the package {module!r} ({error}). Install the {extra!r} extra: "
            f'run `pip install ".[{extra}]"` in a clone of lossless_memory.'
        ) from error
