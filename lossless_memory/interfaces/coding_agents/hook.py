"""Answering a host's hooks, in our MCP server or in a process of their own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from lossless_memory import LosslessMemoryError, Memory, StoreError
from lossless_memory.adapter import Json, conversation_of_log, logs, redact
from lossless_memory.interfaces.coding_agents import briefing
from lossless_memory.interfaces.coding_agents.capture import Capture
from lossless_memory.interfaces.coding_agents.hosts import Host, Job
from lossless_memory.interfaces.coding_agents.pending import Pending, PendingFiles
from lossless_memory.interfaces.coding_agents.project import Project, project_of
from lossless_memory.interfaces.coding_agents.projects import Choice, Projects
from lossless_memory.interfaces.coding_agents.registry import Registry

_RECENT_BYTES = 2**22
_BACKLOG_BYTES = 2**20
_LONGEST_FAULT = 600


class Hook:
    """One event. It goes on after a fault with whatever else it can do, and lists the `faults`.

    With `if_behind` it leaves the store alone when the server has stored the event's logs.
    """

    def __init__(
        self,
        host: Host,
        files: PendingFiles,
        open_memory: Callable[[], Memory],
        choice: Choice,
        *,
        if_behind: bool = False,
    ) -> None:
        self._if_behind = if_behind
        self._host, self._files, self._open, self._choice = host, files, open_memory, choice
        self._general = Pending(host=host.name)
        self._working_on = self._general
        self._bytes_stored = 0
        self.faults: list[str] = []
        files.remove(self._general)

    def answer(self, payload: Mapping[str, Any]) -> Json:
        """Do the event's job, and return the output that tells the agent what it should know."""
        event, context = payload["hook_event_name"], ""
        if event in self._host.events:
            with self.guarded():
                context = self._do(self._host.events[event], payload)
        output = {"hookEventName": event, "additionalContext": context}
        return {"hookSpecificOutput": output} if context else {}

    def fail(self, cause: str, *, of_log: bool = True, passing: bool = False) -> None:
        """Note a fault for `doctor`: by default, as one of the log that is being stored."""
        line = " ".join(redact(cause)[0].split())[:_LONGEST_FAULT]
        self.faults.append(line)
        pending = self._working_on if of_log else self._general
        self._files.put(attrs.evolve(pending, fault=line, passing=passing))

    @contextmanager
    def guarded(self, pending: Pending | None = None) -> Iterator[None]:
        """Turn any error into a fault."""
        self._working_on = pending or self._general
        try:
            yield
        except (LosslessMemoryError, OSError) as error:
            self.fail(str(error), passing=isinstance(error, StoreError))
        except Exception as error:  # noqa: BLE001 - Whatever it is, the agent must go on.
            self.fail(f"Unexpected {type(error).__name__}: {error}. Please report it.")
        self._working_on = self._general

    def _do(self, job: Job, payload: Mapping[str, Any]) -> str:
        cwd = str(payload.get("cwd") or Path.cwd())
        project = project_of(cwd)
        if Registry().excluded_by(project):
            return ""
        own = self._note_logs(payload, cwd)
        if self._if_behind and all(each.stored == each.size() for each in own):
            return ""
        if job == "store" and own:  # A store that does not open is then this log's fault.
            self._working_on = own[0]
        memory = self._open()
        for pending in self._files.all():
            is_own = any(pending.log == each.log for each in own)
            if _is_due(pending, job, is_own=is_own):
                with self.guarded(pending):
                    self._store(memory, pending, keep=is_own)
        if job == "store" and self._bytes_stored < _BACKLOG_BYTES:
            return ""
        project = project.or_start(project_of(own[0].cwd)) if own else project
        scoped = Projects(memory, self._choice).memory_of(project)
        if job == "store":  # Make a start on the backlog, which the next briefing would wait for.
            scoped.lessons(wait=briefing.INDEX_WAIT)
            return ""
        log = next((Path(each.log) for each in own if Path(each.log).is_file()), None)
        if job == "brief":
            return _briefing(scoped, project, log)
        return self._at_prompt(scoped, project, log, str(payload.get("prompt") or ""))

    def _note_logs(self, payload: Mapping[str, Any], cwd: str) -> list[Pending]:
        """Note the event's logs as pending, so that a later session stores what is left."""
        noted = {each.log: each for each in self._files.all()}
        own = []
        for path in filter(None, map(payload.get, ("transcript_path", "agent_transcript_path"))):
            log = str(Path(cwd, Path(path).expanduser()))
            if log not in noted:
                noted[log] = Pending(
                    host=self._host.name, log=log, cwd=cwd, named_scope=self._choice.scope
                )
                self._files.put(noted[log])
            own.append(noted[log])
        return own

    def _store(self, memory: Memory, pending: Pending, *, keep: bool) -> None:
        """Store a log. That of a session which may still write to it is to `keep` pending."""
        size = pending.size()
        if size and (keep or size != pending.stored):
            projects = Projects(memory, Choice(pending.named_scope))
            Capture(memory, projects).store(Path(pending.log), pending.cwd)
            self._bytes_stored += size - pending.stored
        if keep:
            self._files.put(attrs.evolve(pending, stored=size, fault="", passing=False))
        else:
            self._files.remove(pending)

    def _at_prompt(self, memory: Memory, project: Project, log: Path | None, prompt: str) -> str:
        _, compacted, recent = _end_of(log).rpartition(self._host.compaction_mark)
        parts = []
        # Gemini CLI has no hook after a compaction, so the next prompt makes up for it.
        unbriefed = compacted and briefing.BRIEFING_LEAD.encode() not in recent
        if unbriefed and not self._host.starts_after_compaction:
            parts.append(_briefing(memory, project, log))
        in_context = "\n".join([*parts, prompt, recent.decode(errors="ignore")])
        typed = logs.without_private(logs.without_injected(prompt), typed=True)
        query, _ = redact(typed)  # An embedder may be another machine.
        parts.append(briefing.additions(memory, query, in_context))
        return "\n".join(filter(None, parts))


def _briefing(memory: Memory, project: Project, log: Path | None) -> str:
    return briefing.briefing(memory, project.branch, conversation_of_log(log) if log else None)


def _is_due(pending: Pending, job: Job, *, is_own: bool) -> bool:
    """Tell whether to store a log now. The user waits most for a prompt's hook."""
    if not pending.log:
        return False
    if job == "store":
        return is_own or bool(pending.fault)
    return job == "brief" or pending.passing


def _end_of(log: Path | None) -> bytes:
    if log is None:
        return b""
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _RECENT_BYTES, 0))
        return file.read()
