"""The filter `where=`: which metadata a message or a note must have."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from lossless_memory.errors import InvalidInput
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.text import validation

Where: TypeAlias = Mapping[str, Any]
"""Each key with the value that it must have, or a list of values of which any will do."""

_MOST_VALUES = 10_000
_LARGEST_INTEGER = 10**4000  # Python refuses to write a longer one.
_EXAMPLE = '{"site": "s7"} or {"site": ["s7", "s8"]}'


def read_where(given: object) -> Where:
    """Check and copy a caller's filter."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise InvalidInput(f"where must be like {_EXAMPLE}, not {validation.brief(given)}.")
    where = {
        key: list(value) if isinstance(value, list | tuple | set | frozenset) else value
        for key, value in given.items()
    }
    if sum(len(_listed(value)) for value in where.values()) > _MOST_VALUES:
        raise InvalidInput(f"where has over {_MOST_VALUES:,} values. Search in several calls.")
    for key, value in where.items():
        if not all(map(_is_scalar, _listed(value))):
            raise InvalidInput(
                f"where[{validation.brief(key)}] must be a string, a number, a boolean, None or a "
                f"list of those, not {validation.brief(value)}. It has no operators: values are "
                "compared whole."
            )
    return where


def parse_where(texts: Iterable[str]) -> Where:
    """Read a filter that was typed: `KEY=VALUE` pairs, or JSON objects. A repeated key means any.

    A pair cannot say whether 7 is a number or a string, so it stands for both.
    """
    where: dict[str, list[Any]] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if text.lstrip().startswith("{"):
            try:
                given = read_where(json.loads(text))
            except (json.JSONDecodeError, RecursionError) as error:
                raise InvalidInput(f"where is not JSON ({error}). Write {_EXAMPLE}.") from None
        elif equals and key:
            given = {key: [value]}
            with suppress(ValueError, RecursionError):
                typed = json.loads(value)
                if _is_scalar(typed):
                    given[key].append(typed)
        else:
            raise InvalidInput(f"where must be KEY=VALUE, not {validation.brief(text)}.")
        for key, values in given.items():
            where.setdefault(key, []).extend(_listed(values))
    return {key: values[0] if len(values) == 1 else values for key, values in where.items()}


def conditions(where: Where) -> list[set[str]]:
    """Return, for each key of a filter, the `entries` of which a record needs one."""
    return [set(_entries(key, value)) for key, value in where.items()]


def entries(record: Record) -> set[str]:
    """Return each key and value of a record's metadata as one string. A list gives each item."""
    metadata = getattr(record, "metadata", None) or {}
    own = record.raw.get("metadata") if isinstance(record, Message) else None
    if isinstance(own, dict):
        metadata = {**metadata, **own}
    return {entry for key, value in metadata.items() for entry in _entries(key, value)}


def _entries(key: str, value: object) -> Iterator[str]:
    for item in filter(_is_scalar, _listed(value)):
        whole = isinstance(item, float) and item.is_integer()
        yield json.dumps([key, int(item) if whole else item])


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_scalar(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return (
        abs(value) < _LARGEST_INTEGER if isinstance(value, int) else isinstance(value, str | None)
    )
