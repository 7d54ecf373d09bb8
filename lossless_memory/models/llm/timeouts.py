"""Calling plain and async functions with a time limit, from any thread or event loop."""

from __future__ import annotations

import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, InvalidStateError, wait
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from lossless_memory.models.llm import failures
from lossless_memory.models.llm.failures import RequestFailed
from lossless_memory.protocols import Reply

if TYPE_CHECKING:  # It is slow to import, and only an async model needs it.
    import asyncio


class TimedRunner:
    """Runs each call on a daemon thread, so that one which hangs holds up neither us nor exit.

    Coroutines share one loop of ours: the caller's may be blocked by this very call, and an async
    client's connections do not survive a change of loop.
    """

    def __init__(self) -> None:
        self._closed: Future[Any] = Future()
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, call: Callable[[], object], seconds: float) -> Reply:
        """Return what `call` replies, or raise a `RequestFailed`."""
        if self._closed.done():
            raise RequestFailed("cancelled", "the memory was closed")
        result: Future[object] = Future()
        work = (self._work, call, result)
        threading.Thread(target=contextvars.copy_context().run, args=work, daemon=True).start()
        try:
            wait([result, self._closed], min(seconds, threading.TIMEOUT_MAX), FIRST_COMPLETED)
        finally:
            abandoned = result.cancel()
        if abandoned:
            if self._closed.done():
                raise RequestFailed("cancelled", "the memory was closed")
            raise RequestFailed("timeout", f"no reply within {seconds:g} s")
        try:
            return as_reply(result.result())
        except RequestFailed:
            raise
        except Exception as error:  # noqa: BLE001 - The user's code, whose failure is reported.
            raise failures.from_exception(error) from None

    def sleep(self, seconds: float) -> None:
        wait([self._closed], seconds)

    def close(self) -> None:
        """End every wait at once."""
        with self._lock:
            if not self._closed.done():
                self._closed.set_result(None)

    def _work(self, call: Callable[[], object], result: Future[object]) -> None:
        try:
            value = call()
            if inspect.isawaitable(value):
                import asyncio

                task = asyncio.run_coroutine_threadsafe(_awaited(value), self._running_loop())
                result.add_done_callback(lambda _: task.cancel())
                value = task.result()
            result.set_result(value)
        except BaseException as error:  # noqa: BLE001 - Raised again in the caller's thread.
            with suppress(InvalidStateError):  # The caller has stopped waiting.
                result.set_exception(error)

    def _running_loop(self) -> asyncio.AbstractEventLoop:
        import asyncio

        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._serve, args=[self._loop], daemon=True).start()
            return self._loop

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        import asyncio

        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(_awaited(asyncio.wrap_future(self._closed, loop=loop)))


async def _awaited(value: Awaitable[object]) -> object:
    return await value


def as_reply(value: object) -> Reply:
    """Check what a user's function returned."""
    reply = Reply(value) if isinstance(value, str) else value
    if not isinstance(reply, Reply) or not isinstance(reply.text, str):
        kind = type(reply.text if isinstance(reply, Reply) else reply).__name__
        raise RequestFailed("error", f"it returned {kind} for its text; return a str or a Reply")
    # The rest goes into the journal, which must be able to read it back.
    tokens = [n if type(n) is int else None for n in (reply.input_tokens, reply.output_tokens)]
    model, finish = (str(x) if x else None for x in (reply.model, reply.finish_reason))
    return Reply(
        reply.text, model, input_tokens=tokens[0], output_tokens=tokens[1], finish_reason=finish
    )
