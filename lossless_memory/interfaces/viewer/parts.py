"""Split messages of any format into their text, thinking, calls and results."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from lossless_memory.adapter import Call, Json, Result, Thinking, formats, part_text


class ShownPart(NamedTuple):
    """A part of a message. One with a `label` is folded under it. A result has its `call`."""

    text: str
    label: str | None = None
    call: str | None = None
    failed: bool = False


def of_each(messages: Iterable[Json]) -> list[list[ShownPart]]:
    """Return the parts of each message. A result finds its call in the messages before it."""
    calls: dict[str, Call] = {}
    shown = []
    for message in messages:
        own = formats.read(message).parts
        calls |= {part.id: part for part in own if isinstance(part, Call)}
        parts = []
        for part in own:
            if isinstance(part, Call):
                parts.append(ShownPart(_readable(part.arguments), f"Calls {part.name}"))
            elif isinstance(part, Result):
                parts.append(_result(part, calls.get(part.call_id)))
            elif part_text(part).strip():
                label = "Thinking" if isinstance(part, Thinking) else None
                parts.append(ShownPart(part_text(part), label))
        shown.append(parts)
    return shown


def _result(result: Result, call: Call | None) -> ShownPart:
    name = call.name if call else result.name
    label = f"Result of {name}" if name else "Tool result"
    arguments = _readable(call.arguments) if call else None
    return ShownPart(part_text(result), label, arguments, result.failed)


def _readable(arguments: str) -> str:
    """Return a call's arguments as lines of `name: value`, with no text escaped."""
    try:
        fields = json.loads(arguments)
    except (ValueError, RecursionError):
        return arguments
    if not isinstance(fields, dict):
        return arguments
    return "\n".join(f"{name}: {_plain(value)}" for name, value in fields.items())


def _plain(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
