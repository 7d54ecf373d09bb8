"""Mending the letter case of a message that was typed by hand or exported by another program."""

from collections.abc import Collection
from typing import Any

from lossless_memory.messages.content import Json
from lossless_memory.messages.validate import ROLES

_MESSAGE_KEYS = {"role", "content", "name", "id", "at", "tool_calls", "tool_call_id"}
_BLOCK_KEYS = {"type", "text", "id", "name", "input", "tool_use_id", "content", "function"}
_FUNCTION_KEYS = {"name", "arguments"}
_KEYWORDS = {*ROLES, "text", "tool_use", "tool_result", "image", "image_url"}


def canonical(value: object) -> Any:
    """Spell a message's known keys, role and block types as providers do. Its data stays as is."""
    message = _mended(value, _MESSAGE_KEYS)
    for key in ("content", "tool_calls"):
        if isinstance(message, dict) and isinstance(message.get(key), list):
            message[key] = list(map(_block, message[key]))
    return message


def lower_keys(value: object) -> Json:
    """Return an object's fields for looking up in lower case, and none for any other value."""
    if not isinstance(value, dict):
        return {}
    return {key.lower(): item for key, item in value.items()} | value


def _block(value: object) -> Any:
    block = _mended(value, _BLOCK_KEYS)
    if isinstance(block, dict) and "function" in block:
        block["function"] = _mended(block["function"], _FUNCTION_KEYS)
    return block


def _mended(value: object, known: Collection[str]) -> Any:
    if not isinstance(value, dict):
        return value
    mended: Json = {}
    for key, item in value.items():
        lower = key.lower()
        name = lower if lower in known and lower not in value and lower not in mended else key
        word = item.strip().lower() if name in ("role", "type") and isinstance(item, str) else None
        mended[name] = word if name in known and word in _KEYWORDS else item
    return mended
