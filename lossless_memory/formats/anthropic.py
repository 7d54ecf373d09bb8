"""Writing messages for Anthropic's Messages API."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from lossless_memory.formats import openai
from lossless_memory.formats.turns import Speech
from lossless_memory.messages.content import (
    Attachment,
    Call,
    Json,
    Part,
    Result,
    Text,
    Thinking,
    part_text,
    well_formed,
)

OPENER = "(The conversation begins.)"
"""Said for the user where the assistant spoke first, which the API refuses."""

LONGEST_SUFFIX = "_dup9999"
SUFFIX = re.compile(r"_dup\d+\b")

_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_-]")
_INLINE = re.compile(r"data:([^;,]+)[^,]*;base64,(.*)", re.DOTALL)


def render(turn: Sequence[Speech]) -> list[Json]:
    """Return a paired turn as request messages. Results share one with what came with them."""
    messages: list[Json] = []
    for speech in turn:
        role = "assistant" if speech.role == "assistant" else "user"
        blocks = _blocks([*_label(speech), *speech.parts])
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            plain = speech.plain and [block["type"] for block in blocks] == ["text"]
            messages.append({"role": role, "content": blocks[0]["text"] if plain else blocks})
    return messages


def rename_reused_ids(messages: Iterable[Json]) -> None:
    """Number the later uses of a call id, in place: the API wants each unique in a request."""
    seen: Counter[tuple[str, str]] = Counter()
    for message in messages:
        for block in message["content"] if isinstance(message["content"], list) else ():
            if key := {"tool_use": "id", "tool_result": "tool_use_id"}.get(block["type"]):
                seen[key, block[key]] += 1
                if (uses := seen[key, block[key]]) > 1:
                    block[key] += f"_dup{uses}"


def _label(speech: Speech) -> list[Text]:
    """Say in words what the API has no field for: a speaker's name, or another role."""
    if speech.role not in ("user", "assistant", "tool"):
        return [Text(f"[{speech.role} message]")]
    return [Text(f"{speech.name}:")] if speech.name and speech.role == "user" else []


def _blocks(parts: Iterable[Part]) -> list[Json]:
    blocks = (_block(part) for part in parts)
    return [
        block for block in blocks if block and (block["type"] != "text" or block["text"].strip())
    ]


def _block(part: Part) -> Json | None:
    match part:
        case Text(text):
            cited = part.block.get("citations")
            return {"type": "text", "text": well_formed(text)} | (
                {"citations": cited} if cited else {}
            )
        case Thinking(block):
            return block if block.get("signature") or block.get("data") else None
        case Call(id, name, arguments):
            return {"type": "tool_use", "id": _id(id), "name": name, "input": _input(arguments)}
        case Result():
            return _result(part)
        case _:
            return _attachment(part)


def _result(result: Result) -> Json:
    blocks = _blocks(part for part in result.parts if isinstance(part, Text | Attachment))
    listed = isinstance(result.block.get("content"), list)
    plain = not listed and all(block["type"] == "text" for block in blocks)
    body = "\n".join(block["text"] for block in blocks) if plain else blocks
    written = {"type": "tool_result", "tool_use_id": _id(result.call_id), "content": body}
    failed = result.block.get("is_error")
    return written | ({"is_error": failed} if isinstance(failed, bool) else {})


def _attachment(attachment: Attachment) -> Json:
    kind = attachment.block["type"]
    if kind not in openai.BLOCK_TYPES and not kind.startswith("input_"):
        # Old cache marks would add up past the API's limit of four.
        return {k: v for k, v in attachment.block.items() if k != "cache_control" and v is not None}
    body = attachment.block.get(kind)
    url = body.get("url") or body.get("file_data") if isinstance(body, dict) else body
    if not isinstance(url, str) or kind not in ("image_url", "file"):
        return {"type": "text", "text": well_formed(part_text(attachment))}
    source = {"type": "url", "url": url}
    if inline := _INLINE.match(url):
        source = {"type": "base64", "media_type": inline[1], "data": inline[2]}
    return {"type": "image" if kind == "image_url" else "document", "source": source}


def _id(id: str) -> str:
    return _NOT_IN_ID.sub("_", id) or "call"


def _input(arguments: str) -> Json:
    """Return a call's arguments as an object, even where the model wrote something else."""
    arguments = well_formed(arguments)
    try:
        parsed = json.loads(arguments or "{}", parse_constant=str)
        if "\\ud" in arguments.lower():  # An escape can stand for a lone surrogate too.
            parsed = json.loads(well_formed(json.dumps(parsed, ensure_ascii=False)))
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"arguments": arguments}
