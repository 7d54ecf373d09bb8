"""What all agents of a process share: the stores, the live sessions, the hooks and `/lcm`."""

import asyncio
import logging
import threading
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import attrs
from hermes_constants import get_hermes_home

from lossless_memory import Diagnosis, Memory, Status
from lossless_memory.adapter import Json
from lossless_memory.interfaces.hermes.home import Home
from lossless_memory.interfaces.hermes.lineage import Origin
from lossless_memory.interfaces.hermes.session import HostSession

_logger = logging.getLogger("lossless_memory")
_USAGE = "Usage: /lcm status, /lcm doctor, or /lcm doctor apply to repair as well."

# A command's handler is told its arguments alone, so a hook notes whose message the gateway is on.
_sender: ContextVar[tuple[Any, Any] | None] = ContextVar("sender", default=None)


@attrs.define
class Outcome:
    error: str | None = None


def in_review() -> bool:
    """Tell whether this is the host's background review, whose turns must not be stored."""
    return threading.current_thread().name == "bg-review"


class Plugin:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._homes: dict[Path, Home] = {}
        # A session lasts as long as an agent holds it.
        self._sessions: WeakValueDictionary[tuple[Home, str], HostSession] = WeakValueDictionary()
        self._faults: dict[str | None, str] = {}

    def home(self) -> Home:
        """Return the current profile's home. A gateway can serve several profiles."""
        folder = get_hermes_home()
        with self._lock:
            return self._homes.setdefault(folder, Home(folder))

    def session(self, id: str, home: Home, origin: Origin) -> HostSession:
        with self._lock:
            session = self._sessions.get((home, id))
            if session is None or origin.key not in (None, session.origin.key):
                session = self._sessions[home, id] = HostSession(id, home, origin)
            return session

    @contextmanager
    def catching(self, job: str, session: HostSession | None = None) -> Iterator[Outcome]:
        """Log a fault of ours and keep it for `/lcm`, so that the host's turn can go on."""
        outcome = Outcome()
        try:
            yield outcome
        except Exception as error:
            outcome.error = f"Could not {job}: {type(error).__name__}: {error}"
            self._faults[session.origin.key if session else None] = outcome.error
            _logger.warning("%s", outcome.error, exc_info=_logger.isEnabledFor(logging.DEBUG))

    # Hooks. They return nothing, since the host would act on it.

    def pre_llm_call(
        self, session_id: str, conversation_history: Sequence[Json], user_message: object, **_: Any
    ) -> None:
        session = self._running(session_id)
        if session:
            with self.catching("store the conversation", session):
                session.begin_turn(conversation_history, user_message)
                session.record(conversation_history)

    def post_llm_call(
        self, session_id: str, conversation_history: Sequence[Json], **_: Any
    ) -> None:
        session = self._running(session_id)
        if session:
            with self.catching("store the conversation", session):
                session.record(conversation_history)

    def subagent_start(self, parent_session_id: str, child_session_id: str, **_: Any) -> None:
        parent, child = self._running(parent_session_id), self._running(child_session_id)
        if child and child is not parent:
            child.parent = parent

    def pre_gateway_dispatch(self, event: Any, gateway: Any, **_: Any) -> None:
        _sender.set((gateway, event.source))

    def _running(self, id: str) -> HostSession | None:
        return None if in_review() else self._sessions.get((self.home(), id))

    # The command

    def command(self, arguments: str) -> str | Coroutine[Any, Any, str]:
        """Answer `/lcm`, for the sender's own scope. A gateway calls this on its event loop."""
        if _sender.get() is None:
            return self._answer(arguments)
        return asyncio.to_thread(self._answer, arguments)

    def _answer(self, arguments: str) -> str:
        words = arguments.lower().split() or ["status"]
        if words not in (["status"], ["doctor"], ["doctor", "apply"]):
            return _USAGE
        with self.catching("answer /lcm") as outcome:
            sender = _sender.get()
            key = sender[0]._session_key_for_source(sender[1]) if sender else None
            lines = _report(self.home().memory().scope(key or "default"), words)
            if key in self._faults:
                lines.append(f"Last fault: {self._faults[key]}")
            return "\n".join(lines)
        return str(outcome.error)


def _report(memory: Memory, words: list[str]) -> list[str]:
    if words == ["status"]:
        return _status(memory.status())
    return _diagnosis(memory.doctor(repair="apply" in words))


def _status(status: Status) -> list[str]:
    pending = ", ".join(f"{count:,} {what}" for what, count in status.pending.items() if count)
    return [
        f"Scope: {status.scope}",
        f"Conversations: {status.conversations:,}",
        f"Messages: {status.messages:,}",
        f"Summaries: {status.summaries:,} (depth {status.depth}, {status.compression:g}x)",
        f"Pending: {pending or 'nothing'}",
    ]


def _diagnosis(diagnosis: Diagnosis) -> list[str]:
    problems = [f"Problem: {problem}" for problem in diagnosis.problems]
    advice = ["/lcm doctor apply repairs what can be repaired."]
    return [*diagnosis.repaired, *(problems + advice if problems else ["No problems found."])]
