"""The `contents` of google-genai. Its keys come in snake case or in camel case."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.messages.formats import media, openai
from lossless_memory.messages.formats.base import (
    OPENER,
    MessageFormat,
    label,
    system_text,
)
from lossless_memory.messages.formats.call_ids import IdField
from lossless_memory.messages.formats.neutral import (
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
    arguments_object,
    as_dict,
    as_list,
    as_one_text,
    as_text,
    joined_text,
    words,
)
from lossless_memory.protocols import CountTokens
from lossless_memory.text import validation

_NAME = "gemini"
_ROLES = {
    "user": "user",
    "model": "assistant",
    "assistant": "assistant",
    "system": "system",
    "tool": "user",
    "function": "user",
}
_CAPITAL = re.compile(r"(?<=[a-z])[A-Z]")
_USERS_OWN_KEYS = ("args", "response", "part_metadata")
_SERVER_PARTS = ("executable_code", "code_execution_result", "tool_call", "tool_response")
_PRIVATE_FILES = ("gs://", "https://generativelanguage.googleapis.com/", "files/")
# Gemini refuses a step whose first call has no signature. Google documents this stand-in.
_NO_SIGNATURE = base64.b64encode(b"skip_thought_signature_validator").decode()


class Gemini(MessageFormat):
    name = _NAME
    sdk_module = "google.genai.types"
    opener = OPENER
    longest_id = 64

    def matches(self, raw: Json) -> bool:
        # A reply that was blocked, or that spent its tokens on thinking, has no parts.
        is_empty_reply = raw.get("role") == "model" and not openai.has_body(raw)
        return is_empty_reply or ("parts" in raw and not openai.is_chat_message(raw))

    def dump(self, message: Any, where: str) -> object:
        if not isinstance(message, Mapping):
            dumped = message.model_dump(mode="json", exclude_none=True)
            return dumped if dumped.keys() - {"role"} else dumped | {"parts": []}
        parts = message.get("parts")
        return {**message, "parts": _with_base64(parts)} if isinstance(parts, list) else message

    def check(self, raw: Json, where: str) -> None:
        validation.choice(raw.get("role") or "user", f"role in {where}:", _ROLES)
        parts = raw.get("parts")
        if not isinstance(parts, list | None) or not all(
            isinstance(p, dict | str) for p in parts or ()
        ):
            raise InvalidInput(
                f"{where}: 'parts' must be a list such as [{{'text': 'Hello'}}], "
                f"not {validation.brief(parts)}."
            )

    def read(self, raw: Json) -> NeutralMessage:
        parts = tuple(_read_part(_snake_case(part)) for part in raw.get("parts") or ())
        role = _ROLES[raw.get("role") or "user"]
        if parts and all(isinstance(part, Result) for part in parts):
            role = "tool"
        elif role == "assistant":
            parts = tuple(as_one_text(parts))
        # A chat stores each chunk of a streamed reply as a content of its own.
        return NeutralMessage(
            role, parts, None, len(parts) < 2, raw=raw, format=_NAME, fragment=True
        )

    def with_parts(self, raw: Json, parts: Sequence[Part]) -> Json:
        return raw | {"parts": [part.block or {"text": joined_text([part])} for part in parts]}

    def takes(self, attachment: Attachment) -> bool:
        return media.is_common(attachment) or attachment.kind in ("audio", "video")

    def id_fields(self, message: Json) -> Iterator[IdField]:
        for part in message["parts"]:
            for key in ("function_call", "function_response"):
                if "id" in part.get(key, ()):
                    yield IdField(part[key], "id", key == "function_call")

    def write(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        contents = []
        calls: list[Call] = []
        for message in turn:
            if message.role == "tool":  # Without ids, only their order ties them to their calls.
                results = {result.call_id: result for result in message.results}
                parts = [self._response(results[call.id], call) for call in calls]
            else:
                calls = message.calls
                parts = [self._part(part, calls) for part in (*label(message), *message.parts)]
            contents.append(
                {"role": "model" if message.role == "assistant" else "user", "parts": parts}
            )
        return contents

    def request(
        self, system: Sequence[NeutralMessage], messages: list[Json]
    ) -> tuple[str | None, list[Json]]:
        contents: list[Json] = []
        for content in self.with_unique_ids(messages):
            # A call must follow the user or a response, so the model never speaks twice.
            if contents and contents[-1]["role"] == content["role"] == "model":
                content = content | {"parts": [*contents.pop()["parts"], *content["parts"]]}
            contents.append(content)
        return system_text(system) or None, contents

    def system_cost(self, system: Sequence[NeutralMessage], count: CountTokens) -> int:
        return openai.OpenAI().system_cost(system, count)

    def _part(self, part: Part, calls: Sequence[Call]) -> Json:
        own = self.own_fields(part)
        match part:
            case Text(text):
                return own | {"text": text}
            case Call(id, name):
                call = own.get("function_call", {}) | {"name": name, "args": arguments_object(part)}
                if _has_id(part):
                    call["id"] = id
                signed = {} if own or part is not calls[0] else {"thought_signature": _NO_SIGNATURE}
                return own | signed | {"function_call": call}
            case Attachment(_, url) if not own:
                type = media.type_of(part)
                data = media.inline_data(part)
                if data:
                    return {"inline_data": {"mime_type": type, "data": data}}
                return {"file_data": {"mime_type": type, "file_uri": url}}
        return own

    def _response(self, result: Result, call: Call) -> Json:
        own = self.own_fields(result)
        if own and result.parts == _read_output(own["function_response"]):
            body = own["function_response"]
        else:
            body = {"response": {"error" if result.failed else "output": joined_text(result.parts)}}
        id = {"id": call.id} if _has_id(call) else {}
        return own | {"function_response": body | {"name": call.name} | id}


def _has_id(call: Call) -> bool:
    return call.format != _NAME or "id" in call.block["function_call"]


def _with_base64(parts: list[Any], nested: bool = False) -> list[Any]:
    """Encode the bytes that the SDK's dicts hold in signatures and in inline data."""

    def encoded(value: Any, depth: int) -> Any:
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        if not isinstance(value, dict) or not depth:
            return value
        if not nested and isinstance(value.get("parts"), list):  # A function's response has some.
            return value | {"parts": _with_base64(value["parts"], nested=True)}
        return {key: encoded(item, depth - 1) for key, item in value.items()}

    return [encoded(part, depth=2) for part in parts]


