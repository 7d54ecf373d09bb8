"""A tool's parameters: their JSON Schema, and reading what a model wrote for them."""

import inspect
import json
import math
import re
import typing
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from types import UnionType
from typing import Any, Literal, Self

import attrs

from lossless_memory.adapter import Json, Where, parse_where, read_where, times, validation
from lossless_memory.errors import InvalidInput

_SCHEMAS: dict[object, Json] = {
    str: {"type": "string"},
    datetime: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    float: {"type": "number"},
    Sequence: {"type": "array", "items": {"type": "string"}},
    Mapping: {"type": "object", "additionalProperties": True},
}
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_LARGEST = 10**12


@attrs.frozen
class Arg:
    """Describes a parameter, as in `Annotated[int, Arg("How many.", least=1)]`.

    `aliases` are other names that models use for it. With `clamp`, a number above `most` is
    lowered to it, which suits a page's size. A text that is one of the `usual` ones in another
    case, or in the plural, is read as that. One in `unset` counts as not given.
    """

    help: str
    aliases: tuple[str, ...] = ()
    least: float | None = None
    most: float | None = None
    clamp: bool = False
    usual: tuple[str, ...] = ()
    unset: tuple[str, ...] = ()


@attrs.frozen
class Parameter:
    name: str
    kind: object
    choices: tuple[str, ...]
    default: object
    arg: Arg

    @classmethod
    def of(cls, declared: inspect.Parameter) -> Self:
        hint, arg = typing.get_args(declared.annotation)
        if typing.get_origin(hint) in (UnionType, typing.Union):  # Only ever `X | None`.
            hint = typing.get_args(hint)[0]
        kind = typing.get_origin(hint) or hint
        if kind is Literal:
            return cls(declared.name, str, typing.get_args(hint), declared.default, arg)
        return cls(declared.name, kind, (), declared.default, arg)

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    def schema(self) -> Json:
        optional = {
            "enum": list(self.choices) or None,
            # Every request pays for each key, so only a bound that a model might cross is given.
            "maximum": None if self.arg.clamp else self.arg.most,
            "default": None if self.required else self.default or None,
        }
        given = {key: value for key, value in optional.items() if value is not None}
        return {**_SCHEMAS[self.kind], **given, "description": self.arg.help}

    def read(self, value: object) -> object:
        """Return the value in the declared type, from any spelling that has one meaning."""
        if self.choices:
            return validation.choice(match(value, self.choices), self.name, self.choices)
        if self.kind is str:
            return self._as_usual(self._text(value))
        if self.kind is datetime:
            # As text, where the year 2024 cannot pass for seconds since 1970.
            return times.to_utc(self._text(value) if type(value) is int else value, self.name)
        if self.kind is Mapping:
            return self._where(value)
        if self.kind is bool:
            return self._boolean(value)
        return self._strings(value) if self.kind is Sequence else self._number(value)

    def _text(self, value: object) -> str:
        number = type(value) in (int, float) and abs(typing.cast(float, value)) < 1e30
        return validation.text(str(value) if number else value, self.name, blank=True)

    def _as_usual(self, text: str) -> object:
        word = text.lower()
        if word in self.arg.unset:
            return self.default
        return next((each for each in self.arg.usual if word in (each, f"{each}s")), text)

    def _boolean(self, value: object) -> bool:
        word = str(value) if isinstance(value, str) or value in (0, 1) else ""
        meaning = _BOOLEANS.get(word.strip().lower())
        if meaning is None:
            raise InvalidInput(f"{self.name} must be true or false, not {validation.brief(value)}.")
        return meaning

    def _strings(self, value: object) -> tuple[str, ...]:
        if isinstance(value, str):
            value = _listed(value.strip())
        items = value if isinstance(value, list | tuple) else [value]
        texts = (self._text(item).strip() for item in items if item is not None)
        return validation.strings(list(filter(None, texts)), self.name)

    def _where(self, value: object) -> Where:
        typed = isinstance(value, str | list)
        return parse_where(validation.strings(value, self.name)) if typed else read_where(value)

    def _number(self, value: object) -> float:
        number = math.nan
        if type(value) in (int, float, str):
            with suppress(ValueError, OverflowError):
                number = float(typing.cast(float, value))
        if not math.isfinite(number) or (self.kind is int and not number.is_integer()):
            wanted = "a whole number" if self.kind is int else "a number"
            raise InvalidInput(f"{self.name} must be {wanted}, not {validation.brief(value)}.")
        least, most = self.arg.least or 0, self.arg.most or _LARGEST
        if number < least or (number > most and not self.arg.clamp):
            bound = f"at least {least:,}" if number < least else f"at most {most:,}"
            raise InvalidInput(f"{self.name} must be {bound}, not {number:g}.")
        return int(min(number, most)) if self.kind is int else min(number, most)


def match(name: object, names: Collection[str]) -> object:
    """Return the one of `names` that differs only in case and separators, or else `name`."""
    normal = _normalize(name) if isinstance(name, str) else None
    return next((each for each in names if _normalize(each) == normal), name)


def read_arguments(parameters: Sequence[Parameter], given: object) -> dict[str, Any]:
    """Return a call's keyword arguments. A typo is refused: ignoring it could drop a filter."""
    names = {parameter.name: parameter for parameter in parameters}
    known = {alias: p for p in parameters for alias in p.arg.aliases} | names
    values: dict[str, Any] = {}
    for key, value in _as_mapping(given).items():
        if value in (None, "", [], ()):
            continue  # How models, and strict schemas, leave an argument out.
        if not names:
            raise InvalidInput(f"This tool takes no arguments. Leave out {validation.brief(key)}.")
        name = match(key, known)
        parameter = known[name if name in known else validation.choice(key, "argument", names)]
        read = parameter.read(value)
        if values.setdefault(parameter.name, read) != read:
            raise InvalidInput(f"{parameter.name} is given twice, once as {key}. Give it once.")
    for parameter in parameters:
        if parameter.required and parameter.name not in values:
            raise InvalidInput(f"{parameter.name} is missing or empty. {parameter.arg.help}")
    return values


def _as_mapping(given: object) -> Mapping[object, object]:
    for _ in range(2):  # Some models encode their JSON twice.
        if isinstance(given, str):
            given = _load(given) if given.strip() else None
    if not isinstance(given, Mapping | None):
        raise InvalidInput(f"The arguments must be a JSON object, not {validation.brief(given)}.")
    return given or {}


def _listed(text: str) -> object:
    """Read a list that was written as text: in JSON, as Python prints it, or with commas."""
    if text.startswith("[") and text.endswith("]"):
        with suppress(InvalidInput):
            return _load(text)
        return [item.strip().strip("'") for item in text[1:-1].split(",")]
    return text.split(",")


def _load(text: str) -> object:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"The arguments are not valid JSON: {error}. Write them again."
        ) from error


def _normalize(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())
