"""Writing messages for OpenAI's Chat Completions."""

import re
from collections.abc import Sequence

from lossless_memory.formats.turns import Speech
from lossless_memory.messages.content import (
    Attachment,
    Call,
    Json,
    Part,
    Result,
    Text,
    Thinking,
    is_media,
    part_text,
    well_formed,
)

BLOCK_TYPES = ("image_url", "input_audio", "file")

_NOT_IN_NAME = re.compile(r"[\s<>|\\/\x00\ud800-\udfff]")


def render(turn: Sequence[Speech]) -> list[Json]:
    """Return a paired turn as request messages."""
    messages = []
    for speech in turn:
        results = [part for part in speech.parts if isinstance(part, Result)]
        messages.extend(_results(results) if results else [_message(speech)])
    return messages


def _message(speech: Speech) -> Json:
    role = "user" if speech.role == "function" else speech.role
    said = [part for part in speech.parts if not isinstance(part, Call | Thinking)]
    body = _content(said, plain=speech.plain or role == "assistant", media=role == "user")
    message: Json = {"role": role, "content": body if said else None}
    if speech.name:
        message["name"] = _NOT_IN_NAME.sub("_", speech.name)[:64]
    if calls := [_call(part) for part in speech.parts if isinstance(part, Call)]:
        message["tool_calls"] = calls
    return message


def _results(results: Sequence[Result]) -> list[Json]:
    messages: list[Json] = [
        {
            "role": "tool",
            "tool_call_id": result.call_id or "call",
            "content": _content(result.parts, plain=True, media=False),
        }
        for result in results
    ]
    # A tool message holds only text, so its images follow as the user's.
    inner = (part for result in results for part in result.parts if isinstance(part, Attachment))
    if shown := [block for part in inner if (block := _media(part))]:
        messages.append({"role": "user", "content": shown})
    return messages


def _content(parts: Sequence[Part], *, plain: bool, media: bool) -> str | list[Json]:
    blocks = [
        (media and isinstance(part, Attachment) and _media(part))
        or {"type": "text", "text": _text(part)}
        for part in parts
    ]
    if plain and all(block["type"] == "text" for block in blocks):
        return "\n".join(block["text"] for block in blocks)
    return blocks


def _text(part: Part) -> str:
    return well_formed(part.text if isinstance(part, Text) else part_text(part))


def _call(call: Call) -> Json:
    name, arguments = call.name, well_formed(call.arguments)
    written: Json = {"id": call.id or "call"}
    if "custom" in call.block:
        written |= {"type": "custom", "custom": {"name": name, "input": arguments}}
    else:
        written |= {"type": "function", "function": {"name": name, "arguments": arguments}}
    if call.block.get("extra_content"):  # Where Gemini keeps the signature of its thinking.
        written["extra_content"] = call.block["extra_content"]
    return written


def _media(attachment: Attachment) -> Json | None:
    kind, source = attachment.block["type"], attachment.block.get("source")
    if kind in BLOCK_TYPES and kind in attachment.block:
        return {"type": kind, kind: attachment.block[kind]}
    if not is_media(attachment) or not isinstance(source, dict):
        return None
    inline = "data" in source and f"data:{source.get('media_type')};base64,{source['data']}"
    if kind == "image" and (url := inline or source.get("url")):
        return {"type": "image_url", "image_url": {"url": url}}
    if kind == "document" and inline:
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": inline}}
    return None
