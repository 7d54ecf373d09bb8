"""Anthropic's Messages API."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from lossless_memory.formats import openai
from lossless_memory.formats.base import MessageFormat
from lossless_memory.formats.neutral import (
    Attachment,
    Call,
    Json,
    NeutralMessage,
    Part,
    Result,
    Text,
    Thinking,
    as_text,
    part_text,
)
from lossless_memory.formats.text import well_formed
from lossless_memory.protocols import CountTokens

_CHAT = openai.OpenAI()  # Its messages have the same outer shape.
_NOT_IN_ID = re.compile(r"[^A-Za-z0-9_-]")
_INLINE = re.compile(r"data:([^;,]+)[^,]*;base64,(.*)", re.DOTALL)


class Anthropic(MessageFormat):
    name = "anthropic"
    opener = "(The conversation begins.)"
    id_suffix = "_dup9999"

    def matches(self, raw: Json) -> bool:
        blocks = raw["content"] if isinstance(raw.get("content"), list) else ()
        shared = ("text", "refusal", *openai.MEDIA_BLOCKS)
        return any(isinstance(block, dict) and block.get("type") not in shared for block in blocks)

    def check(self, raw: Json, where: str) -> None:
        _CHAT.check(raw, where)

    def read(self, raw: Json) -> NeutralMessage:
        return openai.read_message(raw, read_block)

    def render(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        messages: list[Json] = []
        for message in turn:
            role = "assistant" if message.role == "assistant" else "user"
            blocks = _blocks([*_label(message), *message.parts])
            if messages and messages[-1]["role"] == role:  # Results, and what came with them.
                messages[-1]["content"] += blocks
            else:
                plain = message.plain and [block["type"] for block in blocks] == ["text"]
                messages.append({"role": role, "content": blocks[0]["text"] if plain else blocks})
        return messages

    def request(
        self, system: Sequence[NeutralMessage], messages: list[Json]
    ) -> tuple[str, list[Json]]:
        parts = (part for message in _CHAT.render(system) for part in _CHAT.read(message).parts)
        seen: Counter[tuple[str, str]] = Counter()
        prompt = "\n\n".join(part.text for part in parts if isinstance(part, Text))
        return prompt, [_with_unique_ids(message, seen) for message in messages]

    def system_cost(self, system: Sequence[NeutralMessage], count: CountTokens) -> int:
        return _CHAT.system_cost(system, count)


def read_block(block: Json) -> Part:
    match block["type"], block.get("source"):
        case "thinking" | "redacted_thinking", _:
            return Thinking(as_text(block.get("thinking")), block=block)
        case "tool_use", _:
            arguments = as_text(block.get("input", {}))
            return Call(str(block.get("id")), str(block.get("name")), arguments, block=block)
        case "tool_result", _:
            inner = openai.read_content(block.get("content"), read_block)
            return Result(str(block.get("tool_use_id")), tuple(inner), block=block)
        case _, {"type": "text" | "content"}:
            return Attachment(block=block)
        case "image" | "document" as kind, dict(source):
            inline = "data" in source and f"data:{source.get('media_type')};base64,{source['data']}"
            return Attachment(kind, inline or source.get("url"), block=block)
    return openai.read_block(block)


def _with_unique_ids(message: Json, seen: Counter[tuple[str, str]]) -> Json:
    """Number the later uses of a call id: the API wants each unique in a request."""
    if not isinstance(message["content"], list):
        return message
    blocks = [dict(block) for block in message["content"]]
    for block in blocks:
        if key := {"tool_use": "id", "tool_result": "tool_use_id"}.get(block["type"]):
            seen[key, block[key]] += 1
            if (uses := seen[key, block[key]]) > 1:
                block[key] += f"_dup{uses}"
    return message | {"content": blocks}


def _label(message: NeutralMessage) -> list[Text]:
    """Say in words what the API has no field for: a speaker's name, or another role."""
    if message.role not in ("user", "assistant", "tool"):
        return [Text(f"[{message.role} message]")]
    return [Text(f"{message.name}:")] if message.name and message.role == "user" else []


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
        case Thinking(block=block):
            return block if block.get("signature") or block.get("data") else None
        case Call(id, name, arguments):
            return {"type": "tool_use", "id": _id(id), "name": name, "input": _input(arguments)}
        case Result():
            return _result(part)
        case _:
            assert isinstance(part, Attachment)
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
    type = attachment.block["type"]
    if type not in openai.MEDIA_BLOCKS and not type.startswith("input_"):
        # Old cache marks would add up past the API's limit of four.
        return {k: v for k, v in attachment.block.items() if k != "cache_control" and v is not None}
    if attachment.url is None or attachment.kind == "audio":
        return {"type": "text", "text": well_formed(part_text(attachment))}
    source = {"type": "url", "url": attachment.url}
    if inline := _INLINE.match(attachment.url):
        source = {"type": "base64", "media_type": inline[1], "data": inline[2]}
    return {"type": "image" if attachment.kind == "image" else "document", "source": source}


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
