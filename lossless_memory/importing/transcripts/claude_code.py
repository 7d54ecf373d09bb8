"""Claude Code's logs: one event a line, of which only a few types hold a message."""

import re
from collections import defaultdict
from collections.abc import Iterator

from lossless_memory.importing.transcripts import chat_json, logs
from lossless_memory.importing.transcripts.base import (
    Item,
    Structure,
    name_after_file,
    object_fields,
    objects,
)
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.importing.transcripts.tree import PREVIOUS, Tree
from lossless_memory.messages import content
from lossless_memory.messages.content import Json
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES
from lossless_memory.messages.normalize_keys import canonical, is_message, keyword, lower_keys
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import envelopes
from lossless_memory.text.patterns import lazy_re

IS_LOG = True

# How the texts begin that Claude Code writes under the user's role, often without `isMeta`.
_NOTICE = lazy_re(
    r"\s*(?:<(?:task-notification|local-command-\w+|bash-std\w+|teammate-message"
    r"|user-prompt-submit-hook)[ >]|\[Request interrupted by user)"
)
_BARE_COMMAND = lazy_re(r"/[\w-]+\s*")
_COMMAND = lazy_re(r"\s*<command-(?:name|message)>")
_COMMAND_ARGUMENTS = lazy_re(r"<command-args>\s*[^\s<]")


def matches(fields: Json) -> bool:
    wraps_message = is_message(fields.get("message")) and "role" not in fields
    return "type" in fields and (wraps_message or ("sessionid" in fields and "role" not in fields))


def read(entries: Iterator[Entry]) -> Iterator[Item]:
    # A subagent's turns would come between the main thread's tool calls and their results.
    threads = defaultdict[str | None, _Thread](_Thread)
    for entry in entries:
        event = object_fields(entry)
        thread = threads[str(event.get("agentid")) if event.get("issidechain") is True else None]
        yield from ((thread.structure, message) for message in thread.read(entry))
    for thread in threads.values():
        yield from ((thread.structure, message) for message in thread.finish())


class _Queue:
    """Prompts typed while the agent worked. Often no event but the queue's own holds them."""

    def __init__(self, structure: Structure) -> None:
        self.unplaced: list[Incoming] = []
        self._structure = structure
        self._waiting: dict[str, str] = {}  # The text of each that may yet get an event, by id.
        self._typed: set[str] = set()
        self._dequeued_unseen = False

    def operate(self, entry: Entry) -> None:
        operation = entry.fields.get("operation")
        prompt = logs.without_private(entry.fields.get("content"), typed=True)
        if operation == "enqueue":
            self._add(entry, prompt)
        elif operation == "dequeue" and not self._typed:
            self._dequeued_unseen = True
        elif operation in ("remove", "popAll"):
            self._remove(logs.first_text(prompt) or next(reversed(self._waiting.values()), ""))

    def attach(self, entry: Entry, prompt: object) -> None:
        """Note that a prompt reached the model in the middle of a turn."""
        prompt = logs.without_private(prompt, typed=True)
        if logs.first_text(prompt) not in self._typed:
            self._add(entry, prompt)
            self._structure.detached.update(self._waiting)
        self._remove(logs.first_text(prompt))

    def deliver(self, id: str, message: Incoming) -> None:
        """Match a user's event with the queued prompts that it holds, so as to store them once."""
        said = f"\n{content.readable(message.raw)}\n"
        command = " ".join(re.findall(r"<command-(?:name|args)>([^<]*)", said))
        for queued, text in list(self._waiting.items()):
            if f"\n{text}\n" in said or text == command:
                self._structure.repeats[queued] = id
                del self._waiting[queued]
                if text == said[1:-1]:  # The same words may be queued twice.
                    break
        if self._dequeued_unseen:
            self._structure.detached.add(id)
        self._dequeued_unseen = False

    def _add(self, entry: Entry, prompt: object) -> None:
        text = logs.first_text(prompt)
        self._typed.add(text)
        if text.strip() and not _is_notice(text) and not _BARE_COMMAND.fullmatch(text):
            at = entry.fields.get("timestamp")
            id = f"queued-{logs.digest(at or entry.line, prompt)}"
            raw = {"role": "user", "content": prompt}
            self.unplaced.append(logs.log_message(raw, entry, id, at, **_place_of(entry.fields)))
            self._waiting[id] = text

    def _remove(self, text: str) -> None:
        self._waiting = {id: other for id, other in self._waiting.items() if other != text}