def _snake_case(value: Any) -> Any:
    """Return a part with one spelling of its keys, and without nulls."""
    if isinstance(value, list):
        return [_snake_case(item) for item in value]
    if not isinstance(value, dict):
        return value
    items = ((_CAPITAL.sub(r"_\g<0>", key).lower(), item) for key, item in value.items())
    return {k: v if k in _USERS_OWN_KEYS else _snake_case(v) for k, v in items if v is not None}


def _read_part(block: Json | str) -> Part:
    if isinstance(block, str):
        return Text(block)
    part = None if "type" in block else _read_own(block)
    if part:
        return attrs.evolve(part, block=block, format=_NAME)
    return Opaque(words(block), block=block, format=UNKNOWN)


def _read_own(block: Json) -> Part | None:
    text = as_text(block.get("text"))
    call, result = as_dict(block.get("function_call")), as_dict(block.get("function_response"))
    blob, file = as_dict(block.get("inline_data")), as_dict(block.get("file_data"))
    served = [block[key] for key in _SERVER_PARTS if key in block]
    if block.get("thought"):
        return Thinking(text)
    if call:
        arguments = as_text(call.get("args", {}))
        return Call(as_text(call.get("id")), as_text(call.get("name")), arguments)
    if result:
        id, name = as_text(result.get("id")), as_text(result.get("name"))
        failed = bool(as_dict(result.get("response")).get("error"))
        return Result(id, _read_output(result), name, failed)
    if blob:
        type = blob.get("mime_type")
        return Attachment(media.kind_of(type), media.data_url(type, blob.get("data")))
    if file:
        uri = as_text(file.get("file_uri"))
        url = None if uri.startswith(_PRIVATE_FILES) else uri
        return Attachment(media.kind_of(file.get("mime_type")), url)
    if served:
        return Opaque(words(served))
    if "thought_signature" in block and not text.strip():  # A streamed reply ends with one.
        return Opaque("")
    return Text(text) if "text" in block or not block else None


def _read_output(body: Json) -> tuple[Part, ...]:
    response = body.get("response")
    if isinstance(response, dict) and response.keys() in ({"output"}, {"result"}, {"error"}):
        [response] = response.values()
    shown = (_read_part(as_dict(part)) for part in as_list(body.get("parts")))
    return (Text(as_text(response)), *shown)
