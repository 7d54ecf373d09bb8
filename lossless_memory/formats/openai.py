"""OpenAI's Chat Completions."""

import re
from collections.abc import Callable, Sequence

from lossless_memory import validation
from lossless_memory.errors import InvalidInput
from lossless_memory.formats.base import MessageFormat
from lossless_memory.formats.neutral import (
    ROLES,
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

MEDIA_BLOCKS = ("image_url", "input_audio", "file")

_BODIES = ("content", "tool_calls", "function_call", "refusal", "audio")
_NOT_IN_NAME = re.compile(r"[\s<>|\\/\x00\ud800-\udfff]")


class OpenAI(MessageFormat):
    name = "openai"

    def matches(self, raw: Json) -> bool:
        return True

    def check(self, raw: Json, where: str) -> None:
        if "role" not in raw:
            raise InvalidInput(f"{where} has no 'role'. Give it one of: {', '.join(ROLES)}.")
        validation.choice(raw["role"], f"role in {where}:", ROLES)
        if not any(key in raw for key in _BODIES):
            raise InvalidInput(f"{where} has no 'content'. Give it a string or a list of blocks.")
        body = raw.get("content")
        blocks = isinstance(body, list) and all(isinstance(block, dict | str) for block in body)
        if not (blocks or isinstance(body, str | None) or raw["role"] in ("tool", "function")):
            raise InvalidInput(
                f"{where}: 'content' must be a string or a list of blocks, "
                f"not {validation.brief(body)}."
            )
        calls = raw.get("tool_calls")
        if calls is not None and not (isinstance(calls, list) and all(map(_is_call, calls))):
            raise InvalidInput(
                f"{where}: 'tool_calls' must be a list of calls such as "
                '{"id": "call_1", "type": "function", '
                '"function": {"name": "f", "arguments": "{}"}}.'
            )

    def read(self, raw: Json) -> NeutralMessage:
        return read_message(raw, read_block)

    def render(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        messages = []
        for message in turn:
            results = [part for part in message.parts if isinstance(part, Result)]
            messages.extend(_results(results) if results else [_message(message)])
        return messages


def read_message(raw: Json, reader: Callable[[Json], Part]) -> NeutralMessage:
    """Read a role and its content. Gateways put other providers' blocks there, for `reader`."""
    body = raw.get("content")
    parts = read_content(body, reader)
    if raw["role"] == "tool":
        parts = [Result(str(raw.get("tool_call_id") or ""), tuple(parts), block={"content": body})]
    else:
        if isinstance(refusal := raw.get("refusal"), str):
            parts.append(Text(refusal))
        if isinstance(audio := raw.get("audio"), dict) and audio.get("transcript"):
            parts.append(Text(as_text(audio["transcript"])))
        parts.extend(map(_read_call, raw.get("tool_calls") or ()))
        if isinstance(legacy := raw.get("function_call"), dict):
            parts.append(Text(f"{legacy.get('name')}({as_text(legacy.get('arguments'))})"))
    name = raw["name"] if isinstance(raw.get("name"), str) else None
    return NeutralMessage(raw["role"], tuple(parts), name, not isinstance(body, list), raw=raw)


def read_content(body: object, reader: Callable[[Json], Part]) -> list[Part]:
    blocks = body if isinstance(body, list) else [] if body is None else [body]
    return [
        reader(block)
        if isinstance(block, dict) and isinstance(block.get("type"), str)
        else Text(as_text(block))
        for block in blocks
    ]


def read_block(block: Json) -> Part:
    type = block["type"]
    if type in ("text", "input_text", "output_text", "refusal"):
        return Text(as_text(block.get("text", block.get("refusal"))), block=block)
    kind = type.removeprefix("input_").removesuffix("_url")
    if kind not in ("image", "audio", "file"):
        return Attachment(block=block)
    body = block.get(type)
    url = body.get("url") or body.get("file_data") if isinstance(body, dict) else body
    return Attachment(kind, url if isinstance(url, str) else None, block=block)


def _is_call(call: object) -> bool:
    return isinstance(call, dict) and isinstance(call.get("function") or call.get("custom"), dict)


def _read_call(call: Json) -> Call:
    body = call.get("function") or call.get("custom") or {}
    arguments = as_text(body.get("arguments", body.get("input")))
    return Call(str(call.get("id") or ""), str(body.get("name")), arguments, block=call)


def _message(source: NeutralMessage) -> Json:
    role = "user" if source.role == "function" else source.role
    said = [part for part in source.parts if not isinstance(part, Call | Thinking)]
    body = _content(said, plain=source.plain or role == "assistant", media=role == "user")
    message: Json = {"role": role, "content": body if said else None}
    if source.name:
        message["name"] = _NOT_IN_NAME.sub("_", source.name)[:64]
    if calls := [_call(part) for part in source.parts if isinstance(part, Call)]:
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
    type, url = attachment.block["type"], attachment.url or ""
    if type in MEDIA_BLOCKS and type in attachment.block:
        return {"type": type, type: attachment.block[type]}
    if attachment.kind == "image" and url:
        return {"type": "image_url", "image_url": {"url": url}}
    if attachment.kind == "document" and url.startswith("data:"):
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
    return None
