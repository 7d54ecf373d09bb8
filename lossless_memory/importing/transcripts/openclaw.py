"""The session logs of OpenClaw, and of the pi agent whose format it uses."""

from collections.abc import Iterator

import attrs

from lossless_memory.importing.transcripts import logs
from lossless_memory.importing.transcripts.base import (
    Item,
    Structure,
    name_after_file,
    object_fields,
)
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.importing.transcripts.tree import PREVIOUS, Tree
from lossless_memory.messages.content import Json
from lossless_memory.messages.normalize_keys import canonical, is_message, keyword, lower_keys
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import envelopes

IS_LOG = True

# How the texts begin that OpenClaw writes under the user's role, by their origin.
_OPENINGS = {
    "script": ("[cron:", "Read HEARTBEAT.md", "A scheduled reminder has", "A scheduled cron event"),
    "delegation": ("[Subagent Context]", "[Subagent Task]"),
    "meta": ("A new session was started via", "Pre-compaction memory flush", "[System Message]"),
}


def matches(fields: Json) -> bool:
    is_header = keyword(fields.get("type")) == "session" and "id" in fields
    is_said = keyword(fields.get("type")) == "message" and is_message(fields.get("message"))
    return (is_header or is_said) and "sessionid" not in fields and "uuid" not in fields


def read(entries: Iterator[Entry]) -> Iterator[Item]:
    structure = Structure(by_id=True, editable=True)
    tree, folder = Tree(structure), None
    for n, entry in enumerate(entries):
        event = object_fields(entry)
        folder = event.get("cwd", folder)
        id = str(event.get("id") or logs.digest(n, entry.value))  # Version 1 has no ids.
        if message := _message(entry, id, folder):
            structure.name = structure.name or _name(entry, message)
            yield structure, message
        tree.add(id, event.get("parentid", PREVIOUS), message=bool(message))
    structure.inactive = tree.off_branch()


def _name(entry: Entry, first: Incoming) -> str:
    # Version 0.1 read some of these logs without their ids, and its names must stay.
    return name_after_file(entry.path, [attrs.evolve(first, external_id=None)])


def _message(entry: Entry, id: str, folder: object) -> Incoming | None:
    event = entry.fields
    said = lower_keys(event.get("message")) if keyword(event.get("type")) == "message" else event
    raw: Json
    origin = None
    match keyword(said.get("role") or event.get("type")):
        case "user" | "assistant" | "system" if said is not event:
            raw = canonical(event["message"])
            raw["content"] = _content(raw.get("content"))
            origin = _origin(logs.first_text(raw["content"])) if raw.get("role") == "user" else None
        case "toolresult":
            output, failed = _content(said.get("content")), said.get("iserror")
            raw = {"role": "tool", "tool_call_id": said.get("toolcallid"), "content": output}
            optional = {"name": said.get("toolname"), "is_error": failed}
            raw |= {key: value for key, value in optional.items() if value}
        case "bashexecution":
            text = f"$ {said.get('command')}\n{said.get('output') or ''}"
            raw, origin = {"role": "user", "content": text}, "meta"
        case "custom_message" | "custom" | "hookmessage" if said.get("content"):
            raw, origin = {"role": "user", "content": _content(said["content"])}, "meta"
        case "compaction" | "branch_summary" if said.get("summary"):
            raw, origin = {"role": "user", "content": said["summary"]}, "summary"
        case _:
            return None
    return logs.log_message(raw, entry, id, event.get("timestamp"), origin=origin, folder=folder)


def _origin(text: str) -> str | None:
    """Say which kind of program wrote a message in the user's place, if one did."""
    if envelopes.is_empty(text):
        return "meta"
    typed = envelopes.unwrap(text)
    words = f"[{typed.sender}]" if typed.sender else typed.text  # A label reads like a sender.
    return next((origin for origin, starts in _OPENINGS.items() if words.startswith(starts)), None)


def _content(content: object) -> object:
    return list(map(_block, content)) if isinstance(content, list) else content


def _block(block: object) -> object:
    """Put a block in Anthropic's shape, which pi's text and thinking have already."""
    fields = lower_keys(block)
    if keyword(fields.get("type")) == "toolcall":
        return logs.tool_use(fields.get("id"), fields.get("name"), fields.get("arguments"))
    if fields.get("type") == "image" and "data" in fields:
        source = {"type": "base64", "media_type": fields.get("mimetype"), "data": fields["data"]}
        return {"type": "image", "source": source}
    return block
