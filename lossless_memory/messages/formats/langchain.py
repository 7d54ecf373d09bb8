"""LangChain's messages: objects, or dicts from `model_dump`, `message_to_dict` or `dumpd`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from lossless_memory.errors import InvalidInput, require
from lossless_memory.messages.formats import media, openai, responses
from lossless_memory.messages.formats.base import OPENER, MessageFormat
from lossless_memory.messages.formats.call_ids import IdField
from lossless_memory.messages.formats.neutral import (
    ROLES,
    Attachment,
    Call,
    Json,
    NeutralMessage,
    Opaque,
    Part,
    Result,
    Text,
    Thinking,
    arguments_object,
    as_dict,
    as_list,
    as_text,
    joined_text,
    type_name,
    words,
)
from lossless_memory.text import validation

_NAME = "langchain"
_ROLES = {
    "human": "user",
    "ai": "assistant",
    "system": "system",
    "tool": "tool",
    "function": "function",
}
_TYPES = {"user": "human", "assistant": "ai", "function": "human", "developer": "system"}
# A provider's package repeats each call among the content blocks.
_CALL_COPIES = (
    "tool_call",
    "tool_use",
    "function_call",
    "custom_tool_call",
    "invalid_tool_call",
    "tool_call_chunk",
)
_STREAMING_FIELDS = ("tool_call_chunks", "chunk_position")
_OPENAI_ROLE = "__openai_role__"
_GENERATED_ID = "lc_"  # An object that is built again from the same text gets another such id.


class LangChain(MessageFormat):
    name = _NAME
    sdk_module = "langchain_core.messages.base"
    opener = OPENER  # The model behind it may be any provider's.
    binds_thinking = True

    def matches(self, raw: Json) -> bool:
        return not openai.is_chat_message(raw) and _fields(raw)["type"] in (*_ROLES, "chat")

    def dump(self, message: Any, where: str) -> object:
        if isinstance(message, Mapping):
            return message
        try:
            return message.model_dump(mode="json", fallback=repr)  # An artifact can be anything.
        except ValueError as error:
            raise InvalidInput(
                f"{where} cannot be stored as JSON: {error}. Encode that part."
            ) from error

    def check(self, raw: Json, where: str) -> None:
        fields = _fields(raw)
        body, calls = fields.get("content"), as_list(fields.get("tool_calls"))
        if not isinstance(body, str | list) or not all(
            isinstance(b, dict | str) for b in as_list(body)
        ):
            raise InvalidInput(
                f"{where}: 'content' must be a string or a list of blocks, "
                f"not {validation.brief(body)}."
            )
        if not all(
            isinstance(as_dict(call).get("args"), dict) and "name" in call for call in calls
        ):
            raise InvalidInput(
                f"{where}: 'tool_calls' must be a list of calls such as "
                '{"id": "call_1", "name": "f", "args": {}}.'
            )

    def external_id(self, raw: Json) -> object:
        id = _fields(raw).get("id")
        return None if as_text(id).startswith(_GENERATED_ID) else id

    def read(self, raw: Json) -> NeutralMessage:
        fields = _fields(raw)
        body, name = fields.get("content"), as_text(fields.get("name")) or None
        role = _ROLES.get(fields["type"]) or _chat_role(fields.get("role"))
        if as_dict(fields.get("additional_kwargs")).get(_OPENAI_ROLE) == "developer":
            role = "developer"
        blocks = [b for b in as_list(body) if as_dict(b).get("type") not in _CALL_COPIES]
        parts = openai.read_content(blocks, _read_block, output=role == "tool")
        if role == "tool":
            id, failed = as_text(fields.get("tool_call_id")), fields.get("status") == "error"
            parts = [Result(id, tuple(parts), name or "", failed, block=fields, format=_NAME)]
        elif role == "assistant":
            said = openai.with_cited_text_whole(parts)
            parts = [*_read_reasoning(fields), *said, *_read_calls(fields)]
        return NeutralMessage(
            role, tuple(parts), name, isinstance(body, str), raw=raw, format=_NAME
        )

    def with_parts(self, raw: Json, parts: Sequence[Part]) -> Json:
        return super().with_parts(_fields(raw), parts)

    def takes(self, attachment: Attachment) -> bool:
        reachable = attachment.kind == "image" or media.inline_data(attachment) is not None
        return reachable and media.is_common(attachment)

    def id_fields(self, message: Json) -> Iterator[IdField]:
        for call in _calls(message):
            yield IdField(call, "id", True)
        if message["type"] == "tool":
            yield IdField(message, "tool_call_id", False)

    def write(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        messages = []
        for message in turn:
            messages += [self._result(r) for r in message.results] or [self._message(message)]
        return messages

    def request(
        self, system: Sequence[NeutralMessage], messages: list[Json]
    ) -> tuple[None, list[Any]]:
        sdk = require("langchain_core.messages", extra="langchain")
        _, sent = super().request(system, messages)
        return None, sdk.messages_from_dict([{"type": m["type"], "data": m} for m in sent])

    def _message(self, message: NeutralMessage) -> Json:
        if message.format == self.name and message.parts == self.read(message.raw).parts:
            return _fields(message.raw)
        # An id would say that this is the stored message, which it no longer is.
        written: Json = {"type": _TYPES.get(message.role, message.role), "id": None}
        written["name"] = message.name
        kept = [part for part in message.parts if not isinstance(part, Call)]
        extra = [p for p in kept if isinstance(p, Thinking) and "type" not in p.block]
        blocks = [part for part in kept if part not in extra]
        written["content"] = self._content(blocks, message.plain or message.role == "assistant")
        if message.role == "developer":
            written["additional_kwargs"] = {_OPENAI_ROLE: "developer"}
        elif message.role == "assistant":
            own = _fields(message.raw) if message.format == self.name else {}
            written["response_metadata"] = as_dict(own.get("response_metadata"))
            written["additional_kwargs"] = {k: v for part in extra for k, v in part.block.items()}
            written["tool_calls"] = [
                {
                    "type": "tool_call",
                    "id": call.id,
                    "name": call.name,
                    "args": arguments_object(call),
                }
                for call in message.calls
            ]
        return written

    def _result(self, result: Result) -> Json:
        own = result.block if result.format == self.name else {}
        if own and self.read(own).parts == (result,):
            return own
        return {
            "type": "tool",
            "id": None,
            "name": result.name,
            "tool_call_id": result.call_id,
            "status": "error" if result.failed else "success",
            "content": self._content(result.parts, plain=True),
        }

    def _content(self, parts: Sequence[Part], plain: bool) -> str | list[Json]:
        if plain and all(isinstance(part, Text) for part in parts):
            return joined_text(parts)
        return [self._block(part) for part in parts]

    def _block(self, part: Part) -> Json:
        own = self.own_fields(part)
        if isinstance(part, Text):
            return (own if own.get("type") == "text" else {}) | {"type": "text", "text": part.text}
        if own or not isinstance(part, Attachment):
            return own
        block = {"type": "image" if part.kind == "image" else "file"}
        data = media.inline_data(part)
        if data:
            return block | {"base64": data, "mime_type": media.type_of(part)}
        return block | {"url": part.url or ""}


def _fields(raw: Json) -> Json:
    """Return a message's own fields, with the type of a whole message for a chunk's."""
    fields = raw
    if "content" not in raw:
        fields = {"type": raw.get("type"), **as_dict(raw.get("data") or raw.get("kwargs"))}
    type = type_name(fields)
    if type.endswith("MessageChunk"):
        fields = {key: value for key, value in fields.items() if key not in _STREAMING_FIELDS}
        return fields | {"type": type.removesuffix("MessageChunk").lower()}
    return fields if type == fields.get("type") else fields | {"type": type}


def _chat_role(role: object) -> str:
    return _ROLES.get(as_text(role)) or (str(role) if role in ROLES else "user")


def _read_block(block: Json) -> Part:
    """Read a standard block, or one in the shape of the provider that wrote it."""
    type, inline = block["type"], block.get("base64") or block.get("data")
    part: Part
    if type in ("reasoning", "reasoning_content"):
        shown = block.get("reasoning") or words(block.get("summary"))
        part = Thinking(as_text(shown), bound="signature" in as_dict(block.get("extras")))
    elif type == "server_tool_call":
        part = Opaque(words(block), opens=as_text(block.get("id")))
    elif type == "server_tool_result":
        part = Opaque(words(block), closes=as_text(block.get("tool_call_id")))
    elif type in ("image", "audio", "video", "file") and not block.keys() & {"source", "file"}:
        url = media.data_url(block.get("mime_type"), inline) if inline else block.get("url")
        part = Attachment(type, as_text(url) or None)
    else:
        part = responses.read_block(block)
    return attrs.evolve(part, block=block, format=_NAME)


def _read_reasoning(fields: Json) -> Iterator[Part]:
    for key, value in as_dict(fields.get("additional_kwargs")).items():
        if any(word in key for word in ("reasoning", "thinking", "thought")):
            yield Thinking("", bound=key == "thinking_blocks", block={key: value}, format=_NAME)


def _calls(fields: Json) -> list[Json]:
    lists = (as_list(fields.get(key)) for key in ("tool_calls", "invalid_tool_calls"))
    return [as_dict(call) for calls in lists for call in calls]


def _read_calls(fields: Json) -> Iterator[Part]:
    for call in _calls(fields):
        id, name, arguments = (as_text(call.get(key)) for key in ("id", "name", "args"))
        yield Call(id, name, arguments, block=call, format=_NAME)
