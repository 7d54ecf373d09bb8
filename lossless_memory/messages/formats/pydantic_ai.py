"""Pydantic AI's `ModelRequest` and `ModelResponse`: objects, or what their type adapter dumps."""

import importlib.util
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import attrs

from lossless_memory.errors import InvalidInput, require
from lossless_memory.messages.formats import media
from lossless_memory.messages.formats.base import (
    OPENER,
    MessageFormat,
    by_block,
    label,
)
from lossless_memory.messages.formats.call_ids import IdField
from lossless_memory.messages.formats.neutral import (
    SYSTEM_ROLES,
    Attachment,
    Call,
    Instruction,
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

_NAME = "pydantic_ai"
_URL_KINDS = {
    "image-url": "image",
    "audio-url": "audio",
    "video-url": "video",
    "document-url": "file",
}
_FILE_KINDS = (*_URL_KINDS, "binary", "uploaded-file")
_FAILURES = ("failed", "retried", "retry-prompt")
_BINDING_PROVIDERS = ("anthropic", "bedrock")
# The SDK stamps a part that has no time with the present, and no two contexts would be equal.
_NO_TIME = "1970-01-01T00:00:00Z"


class PydanticAI(MessageFormat):
    name = _NAME
    sdk_module = "pydantic_ai.messages"
    opener = OPENER  # The model behind it may be any provider's.
    binds_thinking = True

    def matches(self, raw: Json) -> bool:
        return raw.get("kind") in ("request", "response") and "parts" in raw and "role" not in raw

    def dump(self, message: Any, where: str) -> object:
        """Let the SDK check a dict too, or it could refuse every later context."""
        if not importlib.util.find_spec("pydantic_ai"):
            return message
        try:
            [checked] = _adapter().validate_python([message])
            if not isinstance(message, Mapping):
                return _adapter().dump_python([checked], mode="json")[0]
            core = require("pydantic_core", extra="pydantic-ai")
            return core.to_jsonable_python(message, bytes_mode="base64")
        except ValueError as error:
            raise InvalidInput(
                f"{where} is no valid ModelRequest or ModelResponse. Correct it: {str(error)[:400]}"
            ) from error

    def check(self, raw: Json, where: str) -> None:
        parts = raw["parts"]
        if not isinstance(parts, list) or not all("part_kind" in as_dict(part) for part in parts):
            raise InvalidInput(
                f"{where}: 'parts' must be a list of parts that each have a 'part_kind', "
                f"not {validation.brief(parts)}."
            )

    def read(self, raw: Json) -> NeutralMessage:
        parts = tuple(part for block in raw["parts"] for part in _read_parts(block))
        kinds = {type(part) for part in parts if not isinstance(part, Opaque) or part.text}
        if raw["kind"] == "response":  # Its `text` joins neighbouring texts with nothing between.
            role, parts = "assistant", tuple(as_one_text(parts))
        elif kinds == {Instruction}:
            role = "system"
        else:
            role = "tool" if kinds == {Result} else "user"
        return NeutralMessage(role, parts, raw=raw, format=_NAME)

    def with_parts(self, raw: Json, parts: Sequence[Part]) -> Json:
        role = "assistant" if raw["kind"] == "response" else "user"
        return raw | {"parts": list(self._blocks(NeutralMessage(role, tuple(parts))))}

    def takes(self, attachment: Attachment) -> bool:
        readable = media.inline_data(attachment) is None or media.inline_bytes(attachment)
        return media.is_common(attachment) and bool(readable)

    def id_fields(self, message: Json) -> Iterator[IdField]:
        for block in message["parts"]:
            if "tool_call_id" in block and _is_client_tool(block):
                yield IdField(block, "tool_call_id", message["kind"] == "response")

    def write(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        messages = []
        for is_reply, group in groupby(turn, lambda message: message.role == "assistant"):
            run = list(group)
            own = next((message.raw for message in run if message.format == self.name), {})
            parts = [block for message in run for block in self._blocks(message)]
            kind = "response" if is_reply else "request"
            stamp = {"timestamp": _NO_TIME} if is_reply else {}
            messages.append(stamp | own | {"kind": kind, "parts": parts})
        return messages

    def request(
        self, system: Sequence[NeutralMessage], messages: list[Json]
    ) -> tuple[None, list[Any]]:
        sent, prompt = self.with_unique_ids(messages), self.render(system)
        if prompt and sent and sent[0]["kind"] == "request":  # Where the SDK itself puts it.
            sent[0] = sent[0] | {"parts": [*prompt.pop()["parts"], *sent[0]["parts"]]}
        return None, _adapter().validate_python([*prompt, *sent])

    def _blocks(self, message: NeutralMessage) -> Iterator[Json]:
        named = label(message) if message.role not in SYSTEM_ROLES else []
        for said, group in groupby([*named, *message.parts], _is_content):
            run = list(group)
            pieces = list(by_block(run, self.name, _read_parts))
            is_prompt = said and message.role in ("user", "function")
            # Each user prompt becomes a message of its own, and some models refuse two in a row.
            if is_prompt and not all(isinstance(piece, dict) for piece in pieces):
                yield _user_prompt(run, message.plain)
                continue
            for piece in pieces:
                yield piece if isinstance(piece, dict) else self._block(piece, message.role)

    def _block(self, part: Part, role: str) -> Json:
        own = part.block if part.format == self.name else {}
        if isinstance(part, Call):
            call = {"tool_name": part.name, "args": part.arguments, "tool_call_id": part.id}
            return _untyped(own) | call | {"part_kind": "tool-call"}
        if isinstance(part, Result):
            return {
                "part_kind": "tool-return",
                "tool_name": part.name,
                "tool_call_id": part.call_id,
                "content": joined_text(part.parts),
                "outcome": "failed" if part.failed else "success",
                "timestamp": own.get("timestamp", _NO_TIME),
            }
        if role == "assistant":
            return {"part_kind": "text", "content": joined_text([part])}
        return {"part_kind": "system-prompt", "content": joined_text([part]), "timestamp": _NO_TIME}


def _adapter() -> Any:
    return require("pydantic_ai.messages", extra="pydantic-ai").ModelMessagesTypeAdapter


def _is_content(part: Part) -> bool:
    in_prompt = part.block.get("part_kind") == "user-prompt"
    return in_prompt or isinstance(part, Text | Attachment)


def _is_client_tool(block: Json) -> bool:
    kinds = ("tool-call", "tool-return", "retry-prompt")
    return block["part_kind"] in kinds and block.get("tool_name") is not None


def _untyped(block: Json) -> Json:
    """A `tool_kind` makes the SDK check the arguments, which an excerpt would fail."""
    return {key: value for key, value in block.items() if key != "tool_kind"}


def _read_parts(block: Json) -> list[Part]:
    return [attrs.evolve(part, block=block, format=_NAME) for part in _read_bare(block)]


def _read_bare(block: Json) -> list[Part]:
    body, id = block.get("content"), as_text(block.get("tool_call_id"))
    name = as_text(block.get("tool_name"))
    match block["part_kind"]:
        case "system-prompt":
            return [Instruction(as_text(body))]
        case "thinking":
            return [Thinking(as_text(body), bound=block.get("provider_name") in _BINDING_PROVIDERS)]
        case "tool-call":
            return [Call(id, name, as_text(block.get("args") or {}))]
        case "tool-return" | "retry-prompt" if name:
            failed = block.get("outcome", block["part_kind"]) in _FAILURES
            has_files = any(as_dict(item).get("kind") in _FILE_KINDS for item in as_list(body))
            inner = _read_content(body) if has_files else [Text(as_text(body))]
            return [Result(id, tuple(inner), name, failed)]
        case "user-prompt" | "text" | "file":
            return _read_content(body)
        case "retry-prompt" | "retry-feedback":
            return [Text(as_text(body))]
        case "speech":
            return [Text(as_text(block.get("transcript")))]
        case "builtin-tool-call":
            return [Opaque(f"{name}({as_text(block.get('args'))})", opens=id)]
        case "builtin-tool-return":
            return [Opaque(words(body), closes=id)]
    return [Opaque(words(body))]


def _read_content(body: object) -> list[Part]:
    items = (item for item in as_list(body) if as_dict(item).get("kind") != "cache-point")
    return [_read_item(item) for item in items]


def _read_item(item: object) -> Part:
    fields = as_dict(item)
    kind, type = as_text(fields.get("kind")), fields.get("media_type")
    if kind == "binary":
        return Attachment(media.kind_of(type), media.data_url(type, fields.get("data")))
    if kind in _FILE_KINDS:
        return Attachment(
            _URL_KINDS.get(kind) or media.kind_of(type), as_text(fields.get("url")) or None
        )
    is_wrapped = kind.endswith("-content") and "content" in fields
    return Text(as_text(fields["content"] if is_wrapped else item))


def _user_prompt(parts: Sequence[Part], plain: bool) -> Json:
    """Return one prompt for all these parts, with the items of those that are still whole."""
    items: list[Any] = []
    for piece in by_block(parts, _NAME, _read_parts):
        items += as_list(piece.get("content")) if isinstance(piece, dict) else [_item(piece)]
    content = "\n".join(items) if plain and all(isinstance(item, str) for item in items) else items
    stamps = (
        part.block["timestamp"]
        for part in parts
        if "part_kind" in part.block and "timestamp" in part.block
    )
    return {"part_kind": "user-prompt", "content": content, "timestamp": next(stamps, _NO_TIME)}


def _item(part: Part) -> Json | str:
    if not isinstance(part, Attachment) or not part.url:
        return joined_text([part])
    type = media.type_of(part)
    data = media.inline_data(part)
    if data:
        return {"kind": "binary", "data": data, "media_type": type}
    kind = {"file": "document"}.get(part.kind, part.kind)
    return {"kind": f"{kind}-url", "url": part.url, "media_type": type}
