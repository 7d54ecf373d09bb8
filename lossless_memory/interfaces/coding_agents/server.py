"""What the MCP server of a project does beside offering tools: it answers the host's hooks.

The host runs it for the whole session, so the store and the models are loaded when a prompt comes.
"""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from lossless_memory import LosslessMemoryError, Memory, Toolset
from lossless_memory.adapter import Json, logs
from lossless_memory.interfaces.coding_agents.hook import Hook
from lossless_memory.interfaces.coding_agents.hosts import HOOK_TOOL, HOSTS, Host
from lossless_memory.interfaces.coding_agents.pending import PendingFiles
from lossless_memory.interfaces.coding_agents.project import Project
from lossless_memory.interfaces.coding_agents.projects import Choice, Projects

# In seconds.
_STORE_WAIT = 1.0  # A headless host kills its server as soon as the last hook returns.
_LATE_REPLY = 3.0
_POLL = 0.05


class ProjectServer:
    """Runs the calls to a project's server. Close it before the memory."""

    def __init__(
        self,
        memory: Memory,
        project: Project,
        choice: Choice,
        files: PendingFiles,
        tools_of: Callable[[Memory], Toolset],
    ) -> None:
        self._memory, self._project, self._choice, self._files = memory, project, choice, files
        scoped = Projects(memory, choice).memory_of(project)
        self.tools = tools_of(scoped)
        self._closing = threading.Event()
        self._background = ThreadPoolExecutor(thread_name_prefix="lossless-memory-hooks")
        # Not in the pool, which `close` waits for: a large backlog takes many seconds to read.
        threading.Thread(target=_warm_up, args=[scoped], daemon=True).start()

    def call(self, name: str, arguments: Mapping[str, Any]) -> Json:
        """Answer a hook, which calls a tool that is not listed, or run a model's call."""
        if name == HOOK_TOOL:
            return self._answer(arguments)
        if Projects(self._memory, self._choice).is_excluded(self._project):
            return {"error": "The user has left this project out of the memory. Go on without it."}
        return self.tools.call(name, logs.without_private(dict(arguments)))

    def close(self) -> None:
        """Store what the logs have gained since their last hook."""
        self._closing.set()
        try:
            self._background.shutdown()
        finally:  # Claude Code follows its SIGINT with a SIGTERM, which ends the first wait.
            self._background.shutdown()

    def _answer(self, payload: Mapping[str, Any]) -> Json:
        host = HOSTS.get(str(payload.get("host")))
        event = str(payload.get("hook_event_name"))
        if host is None or event not in host.events:
            return {"error": "Only a host's hooks call this. Run `lossless-memory setup` again."}
        if host.events[event] != "store":
            return self._run(host, payload)
        size = _log_size(payload)
        storing = self._background.submit(self._run, host, payload)
        self._background.submit(self._store_late_reply, host, payload, size)
        done, _ = wait([storing], _STORE_WAIT)
        return storing.result() if done else {}

    def _store_late_reply(self, host: Host, payload: Mapping[str, Any], size: int) -> None:
        """Store a log again whenever it grows in the next few seconds, as a host writes it late."""
        deadline, is_last = time.monotonic() + _LATE_REPLY, False
        while not is_last:
            is_last = self._closing.wait(_POLL) or time.monotonic() > deadline
            if _log_size(payload) != size:
                size = _log_size(payload)
                self._run(host, payload)

    def _run(self, host: Host, payload: Mapping[str, Any]) -> Json:
        hook = Hook(host, self._files, lambda: self._memory, self._choice)
        output = hook.answer(payload)
        return {"error": hook.faults[0]} if hook.faults and not output else output


def _warm_up(memory: Memory) -> None:
    with suppress(LosslessMemoryError):  # The first prompt meets the same fault, and reports it.
        memory.lessons("Why does the first search load the classifiers and the index?")


def _log_size(payload: Mapping[str, Any]) -> int:
    log = payload.get("agent_transcript_path") or payload.get("transcript_path")
    with suppress(OSError, ValueError):
        return Path(str(log)).stat().st_size
    return 0
