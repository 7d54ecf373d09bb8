"""OpenAI's Responses API, where a reply is several items. Each item is stored as one message."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import attrs

from lossless_memory.messages.formats import anthropic, call_ids, media, openai
from lossless_memory.messages.formats.base import (
    MessageFormat,
    by_block,
    label,
    sendable,
)
from lossless_memory.messages.formats.call_ids import IdField
from lossless_memory.messages.formats.neutral import (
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
    as_text,
    joined_text,
    part_text,
    type_name,
    words,
)

ITEMS = "responses_items"
"""The key of a message that only carries items, as `LosslessSession` stores those of odd shapes."""

_NAME = "responses"
_CHAT = openai.OpenAI()
_BLOCK_TYPES = ("input_text", "output_text", "input_image", "input_file", "computer_screenshot")
_CALL_ENDINGS = ("_call", "_approval_request")
_OUTPUT_ENDINGS = ("_call_output", "_search_output", "_approval_response")
_OTHER_ITEMS = (
    *("additional_tools", "compaction", "compaction_trigger", "configuration_update"),
    *("current_time_reminder", "item_reference", "mcp_list_tools", "program", "program_output"),
    *("reasoning", "reasoning_deadline"),
)
_FUNCTION_KEYS = {"function_call": "arguments", "custom_tool_call": "input"}
_BOOKKEEPING = ("type", "id", "call_id", "status", "encrypted_content", "provider_data")
_NO_ID = "__fake_id__"  # What the Agents SDK gives every item that had none.


class Responses(MessageFormat):
    name = _NAME
    longest_id = 64
    media_in_results = True

    def matches(self, raw: Json) -> bool:
        if openai.is_chat_message(raw):
            own = any(type in _BLOCK_TYPES for type in openai.block_types(raw))
            return own or "phase" in raw or isinstance(raw.get(ITEMS), list)
        return _is_item(raw)

    def check(self, raw: Json, where: str) -> None:
        if openai.is_chat_message(raw):
            _CHAT.check(raw, where)

    def external_id(self, raw: Json) -> object:
        # These two kinds have the id of another item.
        borrowed = raw.get("type") in ("item_reference", "local_shell_call_output")
        return None if borrowed or raw.get("id") == _NO_ID else raw.get("id")

    def text(self, raw: Json) -> str:
        return anthropic.Anthropic().text(raw) if ITEMS in raw else super().text(raw)

    def read(self, raw: Json) -> NeutralMessage:
        if openai.is_chat_message(raw) and isinstance(raw.get(ITEMS), list):
            parts = (part for item in raw[ITEMS] for part in _read_item(as_dict(item)).parts)
            return NeutralMessage(raw["role"], tuple(parts), raw=raw, format=self.name)
        return _read_item(raw)

    def call_id(self, id: str, own: bool) -> str:
        return call_ids.shortened(id, self.longest_id)

    def id_fields(self, message: Json) -> Iterable[IdField]:
        type = type_name(message)
        if type.removesuffix("_output") in _FUNCTION_KEYS and "call_id" in message:
            yield IdField(message, "call_id", type in _FUNCTION_KEYS)

    def write(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        results = {result.call_id: result for message in turn for result in message.results}
        types: dict[str, str | None] = {}
        items: list[Json] = []
        for message in turn:
            if message.role == "assistant":
                untied = self._is_untied(message, results)
                types |= {c.id: _call_type(c, results.get(c.id), untied) for c in message.calls}
                items += self._reply(message.parts, types, untied)
            elif message.results:
                items += (self._output(r, types.get(r.call_id)) for r in message.results)
            else:
                items += self._input(message)
        return items

    def _reply(
        self, parts: Sequence[Part], types: dict[str, str | None], untied: bool
    ) -> Iterator[Json]:
        if untied:  # What the provider ran itself cannot go without its id, except as text.
            said = (
                p if isinstance(p, Text | Call) else Text(part_text(p))
                for p in parts
                if not isinstance(p, Thinking)
            )
            parts = [part for part in said if part != Text("")]
        for is_text, group in groupby(parts, lambda part: isinstance(part, Text)):
            run = list(group)
            if is_text:
                yield from _said(run, untied)
                continue
            for part in run:
                if isinstance(part, Call):
                    item = self._call(part, types[part.id])
                    yield sendable(item | {"id": None}) if untied else item
                else:
                    yield _item_fields(part.block)

    def _is_untied(self, reply: NeutralMessage, results: dict[str, Result]) -> bool:
        """Tell whether a reply must go without its reasoning and its ids.

        An item with an id needs its reasoning, which needs the very item that followed it.
        """
        thoughts = [part for part in reply.parts if isinstance(part, Thinking)]
        if not thoughts:
            first = self.read(reply.raw).parts if reply.format == self.name else ()
            return any(isinstance(part, Thinking) for part in first)
        edited = any(isinstance(part, Text) and not part.block for part in reply.parts)
        edited |= any(_is_built_in(c) and not _is_whole(c, results.get(c.id)) for c in reply.calls)
        edited |= any(part.orphaned for part in thoughts)
        return edited or not all("id" in _item_fields(part.block) for part in thoughts)

    def _call(self, call: Call, type: str | None) -> Json:
        fields = _item_fields(self.own_fields(call))
        if type is None:
            return fields
        written = {"type": type, "call_id": call.id, "name": call.name}
        fields = fields if fields.get("type") == type else {}
        return fields | written | {_FUNCTION_KEYS[type]: call.arguments}

    def _output(self, result: Result, call_type: str | None) -> Json:
        fields = _item_fields(self.own_fields(result))
        if call_type is None and _is_whole(result):
            return fields
        type = f"{call_type or 'function_call'}_output"
        fields = fields if fields.get("type") == type else {}
        output = self._content(result.parts, not isinstance(fields.get("output"), list))
        return fields | {"type": type, "call_id": result.call_id, "output": output}

    def _input(self, message: NeutralMessage) -> Iterator[Json]:
        role = "user" if message.role == "function" else message.role
        said = [part for part in message.parts if not isinstance(part, Opaque)]
        if said:
            named = label(message) if role == "user" else []
            yield {"role": role, "content": self._content([*named, *said], message.plain)}
        yield from (sendable(part.block) for part in message.parts if isinstance(part, Opaque))

    def _content(self, parts: Sequence[Part], plain: bool) -> str | list[Json]:
        if plain and not any(isinstance(part, Attachment) for part in parts):
            return joined_text(parts)
        return [self._block(part) for part in parts]

    def _block(self, part: Part) -> Json:
        if not isinstance(part, Attachment):
            return {"type": "input_text", "text": joined_text([part])}
        own = self.own_fields(part)
        if part.kind == "image":
            source = own or {"image_url": part.url}
            return {"detail": "auto", **source, "type": "input_image"}
        if own:
            return own
        if media.inline_data(part) is None:
            return {"type": "input_file", "file_url": part.url}
        return {"type": "input_file", "filename": "document.pdf", "file_data": part.url}


def read_block(block: Json) -> Part:
    if block["type"] == "computer_screenshot":
        return Attachment(
            "image", as_text(block.get("image_url")) or None, block=block, format=_NAME
        )
    part = anthropic.read_block(block)
    own = isinstance(part, Attachment) and block["type"] in _BLOCK_TYPES
    return attrs.evolve(part, format=_NAME) if own else part


def _is_item(raw: Json) -> bool:
    type = type_name(raw)
    if type == "tool_call":  # A block of LangChain's.
        return False
    return type in _OTHER_ITEMS or type.endswith((*_CALL_ENDINGS, *_OUTPUT_ENDINGS))


def _read_item(item: Json) -> NeutralMessage:
    if openai.is_chat_message(item):
        message = openai.read_message(item, read_block, _NAME)
        if message.role != "assistant":
            return message
        # The item is the block of its texts, since it has their id.
        parts = (
            attrs.evolve(part, block=item, format=_NAME) if isinstance(part, Text) else part
            for part in message.parts
        )
        return attrs.evolve(message, parts=tuple(parts), fragment=True)
    part = attrs.evolve(_read_part(item), block=item, format=_NAME)
    role = "tool" if isinstance(part, Result) else "assistant"
    if item.get("role") == "developer":
        role = "developer"
    return NeutralMessage(role, (part,), raw=item, format=_NAME, fragment=True)


def _read_part(item: Json) -> Part:
    type = type_name(item)
    rest = {key: value for key, value in item.items() if key not in _BOOKKEEPING}
    id = as_text(item.get("call_id"))
    if type == "reasoning":
        shown = [*as_list(item.get("summary")), *as_list(item.get("content"))]
        return Thinking("\n".join(as_text(as_dict(part).get("text")) for part in shown))
    if item.get("execution") == "server" or type.startswith("program"):
        ends = type.endswith("_output")
        return Opaque(words(rest), opens=None if ends else id, closes=id if ends else None)
    if type.endswith(_OUTPUT_ENDINGS):
        id = id or as_text(item.get("approval_request_id") or item.get("id"))
        output = openai.read_content(item.get("output", rest), read_block, output=True)
        return Result(id, tuple(output), as_text(item.get("name")))
    if type.endswith("_approval_request"):
        id = as_text(item.get("id"))
    if id and type.endswith(_CALL_ENDINGS):
        arguments = as_text(item.get("arguments", item.get("input", rest)))
        return Call(id, as_text(item.get("name")) or type, arguments)
    if type == "image_generation_call":
        return Attachment(
            "image",
            media.data_url(f"image/{item.get('output_format') or 'png'}", item.get("result")),
        )
    return Opaque(f"{type}({as_text(rest)})" if rest and type else "")


def _call_type(call: Call, result: Result | None, untied: bool) -> str | None:
    """Return the type of item for a call, or None for a built-in tool's that can go as it came.

    That has a shape of its own, which needs its id and has no place for an excerpt.
    """
    if _is_built_in(call):
        return None if _is_whole(call, result) and not untied else "function_call"
    is_custom = type_name(call.block) in ("custom", "custom_tool_call")
    return "custom_tool_call" if is_custom else "function_call"


def _is_built_in(call: Call) -> bool:
    return call.format == _NAME and type_name(call.block) not in _FUNCTION_KEYS


def _is_whole(*parts: Part | None) -> bool:
    return all(p.format == _NAME and _read_item(p.block).parts == (p,) for p in parts if p)


def _item_fields(item: Json) -> Json:
    fields = {
        key: value for key, value in sendable(item).items() if key not in ("provider_data", "at")
    }
    return {key: value for key, value in fields.items() if (key, value) != ("id", _NO_ID)}


def _said(texts: Iterable[Part], untied: bool) -> Iterator[Json]:
    pieces = by_block(texts, _NAME, lambda item: _read_item(item).parts)
    for _, group in groupby(pieces, lambda piece: isinstance(piece, dict)):
        run = list(group)
        yield from (_output_message(item, untied) for item in run if isinstance(item, dict))
        loose = [part for part in run if isinstance(part, Part)]
        if loose:
            yield {"role": "assistant", "content": joined_text(loose)}


def _output_message(item: Json, untied: bool) -> Json:
    """Return a reply's item as it came if it has an id, and otherwise in the short form."""
    fields = _item_fields(item)
    if untied or "id" not in fields or not isinstance(fields.get("content"), list):
        phase = {"phase": fields["phase"]} if "phase" in fields else {}
        return {"role": "assistant", "content": joined_text(_read_item(item).parts), **phase}
    blocks = [sendable(as_dict(block)) for block in fields["content"]]
    content = [{"annotations": [], **b} if b.get("type") == "output_text" else b for b in blocks]
    kept = {key: fields[key] for key in ("id", "status", "phase") if key in fields}
    return {
        "type": "message",
        "role": "assistant",
        "status": "completed",
        "content": content,
    } | kept
