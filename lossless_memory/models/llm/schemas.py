"""JSON Schemas for replies, in the strict subset that structured output accepts."""

from collections.abc import Iterable
from typing import Any, TypeAlias

Schema: TypeAlias = dict[str, Any]

TEXT: Schema = {"type": "string"}

# Endpoints refuse a schema, or take long to compile it, with more than about this.
_MOST_CHOICES, _LONGEST_BOUND = 200, 50


def one_of(values: Iterable[str]) -> Schema:
    choices = list(dict.fromkeys(values))
    return TEXT | {"enum": choices} if len(choices) <= _MOST_CHOICES else TEXT


def list_of(item: Schema, *, least: int = 0, most: int | None = None) -> Schema:
    """Describe a list. Without `most`, a small model may repeat itself until it is cut off."""
    bounds = {"minItems": least, "maxItems": most if most and most <= _LONGEST_BOUND else None}
    return {"type": "array", "items": item} | {name: n for name, n in bounds.items() if n}


def object_of(**fields: Schema) -> Schema:
    """Describe an object with exactly these fields, which a model writes in this order."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def without_bounds(schema: Schema) -> Schema:
    """Leave out the lengths of lists, which Anthropic's structured output refuses."""
    return {
        name: without_bounds(value) if isinstance(value, dict) else value
        for name, value in schema.items()
        if name not in ("minItems", "maxItems")
    }
