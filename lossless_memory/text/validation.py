"""The limits on input, and the checks that every entry point shares."""

import difflib
import math
import operator
import reprlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from lossless_memory.errors import InvalidInput

MAX_RECORD_CHARS = 64 * 1024 * 1024
MAX_NESTING = 100
MAX_QUERY_CHARS = 100_000
MAX_K = 10_000
MAX_BATCH = 1_000_000
MAX_NAME_CHARS = 512

_Choice = TypeVar("_Choice", bound=str)


def brief(value: object) -> str:
    """Return a repr that is short enough for an error message."""
    shortener = reprlib.Repr()
    shortener.maxstring = shortener.maxother = 80
    try:
        return shortener.repr(value)
    except ValueError:  # Python refuses to write out a number of thousands of digits.
        return f"a huge {type(value).__name__}"


def text(value: object, what: str, *, most: int = MAX_RECORD_CHARS, blank: bool = False) -> str:
    """Return `value` if it is a string of at most `most` characters."""
    if not isinstance(value, str):
        raise InvalidInput(f"{what} must be a string, not {brief(value)}.")
    if len(value) > most:
        raise InvalidInput(
            f"{what} has {len(value):,} characters, and the limit is {most:,}. Shorten or split it."
        )
    if not blank and (not value or value.isspace()):
        raise InvalidInput(f"{what} is empty. Give it some text.")
    return value


def name(value: object, what: str) -> str:
    """Return `value` if it can name a scope or a conversation in any store."""
    checked = text(value, what, most=MAX_NAME_CHARS)
    if any(char < " " or "\ud800" <= char <= "\udfff" for char in checked):
        raise InvalidInput(
            f"{what} {brief(checked)} holds a control character or a lone surrogate. Remove it."
        )
    return checked


def integer(value: Any, what: str, *, least: int = 1, most: int | None = None) -> int:
    """Return `value` if it is a whole number within the bounds."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise InvalidInput(f"{what} must be a whole number, not {brief(value)}.")
    number = operator.index(value)
    if number < least or (most is not None and number > most):
        bounds = f"at least {least:,}" if most is None else f"from {least:,} to {most:,}"
        raise InvalidInput(f"{what} must be {bounds}, not {brief(number)}.")
    return number


def strings(value: object, what: str) -> tuple[str, ...]:
    """Return a collection's distinct strings, in order. A bare string is one item."""
    if value is None:
        return ()
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, Iterable) or isinstance(items, bytes | Mapping):
        raise InvalidInput(f"{what} must be a string or a list of strings, not {brief(value)}.")
    return tuple(dict.fromkeys(text(item, f"Each of {what}") for item in items))


def names(value: object, what: str) -> tuple[str, ...]:
    """Like `strings`, for the names of scopes."""
    return tuple(name(item, f"Each of {what}") for item in strings(value, what))


def choice(value: object, what: str, choices: Collection[_Choice]) -> _Choice:
    """Return `value` if it is one of `choices`, or name the nearest that is."""
    for candidate in choices:
        if candidate == value:
            return candidate
    typed = value[:100].lower() if isinstance(value, str) else ""
    nearest = difflib.get_close_matches(typed, choices, n=1, cutoff=0.5)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    raise InvalidInput(f"Unknown {what} {brief(value)}. {hint}Choose from: {', '.join(choices)}.")


def json_value(value: object, what: str) -> Any:
    """Return a copy of `value` in JSON's own types, or name the part that JSON cannot hold."""
    if _size(value, {}, 0) > MAX_RECORD_CHARS:
        raise InvalidInput(
            f"{what} has over {MAX_RECORD_CHARS:,} characters as JSON, which is the limit. "
            "Split it, or keep it in a file and store the path."
        )
    return _json_copy(value, what, 0)


def _size(value: object, known: dict[int, int], depth: int) -> int:
    """Return a lower bound on a value's length as JSON. A shared part is measured only once."""
    if isinstance(value, str):
        return len(value) + 2
    if depth >= MAX_NESTING or not isinstance(value, list | tuple | dict):
        return 1
    if id(value) not in known:
        known[id(value)] = 0  # Ends a cycle, which `_json_copy` then reports.
        items = [*value, *value.values()] if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(_size(item, known, depth + 1) + 1 for item in items)
    return known[id(value)]


def _json_copy(value: object, what: str, depth: int) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, int) and value.bit_length() <= 4096:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if depth >= MAX_NESTING:
        raise InvalidInput(
            f"{what[:80]}... is nested over {MAX_NESTING} levels deep, or holds itself. Flatten it."
        )
    if isinstance(value, list | tuple):
        return [_json_copy(item, f"{what}[{n}]", depth + 1) for n, item in enumerate(value)]
    if isinstance(value, Mapping):
        if all(isinstance(key, str) for key in value):
            return {k: _json_copy(item, f"{what}.{k}", depth + 1) for k, item in value.items()}
        raise InvalidInput(f"{what} has a key that is not a string. JSON needs string keys.")
    if callable(dump := getattr(value, "model_dump", None)):  # An SDK's object.
        return _json_copy(dump(mode="json", by_alias=True, exclude_unset=True), what, depth + 1)
    shown = repr(value) if isinstance(value, float) else f"of type {type(value).__name__}"
    raise InvalidInput(f"{what} is {shown}, which JSON cannot hold. Convert it to a string first.")
