"""A message in no provider's shape. Every format reads into it and renders from it."""

import json
from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs

from lossless_memory.formats.text import without_base64

Json: TypeAlias = dict[str, Any]

SYSTEM_ROLES = ("system", "developer")
ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool", "function")

_WORDLESS_KEYS = ("type", "media_type", "cache_control", "encrypted_content")


@attrs.frozen
class Part:
    """A piece of a message. `block` is the dict that it was read from, if there was one."""

    block: Json = attrs.field(factory=dict, kw_only=True)


@attrs.frozen
class Text(Part):
    text: str


@attrs.frozen
class Thinking(Part):
    """Reasoning that the provider signed: it goes back as it came, or not at all."""

    text: str


@attrs.frozen
class Attachment(Part):
    """An image, a sound or a file, at a `url` that may be a data URL. With no `kind`, a block
    that only its provider understands."""

    kind: str | None = None
    url: str | None = None


@attrs.frozen
class Call(Part):
    id: str
    name: str
    arguments: str


@attrs.frozen
class Result(Part):
    call_id: str
    parts: tuple[Part, ...]


@attrs.frozen
class NeutralMessage:
    """`plain` says that its content was one string, and `raw` is what it was read from."""

    role: str
    parts: tuple[Part, ...]
    name: str | None = None
    plain: bool = True
    raw: Json = attrs.field(factory=dict, kw_only=True)

    @property
    def calls(self) -> list[str]:
        found = self.parts if self.role == "assistant" else ()
        return [part.id for part in found if isinstance(part, Call)]

    @property
    def results(self) -> list[str]:
        found = self.parts if self.role != "assistant" else ()
        return [part.call_id for part in found if isinstance(part, Result)]


def as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def part_text(part: Part) -> str:
    """Return one part's words, with binary data left out."""
    match part:
        case Text(text) | Thinking(text):
            return without_base64(text)
        case Call(_, name, arguments):
            return f"{name}({without_base64(arguments)})"
        case Result(_, inner):
            return "\n".join(filter(None, map(part_text, inner)))
        case Attachment(kind) if kind:
            return f"[{kind}]"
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
