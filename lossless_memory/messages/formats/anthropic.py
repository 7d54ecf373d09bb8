"""Anthropic's Messages API."""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from lossless_memory.messages.formats import media, openai
from lossless_memory.messages.formats.base import (
    OPENER,
    MessageFormat,
    label,
    sendable,
    system_text,
)
from lossless_memory.messages.formats.call_ids import IdField
from lossless_memory.messages.formats.neutral import (
    SYSTEM_ROLES,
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
    as_text,
    part_text,
    words,
)
from lossless_memory.protocols import CountTokens

_NAME = "anthropic"
_CHAT = openai.OpenAI()  # Its messages have the same outer shape.
_OWN_BLOCKS = (
    *("browser_state", "compaction", "container_upload", "fallback", "mcp_tool_listing"),
    *("search_result", "tool_addition", "tool_reference", "tool_removal"),
)
_SYSTEM_LABEL = {"type": "text", "text": "[system message]"}


class Anthropic(MessageFormat):
    name = _NAME
    opener = OPENER
    binds_thinking = True
    longest_id = 64
    media_in_results = True

    def matches(self, raw: Json) -> bool:
        return any(type not in openai.BLOCK_TYPES for type in openai.block_types(raw))

    def check(self, raw: Json, where: str) -> None:
        _CHAT.check(raw, where)

    def read(self, raw: Json) -> NeutralMessage:
        return openai.read_message(raw, read_block, self.name)

    def call_id(self, id: str, own: bool) -> str:
        return super().call_id(id, own=False)

    def id_fields(self, message: Json) -> Iterator[IdField]:
        for block in _blocks_of(message):
            if block["type"] == "tool_use":
                yield IdField(block, "id", is_call=True)
            elif block["type"] == "tool_result":
                yield IdField(block, "tool_use_id", is_call=False)

    def write(self, turn: Sequence[NeutralMessage]) -> list[Json]:
        messages: list[Json] = []
        for message in turn:
            role, parts = "assistant" if message.role == "assistant" else "user", message.parts
            if message.role in SYSTEM_ROLES and all(isinstance(p, Text | Opaque) for p in parts):
                role = "system"
            else:
                parts = (*label(message), *parts)
            blocks = self._blocks(parts)
            if messages and messages[-1]["role"] == role:  # Results, and what came with them.
                messages[-1]["content"] = [*_blocks_of(messages[-1]), *blocks]
            else:
                plain = message.plain and [block["type"] for block in blocks] == ["text"]
                messages.append({"role": role, "content": blocks[0]["text"] if plain else blocks})
                if role == "system" and message.raw.get("clear_at"):
                    messages[-1]["clear_at"] = message.raw["clear_at"]
        return messages

    def request(
        self, system: Sequence[NeutralMessage], messages: list[Json]
    ) -> tuple[str, list[Json]]:
        paired = _without_strays(self.with_unique_ids(messages))
        sent = list(_with_system_placed(paired))
        if sent and sent[-1]["role"] == "assistant":
            sent[-1] = _without_trailing_space(sent[-1])
        return system_text(system), sent

    def system_cost(self, system: Sequence[NeutralMessage], count: CountTokens) -> int:
        return _CHAT.system_cost(system, count)

    def cost(self, rendered: Iterable[Json], count: CountTokens) -> int:
        messages = list(rendered)
        labels = sum(count(_SYSTEM_LABEL["text"]) for m in messages if m["role"] == "system")
        return super().cost(messages, count) + labels

    def _blocks(self, parts: Iterable[Part]) -> list[Json]:
        return list(filter(None, map(self._block, parts)))

    def _block(self, part: Part) -> Json | None:
        own = self.own_fields(part)
        match part:
            case Text(text):
                cited = {"citations": part.block["citations"]} if _cites(part) else {}
                return {"type": "text", "text": text, **cited} if text.strip() else None
            case Thinking():
                return own if own.get("signature") or own.get("data") else None
            case Call(id, name):
                return own | {
                    "type": "tool_use",
                    "id": id,
                    "name": name,
                    "input": arguments_object(part),
                }
            case Result():
                return self._result(part, own)
            case Attachment(kind, url) if not own:
                source = {"type": "url", "url": url}
                data = media.inline_data(part)
                if data:
                    source = {"type": "base64", "media_type": media.type_of(part), "data": data}
                return {"type": "image" if kind == "image" else "document", "source": source}
        return own

    def _result(self, result: Result, own: Json) -> Json:
        blocks = self._blocks(p for p in result.parts if isinstance(p, Text | Attachment | Opaque))
        listed = isinstance(result.block.get("content"), list)
        plain = not listed and all(block["type"] == "text" for block in blocks)
        body = "\n".join(block["text"] for block in blocks) if plain else blocks
        written = own | {"type": "tool_result", "tool_use_id": result.call_id, "content": body}
        if "status" in written:  # The API takes only one of the two.
            written.pop("is_error", None)
        elif result.failed:
            written["is_error"] = True
        return written


