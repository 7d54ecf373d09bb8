"""What a message says, whichever provider's shape it came in."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import attrs

Json: TypeAlias = dict[str, Any]

_DATA_URL = re.compile(r"data:([\w.+-]{1,40}/[\w.+-]{1,80})[\w;=-]{0,60};base64,[\w+/=%\\-]{16,}")
# One long run, or the equal lines of MIME and PEM. The look-behind keeps the scan linear.
_BASE64 = re.compile(
    r"(?<![\w+/-])(?:(?:[\w+/]{60,76}(?:\r?\n|\\n)){4,}[\w+/]*|[\w+/-]{256,})={0,2}", re.ASCII
)
_EXTRAS = frozenset({"refusal", "audio", "tool_calls", "function_call"})
_TEXT_BLOCKS = ("text", "input_text", "output_text", "refusal")
_WORDLESS_KEYS = ("type", "media_type", "cache_control", "encrypted_content")


@attrs.frozen
class Text:
    text: str
    block: Json = attrs.field(factory=dict, kw_only=True)


@attrs.frozen
class Thinking:
    """Reasoning that the provider signed: it goes back as it came, or not at all."""

    block: Json


@attrs.frozen
class Attachment:
    """An image, a sound, a file, or any block that only its provider understands."""

    block: Json


@attrs.frozen
class Call:
    id: str
    name: str
    arguments: str
    block: Json = attrs.field(factory=dict, kw_only=True)


@attrs.frozen
class Result:
    call_id: str
    parts: tuple["Part", ...]
    block: Json = attrs.field(factory=dict, kw_only=True)


Part: TypeAlias = Text | Thinking | Attachment | Call | Result
"""A piece of a message. Its `block` is what it was read from, where that was a dict."""


def parts(message: Mapping[str, Any]) -> list[Part]:
    """Split a valid OpenAI or Anthropic message into provider-neutral parts."""
    found = _content_parts(message.get("content"))
    if message["role"] == "tool":
        block = {"content": message.get("content")}
        return [Result(str(message.get("tool_call_id") or ""), tuple(found), block=block)]
    if isinstance(refusal := message.get("refusal"), str):
        found.append(Text(refusal))
    if isinstance(audio := message.get("audio"), dict) and audio.get("transcript"):
        found.append(Text(_as_text(audio["transcript"])))
    found.extend(_openai_call(call) for call in message.get("tool_calls") or ())
    if isinstance(legacy := message.get("function_call"), dict):
        found.append(Text(f"{legacy.get('name')}({_as_text(legacy.get('arguments'))})"))
    return found


def _content_parts(content: object) -> list[Part]:
    if content is None:
        return []
    return [_block_part(block) for block in (content if isinstance(content, list) else [content])]


def _block_part(block: object) -> Part:
    if not isinstance(block, dict) or not isinstance(block.get("type"), str):
        return Text(_as_text(block))
    kind = block["type"]
    if kind in _TEXT_BLOCKS:
        return Text(_as_text(block.get("text", block.get("refusal"))), block=block)
    if kind in ("thinking", "redacted_thinking"):
        return Thinking(block)
    if kind == "tool_use":
        arguments = _as_text(block.get("input", {}))
        return Call(str(block.get("id")), str(block.get("name")), arguments, block=block)
    if kind == "tool_result":
        inner = tuple(_content_parts(block.get("content")))
        return Result(str(block.get("tool_use_id")), inner, block=block)
    return Attachment(block)


def _openai_call(call: Json) -> Call:
    body = call.get("function") or call.get("custom") or {}
    arguments = _as_text(body.get("arguments", body.get("input")))
    return Call(str(call.get("id") or ""), str(body.get("name")), arguments, block=call)


def _as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def is_media(attachment: Attachment) -> bool:
    """Tell an image, sound or binary file from a block that holds words."""
    source = attachment.block.get("source")
    if isinstance(source, dict) and source.get("type") in ("text", "content"):
        return False
    kind = str(attachment.block["type"]).removeprefix("input_")
    return kind in ("image", "image_url", "audio", "file", "document")


def readable(message: Mapping[str, Any]) -> str:
    """Return a message's words, tool calls included, with binary data left out."""
    if isinstance(text := message.get("content"), str) and _EXTRAS.isdisjoint(message):
        return without_base64(text)  # The usual message, which each hit of each recall asks for.
    return "\n".join(filter(None, map(part_text, parts(message))))


def part_text(part: Part) -> str:
    """Return one part's words, with binary data left out."""
    match part:
        case Text(text):
            return without_base64(text)
        case Thinking(block):
            return without_base64(_as_text(block.get("thinking")))
        case Call(_, name, arguments):
            return f"{name}({without_base64(arguments)})"
        case Result(_, inner):
            return "\n".join(filter(None, map(part_text, inner)))
        case Attachment(block) if is_media(part):
            return f"[{block['type'].removeprefix('input_').removesuffix('_url')}]"
        case _:
            return without_base64("\n".join(_words(part.block)))


def _words(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _WORDLESS_KEYS and not key.endswith("id"):
                yield from _words(item)


def without_base64(text: str) -> str:
    """Replace data URLs and bare base64 with a label, so that no model or index reads them."""
    if ";base64," in text:
        text = _DATA_URL.sub(lambda found: f"[{found[1]} data]", text)
    return text if len(text) < 256 else _BASE64.sub(_label_base64, text)


def _label_base64(found: re.Match[str]) -> str:
    # A ruler, a number or a DNA sequence is text. Encoded bytes mix cases, or are very long.
    run = found[0]
    mixed = not (run.islower() or run.isupper() or run.lower() == run.upper())
    return "[base64 data]" if mixed or len(run) > 20_000 else run


def well_formed(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot carry to a model, a file or a terminal."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def signature(message: Mapping[str, Any]) -> str:
    """Return what stays the same when a host stores, reloads and resends a message.

    Cache marks, nulls, outer whitespace, unknown keys and reasoning are no part of it.
    """
    found = parts(message)
    said = [part for part in found if not isinstance(part, Thinking)] or found
    return "\n".join([message["role"], *filter(None, map(_part_signature, said))])


def _part_signature(part: Part) -> str:
    match part:
        case Text(text):
            return well_formed(text).strip()
        case Call(id, name, arguments):
            return f"\0call {id} {name} {_canonical(arguments)}"
        case Result(call_id, inner):
            return "\n".join([f"\0result {call_id}", *filter(None, map(_part_signature, inner))])
        case _:
            kept = {k: v for k, v in part.block.items() if v is not None and k != "cache_control"}
            return "\0block " + json.dumps(kept, sort_keys=True)


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments.strip()


def fingerprint(signature: str, *, salt: str) -> str:
    """Return 32 salted bits: enough to know a forgotten message again, too few to rebuild it."""
    data = signature.encode("utf-8", "surrogatepass")
    return hashlib.blake2b(data, digest_size=4, key=salt.encode()[:64]).hexdigest()
