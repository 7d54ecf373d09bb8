"""Answering one hook of a host, without ever blocking or breaking it."""

import json
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import attrs

from lossless_memory.errors import InvalidInput, LosslessMemoryError, StoreError
from lossless_memory.importing.transcripts.logs import without_injected
from lossless_memory.interfaces.coding_agents import briefing, capture
from lossless_memory.interfaces.coding_agents.hosts import HOSTS, SECONDS, Host
from lossless_memory.interfaces.coding_agents.pending import Pending, PendingFiles
from lossless_memory.interfaces.coding_agents.project import project_of
from lossless_memory.journal.records.base import ID_PATTERN
from lossless_memory.memory import Memory
from lossless_memory.messages.redaction import redact

HARMLESS = 1
"""The exit code of a fault. Every host goes on after it, whereas 2 would block the agent."""

_RECENT_BYTES = 2**19
_LONGEST_FAULT = 600


class Hook:
    """One run. It goes on after a fault with whatever else it can do, and reports the first."""

    def __init__(
        self, host: Host, files: PendingFiles, open_memory: Callable[[], Memory], scope: str | None
    ) -> None:
        self._host, self._files, self._open, self._scope = host, files, open_memory, scope
        self._general = Pending(host=host.name)
        self._working_on = self._general
        self._faults: list[str] = []

    def run(self, stdin: IO[bytes]) -> int:
        """Read the payload, print what the agent should know, and return the exit code."""
        answer = ""
        self._files.remove(self._general)
        with self._warnings_as_faults(), self._guarded(self._general):
            with self._deadline(SECONDS["recall"]):
                payload = _payload(stdin.read())
            event = payload["hook_event_name"]
            if job := self._host.events.get(event):
                with self._deadline(SECONDS[job]):
                    answer = self._do(job, payload)
        if answer:
            output = {"hookEventName": event, "additionalContext": answer}
            print(json.dumps({"hookSpecificOutput": output}), flush=True)
        if self._faults:
            print(f"lossless-memory: {self._faults[0]}", file=sys.stderr)
        return HARMLESS if self._faults and not answer else 0  # After an error, hosts drop it.

    def _do(self, job: str, payload: dict[str, Any]) -> str:
        cwd = str(payload.get("cwd") or Path.cwd())
        scope = self._scope or project_of(cwd).scope
        paths = filter(None, map(payload.get, ("transcript_path", "agent_transcript_path")))
        logs = [str(Path(cwd, Path(path).expanduser())) for path in paths]
        own = {log: attrs.evolve(self._general, log=log, cwd=cwd, scope=scope) for log in logs}
        earlier = {each.log: each for each in self._files.all() if each.log}
        for log, pending in own.items():  # If the turn is cut short, the next session stores it.
            self._files.put(earlier.get(log, pending))
        due = {log: each for log, each in earlier.items() if _is_due(each, job)}
        due |= {} if job == "recall" else own
        if job == "store" and own:  # A store that does not open is then this log's fault.
            self._working_on = own[logs[0]]
        with self._open() as memory:
            for pending in due.values():
                with self._guarded(pending):
                    self._store(memory, pending)
            if job == "store":
                return ""
            current = next((Path(log) for log in logs if Path(log).is_file()), None)
            prompt = None if job == "brief" else str(payload.get("prompt") or "")
            return self._context(memory.scope(scope), current, prompt)

    def _store(self, memory: Memory, pending: Pending) -> None:
        if (log := Path(pending.log)).exists():  # A host writes none until there is a message.
            scoped = memory.scope(pending.scope)
            if capture.store_new(scoped._journal(), HOSTS[pending.host], log, pending.cwd):
                scoped._indexed(None)
        self._files.remove(pending)

    def _context(self, memory: Memory, log: Path | None, prompt: str | None) -> str:
        conversation = capture.conversation_of(self._host, log) if log else None
        if prompt is None:
            return briefing.briefing(memory, conversation)
        _, compacted, recent = _end_of(log).rpartition(self._host.compaction_mark)
        parts = []
        # Gemini CLI has no hook after a compaction, so the next prompt makes up for it.
        unbriefed = compacted and briefing.BRIEFING_LEAD.encode() not in recent
        if unbriefed and not self._host.starts_after_compaction:
            parts.append(briefing.briefing(memory, conversation))
        shown = set(re.findall(ID_PATTERN, prompt + recent.decode("ascii", "ignore")))
        query, _ = redact(without_injected(prompt))  # An embedder may be another machine.
        parts.append(briefing.conclusions(memory, query, conversation, shown))
        return "\n".join(filter(None, parts))

    def _fail(self, cause: str, *, of: Pending | None = None, passing: bool = False) -> None:
        line = " ".join(redact(cause)[0].split())[:_LONGEST_FAULT]
        self._faults.append(line)
        self._files.put(attrs.evolve(of or self._working_on, fault=line, passing=passing))

    @contextmanager
    def _guarded(self, pending: Pending) -> Iterator[None]:
        self._working_on = pending
        try:
            yield
        except (LosslessMemoryError, OSError) as error:
            self._fail(str(error), passing=isinstance(error, StoreError))
        except Exception as error:  # noqa: BLE001 - Whatever it is, the agent must go on.
            self._fail(f"Unexpected {type(error).__name__}: {error}. Please report it.")
        self._working_on = self._general

    @contextmanager
    def _warnings_as_faults(self) -> Iterator[None]:
        """Keep the library's warnings, such as an embedder's failure, to our one line."""
        hook, logger = self, logging.getLogger("lossless_memory")

        class Handler(logging.Handler):
            def emit(self, record: logging.LogRecord) -> None:
                hook._fail(record.getMessage(), of=hook._general)

        before, logger.handlers = logger.handlers, [Handler(logging.WARNING)]
        try:
            yield
        finally:
            logger.handlers = before

    @contextmanager
    def _deadline(self, seconds: float) -> Iterator[None]:
        def give_up() -> None:
            self._fail(f"It gave up after {seconds:g} s.")
            print(f"lossless-memory: {self._faults[-1]}", file=sys.stderr, flush=True)
            os._exit(HARMLESS)  # A commit is all or nothing, even so.

        timer = threading.Timer(seconds, give_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()


def _is_due(pending: Pending, job: str) -> bool:
    """Tell whether to store another hook's log now. The user waits most for a prompt's hook."""
    return pending.passing or job == "brief" or (job == "store" and bool(pending.fault))


def _payload(data: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        payload = json.loads(data)
        if isinstance(payload, dict) and isinstance(payload.get("hook_event_name"), str):
            return payload
    raise InvalidInput(
        'The input is not a JSON object with "hook_event_name". A coding agent runs this command '
        "once `lossless-memory setup` has added it."
    )


def _end_of(log: Path | None) -> bytes:
    if log is None:
        return b""
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _RECENT_BYTES, 0))
        return file.read()
