"""The sessions that `opencode export` writes."""

from collections.abc import Iterator

from lossless_memory.importing.transcripts import logs
from lossless_memory.importing.transcripts.base import (
    Item,
    Structure,
    name_after_id,
    object_fields,
    objects,
)
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.messages.content import Json
from lossless_memory.messages.normalize_keys import keyword, lower_keys
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import times

IS_LOG = False


def matches(fields: Json) -> bool:
    messages = map(lower_keys, objects(fields.get("messages")))
    return "info" in fields and any("info" in each and "parts" in each for each in messages)


def read(entries: Iterator[Entry]) -> Iterator[Item]:
    for entry in entries:
        session = lower_keys(entry.fields["info"])
        started = times.optional_utc(_created(session), f"{entry.where}: time")
        name = name_after_id("opencode", session.get("id"), started)
        structure = Structure(name=name, by_id=True, editable=True)
        reverted_from, reverted = lower_keys(session.get("revert")).get("messageid"), False
        for item in entry.items("messages"):
            info = lower_keys(object_fields(item).get("info"))
            reverted = reverted or (bool(reverted_from) and info.get("id") == reverted_from)
            for message in _messages(item, info, session):
                if reverted:
                    structure.inactive.add(str(message.external_id))
                yield structure, message


def _messages(item: Entry, info: Json, session: Json) -> Iterator[Incoming]:
    """Yield a message for each part, and a second one for a tool's result."""
    role = keyword(info.get("role"))
    place = {"folder": session.get("directory"), "subagent": bool(session.get("parentid"))}
    for n, part in enumerate(map(lower_keys, objects(item.fields.get("parts")))):
        origin = _origin(part, info, session)
        id = part.get("id") or f"{info.get('id') or logs.digest(item.value)}/{n}"
        for block in _blocks(part):
            is_result = block["type"] == "tool_result"
            raw = {"role": "user" if is_result else role, "content": [block]}
            own_id = f"{id}/result" if is_result else id
            yield logs.log_message(raw, item, own_id, _created(info), origin=origin, **place)


def _origin(part: Json, info: Json, session: Json) -> str | None:
    if info.get("summary") is True:
        return "summary"
    if part.get("synthetic"):
        return "meta"
    is_brief = session.get("parentid") or keyword(part.get("type")) == "subtask"
    return "delegation" if is_brief and keyword(info.get("role")) == "user" else None


def _blocks(part: Json) -> Iterator[Json]:
    state = lower_keys(part.get("state"))
    match keyword(part.get("type")):
        case "text" if part.get("text"):
            yield {"type": "text", "text": part["text"]}
        case "reasoning" if part.get("text"):
            yield {"type": "thinking", "thinking": part["text"]}
        case "file":
            yield {"type": "text", "text": f"[{part.get('filename') or 'file'}] {part.get('url')}"}
        case "subtask" if part.get("prompt"):
            yield {"type": "text", "text": part["prompt"]}
        case "tool":
            call = part.get("callid")
            yield logs.tool_use(call, part.get("tool"), state.get("input"))
            if "output" in state or "error" in state:
                output = state.get("output", state.get("error"))
                result = {"type": "tool_result", "tool_use_id": call, "content": output}
                yield {**result, "is_error": True} if "error" in state else result


def _created(info: Json) -> object:
    return lower_keys(info.get("time")).get("created")
