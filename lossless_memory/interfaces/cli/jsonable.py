"""Results as JSON's own types, for `--json`."""

import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import attrs

from lossless_memory import Hit, Match, Message, Record

# Computed properties that are printed beside the fields.
_PROPERTIES: dict[type, tuple[str, ...]] = {
    Record: ("id", "type", "text"),
    Message: ("role", "author", "speaker"),
    Hit: ("id", "at"),
    Match: ("id", "text"),
}


def jsonable(value: object) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if attrs.has(kind := type(value)):
        names = [
            name for base, some in _PROPERTIES.items() if issubclass(kind, base) for name in some
        ]
        names += [field.name for field in attrs.fields(kind) if not field.name.startswith("_")]
        names += ["ok"] if hasattr(kind, "ok") else []
        return {name: jsonable(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    return list(map(jsonable, value)) if isinstance(value, Iterable) else str(value)
