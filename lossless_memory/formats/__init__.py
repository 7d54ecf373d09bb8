"""Providers' message formats. To add one, write a `MessageFormat` and list it here."""

from typing import Literal, TypeAlias

from lossless_memory import validation
from lossless_memory.formats.anthropic import Anthropic
from lossless_memory.formats.base import MessageFormat
from lossless_memory.formats.base import original_ids as original_ids
from lossless_memory.formats.neutral import Json, NeutralMessage
from lossless_memory.formats.openai import OpenAI

Format: TypeAlias = Literal["openai", "anthropic"]

FORMATS: tuple[MessageFormat, ...] = (Anthropic(), OpenAI())
"""A message is in the first format that matches it. The last one matches any."""

OPENERS = frozenset(format.opener for format in FORMATS if format.opener)
_BY_NAME = {format.name: format for format in reversed(FORMATS)}


def named(name: object) -> MessageFormat:
    return _BY_NAME[validation.choice(name, "format", _BY_NAME)]


def detect(raw: Json) -> MessageFormat:
    return next(format for format in FORMATS if format.matches(raw))


def read(raw: Json) -> NeutralMessage:
    """Split a valid message of any format into parts."""
    return detect(raw).read(raw)
