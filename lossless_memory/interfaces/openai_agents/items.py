"""Holding Responses items in messages.

A message says what its items say, in the Chat Completions shape, for recall and summaries to read.
The items themselves ride along untouched. All the items of one reply share a message, so that no
summary can come between reasoning and what it led to.
"""

import json
import uuid
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from lossless_memory import Message, validation
from lossless_memory.conversation.prompt.markup import escape
from lossless_memory.errors import InvalidInput
from lossless_memory.formats.neutral import Call, Json, Part, Result, Thinking, part_text
from lossless_memory.messages import content

ITEMS = "responses_items"

_TEXTS = ("input_text", "output_text", "text", "summary_text", "reasoning_text", "refusal")
_BOOKKEEPING = ("type", "id", "call_id", "status", "encrypted_content", "provider_data")
# An image costs the same whatever its data, which need not be stored twice.
_IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}


def to_messages(items: object) -> list[Json]:
    """Return the messages that hold these items, in order."""
    copied = validation.json_value(items, "items")
    if not isinstance(copied, list) or not all(isinstance(item, dict) for item in copied):
        raise InvalidInput(
            f"items must be a list of Responses items, not {validation.brief(items)}."
        )
    groups: list[list[Json]] = []
    for replying, run in groupby(copied, _is_reply):
        together = list(run)
        groups += [together] if replying else [[item] for item in together]
    # An item's own id will not do: the SDK gives many the same one, and adds popped ones again.
    return [{**_message(group), "id": uuid.uuid4().hex, ITEMS: group} for group in groups]


def held_by(message: Message) -> list[Json]:
    """Return a message's items. One that was stored in some other way is translated."""
    if isinstance(held := message.raw.get(ITEMS), list):
        return held
    role = "user" if message.role in ("tool", "function") else message.role
    items = [_translated(part, role) for part in content.parts(message.raw)]
    return [item for item in items if item] or [{"role": role, "content": ""}]


def _translated(part: Part, role: str) -> Json | None:
    match part:
        case Call(id, name, arguments):
            return {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
        case Result(id):
            return {
                "type": "function_call_output",
                "call_id": id,
                "output": part_text(part),
            }
        case Thinking():
            return None
        case _:
            return {"role": role, "content": part_text(part)}


def _is_output(item: Json) -> bool:
    return str(item.get("type")).endswith(("_output", "_response"))


def _is_reply(item: Json) -> bool:
    return item.get("role", "assistant") == "assistant" and not _is_output(item)


def _call_id(item: Json) -> Any:
    """Return what ties a call to its output, if the caller is to supply one."""
    if item.get("type") == "mcp_approval_request":
        return item.get("id")
    return item.get("call_id") or item.get("approval_request_id" if _is_output(item) else "")


def _message(group: list[Json]) -> Json:
    first = group[0]
    if _is_reply(first):
        calls = [_call(item) for item in group if _call_id(item)]
        said = [block for item in group if not _call_id(item) for block in _said(item)]
        return {"role": "assistant", "content": said, **({"tool_calls": calls} if calls else {})}
    if not _is_output(first):
        return {"role": first["role"], "content": _blocks(first.get("content"))}
    blocks = _blocks(first.get("output", _rest(first)))
    if id := _call_id(first) or (
        first.get("type") == "local_shell_call_output" and first.get("id")
    ):
        return {"role": "tool", "tool_call_id": id, "content": blocks}
    return {"role": "assistant", "content": blocks}  # The provider ran this tool itself.


def _call(item: Json) -> Json:
    arguments = item.get("arguments", item.get("input", _rest(item)))
    function = {"name": str(item.get("name") or item.get("type")), "arguments": _text(arguments)}
    return {"id": _call_id(item), "type": "function", "function": function}


def _said(item: Json) -> Iterator[Json]:
    if item.get("type") == "reasoning":
        thoughts = [*_blocks(item.get("summary")), *_blocks(item.get("content"))]
        yield {"type": "thinking", "thinking": "\n".join(b.get("text", "") for b in thoughts)}
    elif "role" in item:
        yield from _blocks(item.get("content"))
    else:
        words = content.without_base64(_text(_rest(item)))
        yield {"type": "text", "text": f"{item.get('type')}({words})"}


def _blocks(body: object) -> list[Json]:
    return [_block(part) for part in (body if isinstance(body, list) else [body]) if part]


def _block(part: Any) -> Json:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in ("input_image", "computer_screenshot"):
        return _IMAGE
    if kind == "input_file":
        return {"type": "file", "file": _rest(part)}
    if kind == "input_audio":
        return {"type": kind, kind: part.get(kind)}
    text = part.get("text", part.get("refusal", "")) if kind in _TEXTS else part
    return {"type": "text", "text": _text(text)}


def _rest(item: Json) -> Json:
    return {key: value for key, value in item.items() if key not in _BOOKKEEPING}


def _text(value: object) -> str:
    # Escaped, so that any tag of ours in a context was put there by the context.
    return escape(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
