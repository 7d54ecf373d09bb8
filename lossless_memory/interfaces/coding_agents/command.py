"""Running a hook as a command, without ever blocking or breaking the host."""

import json
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from lossless_memory import InvalidInput
from lossless_memory.adapter import Json
from lossless_memory.interfaces.coding_agents.hook import Hook
from lossless_memory.interfaces.coding_agents.hosts import SECONDS, Host

HARMLESS = 1
"""The exit code of a fault. Every host goes on after it, whereas 2 would block the agent."""


def run(hook: Hook, host: Host, stdin: IO[bytes], close: Callable[[], None]) -> int:
    """Read the payload, print what the agent should know, and return the exit code.

    `close` lets go of the store, which counts toward the hook's time.
    """
    output: Json = {}
    with _warnings_as_faults(hook), hook.guarded():
        with _deadline(hook, SECONDS["recall"]):
            payload = _payload(stdin.read())
        with _deadline(hook, SECONDS[host.events.get(payload["hook_event_name"], "recall")]):
            output = hook.answer(payload)
            close()
    if output:
        print(json.dumps(output), flush=True)
    if hook.faults:
        print(f"lossless-memory: {hook.faults[0]}", file=sys.stderr)
    return HARMLESS if hook.faults and not output else 0  # After an error, hosts drop the output.


def _payload(data: bytes) -> Json:
    with suppress(ValueError, RecursionError):
        payload = json.loads(data)
        if isinstance(payload, dict) and isinstance(payload.get("hook_event_name"), str):
            return payload
    raise InvalidInput(
        'The input is not a JSON object with "hook_event_name". A coding agent runs this command '
        "once `lossless-memory setup` has added it."
    )


@contextmanager
def _warnings_as_faults(hook: Hook) -> Iterator[None]:
    """Keep the library's warnings, such as an embedder's failure, to our one line."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            hook.fail(record.getMessage(), of_log=False)

    logger = logging.getLogger("lossless_memory")
    before, logger.handlers = logger.handlers, [Handler(logging.WARNING)]
    try:
        yield
    finally:
        logger.handlers = before


@contextmanager
def _deadline(hook: Hook, seconds: float) -> Iterator[None]:
    def give_up() -> None:
        hook.fail(f"It gave up after {seconds:g} s.")
        print(f"lossless-memory: {hook.faults[-1]}", file=sys.stderr, flush=True)
        os._exit(HARMLESS)  # A commit is all or nothing, even so.

    timer = threading.Timer(seconds, give_up)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
