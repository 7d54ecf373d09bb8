"""Records to rows and back, the same way for every store."""

import functools
import json
import re
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from lossless_memory.errors import IncompatibleStore, InvalidInput
from lossless_memory.journal.records import RECORD_TYPES
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.journal import Unknown
from lossless_memory.protocols import Row
from lossless_memory.text import times, validation

_SURROGATE = re.compile("[\ud800-\udfff]")
_COLUMNS = ("id", "at", "recorded_at")
_AS_IN_JSON = (dict[str, Any], Mapping[str, Any], str | None)
_IDS = tuple[str, ...]

_read_json = json.JSONDecoder().raw_decode  # It is twice as quick as `loads` on a short payload.

_converter = cattrs.Converter(detailed_validation=False)
_converter.register_structure_hook_func(_AS_IN_JSON.__contains__, lambda value, _: value)
_converter.register_structure_hook_func(lambda kind: kind == _IDS, lambda ids, _: tuple(ids))
_converter.register_unstructure_hook(datetime, datetime.isoformat)
_converter.register_structure_hook(
    datetime, lambda value, _: datetime.fromisoformat(value) if isinstance(value, str) else value
)


def dumps(value: object) -> str:
    """Return compact JSON that any UTF-8 column can hold: lone surrogates are escaped."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text if text.isascii() else _SURROGATE.sub(lambda m: f"\\u{ord(m[0]):04x}", text)


def encode(record: Record, *, seq: int, commit: int, recorded_at: datetime) -> Row:
    try:
        payload = dumps(_writer(record.type)(record))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"This {record.type} cannot be stored as JSON: {error}.") from error
    if len(payload) > validation.MAX_RECORD_CHARS:
        raise InvalidInput(
            f"This {record.type} has {len(payload):,} characters as JSON, and the limit is "
            f"{validation.MAX_RECORD_CHARS:,}. Split it, or keep it in a file and store the path."
        )
    at, recorded = times.to_micros(record.at), times.to_micros(recorded_at)
    return Row(seq, commit, record.id, record.type, at, recorded, payload)


def decode(id: str, type: str, at: int, recorded_at: int, payload: str) -> Record:
    """Return a row's record. Fields that a later version added stay in the row, unread."""
    try:
        fields, end = _read_json(payload)
        if end < len(payload):
            raise ValueError("Text follows its JSON.")
        fields["id"], fields["at"] = id, times.from_micros(at)
        fields["recorded_at"] = times.from_micros(recorded_at)
        return _reader(type)(fields)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise IncompatibleStore(
            f"The journal is damaged: the {type} {id} cannot be read ({error!r:.200}). "
            "Restore the store from a backup."
        ) from error


@functools.cache
def _writer(type: str) -> Callable[[Record], dict[str, Any]]:
    # A field at its default is left out, which makes the defaults part of the format.
    kind = RECORD_TYPES[type]
    unstored = [*_COLUMNS, *(f.name for f in attrs.fields(kind) if f.metadata.get("transient"))]
    omitted: dict[str, Any] = {name: override(omit=True) for name in unstored}
    return make_dict_unstructure_fn(kind, _converter, _cattrs_omit_if_default=True, **omitted)


@functools.cache
def _reader(type: str) -> Callable[..., Record]:
    return make_dict_structure_fn(RECORD_TYPES.get(type, Unknown), _converter)
