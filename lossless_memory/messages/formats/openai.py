"""OpenAI's Chat Completions, and the role and content that other formats share with it."""

import re
from collections.abc import Callable, Iterable, Sequence

from lossless_memory.errors import InvalidInput
from lossless_memory.messages.formats import call_ids, exports, media
from lossless_memory.messages.formats.base import MessageFormat
from lossless_memory.messages.formats.neutral import (
    ROLES,
    UNKNOWN,
    Attachment,
    Call,
    Json,
    NeutralMessage,
    Opaque,
    Part,
    Result,
    Text,
    Thinking,
    as_dict,
    as_list,
    as_one_text,
    as_text,
    joined_text,
    words,
)
from lossless_memory.text import validation

BLOCK_TYPES = ("text", "refusal", "image_url", "input_audio", "file")

_NAME = "openai"
_BODIES = ("content", "tool_calls", "function_call", "refusal", "audio")
# Compatible endpoints refuse a reply without its reasoning, and each has its own key for that.
_REASONING_PREFIXES = ("reasoning", "thinking", "thought", "extra_content")
_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
_NOT_IN_NAME = re.compile(r"[\s<>|\\/\x00\ud800-\udfff]")


class OpenAI(MessageFormat):
    name = _NAME
    id_suffix = ""  # An id may be used again in a later turn.

    def matches(self, raw: Json) -> bool:
        return True

    def check(self, raw: Json, where: str) -> None:
        if "role" not in raw:
            raise InvalidInput(
                f"{where} has no 'role', and is in no other format that we read. "
                f"Give it one of: {', '.join(ROLES)}."
            )
        validation.choice(raw["role"], f"role in {where}:", ROLES)
        if not has_body(raw):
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
        return read_message(raw, read_block, self.name)

    def takes(self, attachment: Attachment) -> bool:
        if media.inline_data(attachment) is None:
            return attachment.kind == "image"
        return media.is_common(attachment) or media.type_of(attachment) in _AUDIO_FORMATS

    def call_id(self, id: str, own: bool) -> str:
        return call_ids.shortened(id, self.longest_id)

    def with_unique_ids(self, messages: Iterable[Json]) -> list[Json]:
        return list(messages)

    def write(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        messages = []
        for message in turn:
            messages += [_result(result) for result in message.results] or [self._message(message)]
        return messages

    def _message(self, source: NeutralMessage) -> Json:
        role = "user" if source.role == "function" else source.role
        said = [part for part in source.parts if not isinstance(part, Call | Thinking)]
        blocks = [
            self._media(part)
            if isinstance(part, Attachment) and role == "user"
            else {"type": "text", "text": joined_text([part])}
            for part in said
        ]
        message: Json = {"role": role, "content": blocks or None}
        if blocks and (source.plain or role == "assistant") and all("text" in b for b in blocks):
            message["content"] = joined_text(said)
        if source.name:
            message["name"] = _NOT_IN_NAME.sub("_", source.name)[:64]
        if source.calls:
            message["tool_calls"] = [self._call(call) for call in source.calls]
        for part in source.parts:
            message |= part.block if isinstance(part, Thinking) else {}
        return message

    def _call(self, call: Call) -> Json:
        fields = self.own_fields(call)
        type, key = ("custom", "input") if "custom" in fields else ("function", "arguments")
        return fields | {
            "id": call.id,
            "type": type,
            type: {"name": call.name, key: call.arguments},
        }

    def _media(self, attachment: Attachment) -> Json:
        own = self.own_fields(attachment)
        if own:
            return {"type": own["type"], own["type"]: own[own["type"]]}
        if attachment.kind == "image":
            return {"type": "image_url", "image_url": {"url": attachment.url}}
        format = _AUDIO_FORMATS.get(media.type_of(attachment))
        if format:
            sound = {"data": media.inline_data(attachment), "format": format}
            return {"type": "input_audio", "input_audio": sound}
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": attachment.url}}


def has_body(raw: Json) -> bool:
    return any(key in raw for key in _BODIES)


def is_chat_message(raw: Json) -> bool:
    return raw.get("role") in ROLES and has_body(raw)


def block_types(raw: Json) -> list[object]:
    blocks = raw["content"] if isinstance(raw.get("content"), list) else ()
    return [block.get("type") for block in blocks if isinstance(block, dict)]


def read_message(raw: Json, reader: Callable[[Json], Part], format: str) -> NeutralMessage:
    """Read a role and its content. Gateways put other providers' blocks there, for `reader`."""
    body, role = raw.get("content"), raw["role"]
    name = raw["name"] if isinstance(raw.get("name"), str) else None
    parts = read_content(body, reader, output=role in ("tool", "function"))
    if role == "tool":
        id = str(raw.get("tool_call_id") or "")
        parts = [Result(id, tuple(parts), block={"content": body})]
    else:
        parts = with_cited_text_whole(parts) if role == "assistant" else parts
        parts = [*_read_reasoning(raw), *exports.revised(raw, parts), *_read_extras(raw)]
    plain = not isinstance(body, list)
    return NeutralMessage(role, tuple(parts), name, plain, raw=raw, format=format)


def read_content(
    body: object, reader: Callable[[Json], Part], *, output: bool = False
) -> list[Part]:
    """Read a string or a list of blocks. A tool's `output` may be any JSON."""
    parts = []
    for block in as_list(body):
        if isinstance(block, dict) and isinstance(block.get("type"), str):
            parts.append(reader(block))
        elif isinstance(block, dict) and not output:
            parts.append(Text(as_text(block), block=block, format=UNKNOWN))
        else:
            parts.append(Text(as_text(block)))
    return parts


def with_cited_text_whole(reply: list[Part]) -> list[Part]:
    """Claude ends a block wherever a citation starts or stops, which may leave one a mere space."""
    texts = [part for part in reply if isinstance(part, Text) and part.block.get("type") == "text"]
    is_cut = any(
        text.block.get("citations") or text.block.get("annotations") or text.text.isspace()
        for text in texts
    )
    return as_one_text(reply) if is_cut else reply


def read_block(block: Json) -> Part:
    type = block["type"]
    if type in ("text", "input_text", "output_text", "refusal"):
        return Text(as_text(block.get("text", block.get("refusal"))), block=block)
    kind = type.removeprefix("input_").removesuffix("_url")
    if kind not in ("image", "audio", "file", "document"):
        return Opaque(words(block), block=block, format=UNKNOWN)
    body = block.get(type, block)
    source = as_dict(body) or {"url": body}
    keys = ("url", "image_url", "file_url", "file_data")
    url = next((source[key] for key in keys if isinstance(source.get(key), str)), None)
    if kind == "audio" and "data" in source:
        url = media.data_url(f"audio/{source.get('format')}", source["data"])
    elif url and url == source.get("file_data") and not url.startswith("data:"):
        url = media.data_url(media.PDF, url)
    own = type in BLOCK_TYPES and type in block
    return Attachment(kind, url, block=block, format=_NAME if own else "" if url else UNKNOWN)


def _read_reasoning(raw: Json) -> list[Part]:
    if raw["role"] != "assistant":
        return []
    return [
        Thinking("", bound=key == "thinking_blocks", block={key: raw[key]}, format=_NAME)
        for key in raw
        if key.startswith(_REASONING_PREFIXES) and raw[key] is not None
    ]


def _read_extras(raw: Json) -> list[Part]:
    parts: list[Part] = []
    if isinstance(raw.get("refusal"), str):
        parts.append(Text(raw["refusal"]))
    transcript = as_dict(raw.get("audio")).get("transcript")
    if transcript:
        parts.append(Text(as_text(transcript)))
    for call in raw.get("tool_calls") or ():
        body = call.get("function") or call["custom"]
        arguments = as_text(body.get("arguments", body.get("input")))
        id = str(call.get("id") or "")
        parts.append(Call(id, str(body.get("name")), arguments, block=call, format=_NAME))
    legacy = raw.get("function_call")
    if isinstance(legacy, dict):
        parts.append(Text(f"{legacy.get('name')}({as_text(legacy.get('arguments'))})"))
    return parts


def _is_call(call: object) -> bool:
    return isinstance(call, dict) and isinstance(call.get("function") or call.get("custom"), dict)


def _result(result: Result) -> Json:
    return {"role": "tool", "tool_call_id": result.call_id, "content": joined_text(result.parts)}