def read_block(block: Json) -> Part:
    part = _read_own(block)
    return attrs.evolve(part, block=block, format=_NAME) if part else openai.read_block(block)


def _read_own(block: Json) -> Part | None:
    type, source = block["type"], as_dict(block.get("source"))
    if type in ("thinking", "redacted_thinking"):
        return Thinking(as_text(block.get("thinking")), bound=True)
    if type == "tool_use":
        return Call(str(block.get("id")), str(block.get("name")), as_text(block.get("input", {})))
    if type == "tool_result":
        inner = tuple(openai.read_content(block.get("content"), read_block, output=True))
        status = block.get("status")
        failed = block.get("is_error") is True or status == "failed"
        id = str(block.get("tool_use_id"))
        return Result(id, inner, failed=failed, running=status == "running", late=bool(status))
    if type.endswith("_tool_use"):
        return Opaque(words(block), opens=str(block.get("id")))
    if type.endswith("_tool_result"):
        return Opaque(words(block), closes=str(block.get("tool_use_id")))
    if type in _OWN_BLOCKS or source.get("type") in ("text", "content"):
        return Opaque(words(block))
    if type in ("image", "document") and source:
        inline = "data" in source and media.data_url(source.get("media_type"), source["data"])
        return Attachment(type, inline or as_text(source.get("url")) or None)
    return None


def _cites(text: Text) -> bool:
    return text.block.get("type") == "text" and bool(text.block.get("citations"))


def _blocks_of(message: Json) -> list[Json]:
    body = message["content"]
    return body if isinstance(body, list) else [{"type": "text", "text": body}]


def _calls(message: Json) -> bool:
    return any(block["type"] == "tool_use" for block in _blocks_of(message))


def _without_strays(messages: Sequence[Json]) -> Iterator[Json]:
    """Turn into text what has lost its other half to a summary, an excerpt or an interruption.

    That is a server tool's use or result, or a late result of a call that is no longer running.
    """
    blocks = [(n, block) for n, message in enumerate(messages) for block in _blocks_of(message)]
    answered = {b.get("tool_use_id") for _, b in blocks if b["type"].endswith("_tool_result")}
    asked = (n for n, b in blocks if messages[n]["role"] == "user" and b["type"] != "tool_result")
    # A server tool may still be running if no request, and no finished reply, has come since.
    ended = (n - 1 for n, m in enumerate(messages) if m["role"] == "assistant" and not _calls(m))
    settled = max([0, *asked, *ended])
    open_calls: set[str] = set()

    def kept(block: Json, may_be_running: bool) -> list[Json]:
        if block["type"].endswith("tool_use"):
            if block["type"] == "tool_use" or may_be_running or block.get("id") in answered:
                open_calls.add(block.get("id", ""))
                caller = as_dict(block.get("caller")).get("tool_id")
                lost = caller and caller not in open_calls
                return [sendable(block | {"caller": None}) if lost else block]
        elif not block["type"].endswith("tool_result"):
            return [block]
        elif block.get("tool_use_id") in open_calls:
            if block.get("status") != "running":
                open_calls.remove(block["tool_use_id"])
            return [block]
        return [{"type": "text", "text": part_text(read_block(block)).strip() or "(Nothing.)"}]

    for n, message in enumerate(messages):
        if isinstance(message["content"], list):
            body = [new for block in message["content"] for new in kept(block, n > settled)]
            body.sort(key=lambda block: block["type"] != "tool_result")
            message = message | {"content": body}
        yield message


def _with_system_placed(messages: Iterable[Json]) -> Iterator[Json]:
    """Put each system message where the API takes it: after a user's, and before a reply or last.

    Where there is no such place, it goes as the user's, under a label.
    """
    waiting: list[Json] = []
    after_user = False
    for message in [*messages, None]:
        if message and message["role"] == "system":
            waiting.append(message)
            continue
        if not message or message["role"] == "assistant":
            for system in waiting:
                texts = [block for block in _blocks_of(system) if block["type"] == "text"]
                labelled = {"role": "user", "content": [{**_SYSTEM_LABEL}, *texts]}
                yield system if after_user else labelled
            waiting = []
        if message:
            after_user = message["role"] == "user"
            yield message


def _without_trailing_space(reply: Json) -> Json:
    """The model continues a reply that is last, and the API refuses one that ends in a space."""
    *rest, last = _blocks_of(reply)
    if last["type"] != "text":
        return reply
    text = last["text"].rstrip()
    body = text if isinstance(reply["content"], str) else [*rest, last | {"text": text}]
    return reply | {"content": body}
