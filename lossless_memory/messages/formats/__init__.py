"""Providers' message formats. To add one, write a `MessageFormat` and list it here."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from lossless_memory.messages.formats.anthropic import Anthropic
from lossless_memory.messages.formats.base import MessageFormat
from lossless_memory.messages.formats.gemini import Gemini
from lossless_memory.messages.formats.langchain import LangChain
from lossless_memory.messages.formats.neutral import Json, NeutralMessage, Text
from lossless_memory.messages.formats.openai import OpenAI, is_chat_message
from lossless_memory.messages.formats.pydantic_ai import PydanticAI
from lossless_memory.messages.formats.responses import Responses
from lossless_memory.text import validation

Format: TypeAlias = Literal[
    "openai", "anthropic", "responses", "gemini", "langchain", "pydantic_ai"
]

FORMATS = (PydanticAI(), LangChain(), Gemini(), Responses(), Anthropic(), OpenAI())
"""A message is in the first format that matches it. The last one matches any."""

JSON_FORMATS = ("openai", "anthropic", "responses", "gemini")
"""Those whose messages are no Python objects."""
OPENERS = frozenset(format.opener for format in FORMATS if format.opener)

_PLAIN_KEYS = frozenset({"role", "content", "name", "id", "at", "metadata"})
_BY_NAME = {format.name: format for format in reversed(FORMATS)}


def named(name: object) -> MessageFormat:
    if isinstance(name, MessageFormat):
        return name
    return _BY_NAME[validation.choice(name, "format", _BY_NAME)]


def is_plain(raw: Json) -> bool:
    """Tell whether a message is the usual text, which means the same in every format."""
    return isinstance(raw.get("content"), str) and _PLAIN_KEYS.issuperset(raw)


def detect(raw: Json) -> MessageFormat:
    if is_plain(raw):
        return FORMATS[-1]
    return next(format for format in FORMATS if format.matches(raw))


def read(raw: Json) -> NeutralMessage:
    """Split a valid message of any format into parts."""
    if is_plain(raw) and raw["role"] != "tool" and "name" not in raw:  # A shortcut for most.
        return NeutralMessage(raw["role"], (Text(raw["content"]),), raw=raw, format="openai")
    return detect(raw).read(raw)


def role(raw: Json) -> str:
    return str(raw["role"]) if is_chat_message(raw) else read(raw).role


def unknown_shapes(raw: Json) -> list[str]:
    """Describe the blocks of a message that no format knows, which can only be sent as text."""
    blocks = (part.block for part in read(raw).unknown)
    named = (f"type {b['type']!r}" if "type" in b else f"keys {', '.join(b)}" for b in blocks)
    return list(dict.fromkeys(f"a block with the {name[:80]}" for name in named))


def dump(message: object, where: str) -> object:
    """Turn an SDK's object, or a dict that holds bytes or times, into what JSON can hold."""
    if isinstance(message, Mapping):
        return detect(dict(message)).dump(message, where)
    modules = {base.__module__ for base in type(message).__mro__}
    format = next((format for format in FORMATS if format.sdk_module in modules), None)
    return format.dump(message, where) if format else message
