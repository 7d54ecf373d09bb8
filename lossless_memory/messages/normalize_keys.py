"""Reading the keys of a message in any letter case, as people and other programs write them."""

import unicodedata
from collections.abc import Collection
from typing import Any

from lossless_memory.messages.content import Json
from lossless_memory.messages.formats.neutral import ROLES

_MESSAGE_KEYS = {"role", "content", "name", "id", "at", "tool_calls", "tool_call_id"}
_BLOCK_KEYS = {"type", "text", "id", "name", "input", "tool_use_id", "content", "function"}
_TIME_KEYS = ("timestamp", "created_at", "create_time")
_KEYWORDS = {*ROLES, "text", "tool_use", "tool_result", "image", "image_url"}


def canonical(value: object) -> Any:
    """Spell a message's known keys, role and block types as providers do. Its data stays as is."""
    message = _respelled(value, _MESSAGE_KEYS)
    for key in ("content", "tool_calls"):
        if isinstance(message, dict) and isinstance(message.get(key), list):
            message[key] = list(map(_block, message[key]))
    return message


def lower_keys(value: object) -> Json:
    """Return an object's fields for looking up in lower case, and none for any other value."""
    return {k.lower(): item for k, item in value.items()} | value if isinstance(value, dict) else {}


def keyword(value: object) -> str:
    """Return a type or a role as programs spell it. Of a value that is no string, return ""."""
    if not isinstance(value, str):
        return ""
    return unicodedata.normalize("NFKC", value).strip().removesuffix(".").lower()


def is_message(value: object) -> bool:
    return "role" in lower_keys(value)


def time_key(message: object) -> str | None:
    """Return the key, in lower case, under which a message states its time."""
    fields = lower_keys(message)
    stated = (key for key in _TIME_KEYS if fields.get(key))
    return "at" if fields.get("at") is not None else next(stated, None)


def _block(value: object) -> Any:
    block = _respelled(value, _BLOCK_KEYS)
    if isinstance(block, dict) and "function" in block:
        block["function"] = _respelled(block["function"], {"name", "arguments"})
    return block


def _respelled(value: object, known: Collection[str]) -> Any:
    if not isinstance(value, dict):
        return value
    result: Json = {}
    for key, item in value.items():
        lower = key.lower()
        name = lower if lower in known and lower not in value and lower not in result else key
        word = keyword(item) if name in ("role", "type") else None
        result[name] = word if name in known and word in _KEYWORDS else item
    return result
