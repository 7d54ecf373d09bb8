"""Picking values out of a model's JSON, whatever it chose to call them."""

from collections.abc import Iterable, Mapping
from typing import Any

TEXT = ("text", "content", "note", "fact", "memory", "statement", "lesson", "summary")
IDS = ("sources", "source_ids", "ids", "source", "evidence", "citations", "message_ids", "note_ids")


def field(item: object, names: Iterable[str]) -> Any:
    """Return the first of these fields that an object has."""
    found = {str(k).lower(): v for k, v in item.items()} if isinstance(item, Mapping) else {}
    return next((found[name] for name in names if found.get(name) is not None), None)


def text(item: object, names: Iterable[str] = TEXT) -> str:
    value = field(item, names)
    return value.strip() if _says_something(value) else ""


def listed(value: object) -> list[Any]:
    """Return a list as it is, and anything else as a list of one, or of none."""
    return value if isinstance(value, list) else [value] if value else []


def strings(item: object, names: Iterable[str] = IDS) -> tuple[str, ...]:
    values = filter(_says_something, listed(field(item, names)))
    return tuple(dict.fromkeys(value.strip().strip("[]") for value in values))


def _says_something(value: object) -> bool:
    # A weak model copies the "..." from the prompt's example.
    return isinstance(value, str) and any(char.isalnum() for char in value)
