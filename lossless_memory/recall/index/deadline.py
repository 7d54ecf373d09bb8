"""A time limit on the embedder's calls within one recall."""

import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

_T = TypeVar("_T")

_ends_at = contextvars.ContextVar("ends_at", default=math.inf)


class Overdue(Exception):
    """A call has not returned by the deadline. It goes on by itself."""


@contextmanager
def after(seconds: float) -> Iterator[None]:
    """Set the deadline for a `with` block. `math.inf` lifts it."""
    token = _ends_at.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _ends_at.reset(token)


def seconds_left() -> float:
    return _ends_at.get() - time.monotonic()


def call(function: Callable[[], _T]) -> _T:
    """Return what a function returns, or raise `Overdue`. Under a deadline it runs on a thread."""
    seconds = seconds_left()
    if seconds > threading.TIMEOUT_MAX:
        return function()
    if seconds <= 0:
        raise Overdue
    results: list[_T] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(function())
        except BaseException as error:  # noqa: BLE001 - The caller raises it.
            errors.append(error)

    # A daemon, since an executor would wait at exit for a call that never returns.
    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True)
    try:
        thread.start()
    except RuntimeError:  # No thread starts at exit.
        return function()
    thread.join(seconds)
    if errors:
        raise errors[0]
    if not results:
        raise Overdue
    return results[0]