class _Thread:
    """The events of the main conversation, or of one subagent."""

    def __init__(self) -> None:
        self.structure = Structure(by_id=True, forkable=True)
        self._tree = Tree(self.structure)
        self._session: object = None
        self._queue = _Queue(self.structure)
        self._prompts = 0
        self._replies: dict[str, object] = {}  # One reply is written as an event for each block.
        self._attached: dict[str, str | None] = {}  # Active if the message that each names is.

    def read(self, entry: Entry) -> Iterator[Incoming]:
        event = entry.fields
        kind = keyword(event.get("type"))
        attachment = lower_keys(event.get("attachment"))
        message = _message(entry) if self._holds_message(event, kind) else None
        if kind == "queue-operation":
            self._queue.operate(entry)
        elif attachment.get("type") == "queued_command":
            self._queue.attach(entry, attachment.get("prompt"))
        elif "role" in event and "message" not in event:
            message = chat_json.message(entry, entry.where)
        if message:
            if not self.structure.name and message.role not in SYSTEM_ROLES:  # Never a queued one.
                self.structure.name = name_after_file(entry.path, [message])
            yield from self._place(message, event)
        elif isinstance(event.get("uuid"), str):
            parent = event.get("parentuuid") or event.get("logicalparentuuid") or PREVIOUS
            self._tree.add(event["uuid"], parent, message=False)
        self._session = event.get("sessionid", self._session)

    def finish(self) -> Iterator[Incoming]:
        """Yield the prompts that still wait, and mark what was rewound."""
        if self.structure.name:
            yield from self._flush(self._tree.last)
        off = self._tree.off_branch()
        # Parallel tool calls branch too, but each belongs to a reply that is on the branch.
        kept = {reply for id, reply in self._replies.items() if id not in off}
        off -= {id for id, reply in self._replies.items() if reply in kept}
        for id, owner in self._attached.items():
            if owner not in off:
                off.discard(id)
            elif id not in self.structure.parents:
                off.add(id)
        self.structure.inactive = off

    def _holds_message(self, event: Json, kind: str) -> bool:
        # In a real log, other types with a `message` hold copies of what was sent to the model.
        is_real = self._session or "sessionid" in event or kind == "api-request-blob"
        return kind in ("user", "assistant") or (not is_real and is_message(event.get("message")))

    def _place(self, message: Incoming, event: Json) -> Iterator[Incoming]:
        """Yield a message, after any queued prompts that the model saw before it."""
        is_prompt = logs.is_prompt(message) and not message.metadata.get("subagent")
        self._prompts += is_prompt
        id = message.external_id
        reply = (message.raw.get("id") or id, self._prompts)
        if id and logs.is_in_users_place(message):
            self._queue.deliver(id, message)
        if is_prompt or (message.role == "assistant" and reply != self._last_reply()):
            yield from self._flush(id)
        yield message
        if id is None:
            return
        # Only a prompt starts over: a compaction and a joined log have no parent either.
        starts_over = is_prompt and event.get("sessionid") == self._session
        parent = event.get("parentuuid", PREVIOUS)
        self._tree.add(id, parent if parent or starts_over else PREVIOUS, message=True)
        if message.role == "assistant":
            self._replies[id] = reply
        elif not is_prompt:
            self._attached[id] = self.structure.parents.get(id)

    def _last_reply(self) -> object:
        return next(reversed(self._replies.values()), None)

    def _flush(self, before: str | None) -> Iterator[Incoming]:
        while self._queue.unplaced:
            queued = self._queue.unplaced.pop(0)
            self._attached[str(queued.external_id)] = before
            yield queued


def _message(entry: Entry) -> Incoming | None:
    """Return an event's message, or None if it holds only what our hooks added."""
    event = entry.fields
    raw = canonical(event.get("message"))
    origin = None
    if isinstance(raw, dict) and raw.get("role") == "user" and raw.get("content"):
        raw["content"] = logs.content_without_injected(raw["content"])
        if not raw["content"]:
            return None
        origin = _origin(event, raw["content"])
    if event.get("isapierrormessage") or lower_keys(raw).get("model") == "<synthetic>":
        origin = "meta"
    if str(event.get("agentid")).startswith("acompact"):
        origin = "summary" if lower_keys(raw).get("role") == "assistant" else "meta"
    # The events of one reply share its id, so the event's own id is used.
    id, at = event.get("uuid"), event.get("timestamp")
    return logs.log_message(raw, entry, id, at, origin=origin, **_place_of(event))


def _origin(event: Json, said: object) -> str | None:
    """Say which kind of program wrote a message in the user's place, if one did."""
    blocks = objects(said)
    if any(block.get("type") == "tool_result" for block in blocks):
        return None
    if event.get("iscompactsummary"):
        return "summary"
    texts = [logs.first_text(block) for block in blocks] or [logs.first_text(said)]
    if event.get("ismeta") or all(map(_is_notice, texts)):
        return "meta"
    if event.get("issidechain") is True:
        return "delegation"
    return "script" if _is_headless(event) else None


def _is_notice(text: str) -> bool:
    if _COMMAND.match(text):
        return not _COMMAND_ARGUMENTS.search(text)
    return bool(_NOTICE.match(text)) or envelopes.is_empty(text)


def _is_headless(event: Json) -> bool:
    return str(event.get("entrypoint")).startswith(("sdk-", "claude-code-github-action"))


def _place_of(event: Json) -> Json:
    return {
        "folder": event.get("cwd"),
        "branch": event.get("gitbranch"),
        "subagent": event.get("issidechain"),
        "headless": _is_headless(event),
    }
