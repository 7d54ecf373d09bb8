"""The lines of a dump: a header, each scope's name and rows, and a checksum of them all."""

import codecs
import hashlib
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from lossless_memory.backend import check_format
from lossless_memory.errors import IncompatibleStore, InvalidInput
from lossless_memory.journal import codec
from lossless_memory.protocols import FORMAT_VERSION, Row
from lossless_memory.text import times, validation

SIGNATURE = b'{"lossless_memory":"dump"'


def encode(entries: Iterable[tuple[str, Row]]) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for text in _lines(entries):
        line = f"{text}\n".encode()
        digest.update(line)
        yield line
    yield f'{{"sha256":"{digest.hexdigest()}"}}\n'.encode()


def decode(lines: Iterable[bytes], name: str) -> Iterator[tuple[str, Row]]:
    """Yield each row with its scope. Only a dump that is read to its end is known to be whole."""
    scope, head, seen = "", 0, set()
    for number, fields in _checked_lines(lines, name):
        try:
            if "scope" in fields:
                scope, head = validation.name(fields["scope"], "A scope"), 0
                if scope in seen:
                    raise ValueError("the scope came before")
                seen.add(scope)
                continue
            row, head = _row(fields), head + 1
            if not scope or row.seq != head:
                raise ValueError(f"row {head} of a scope should come here")
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            raise _damaged(name, number, f"{error!r:.200}") from error
        yield scope, row


def _lines(entries: Iterable[tuple[str, Row]]) -> Iterator[str]:
    yield codec.dumps({"lossless_memory": "dump", "format": FORMAT_VERSION})
    for scope, row in entries:
        if row.seq == 1:
            yield codec.dumps({"scope": scope})
        try:
            at, recorded_at = (times.from_micros(t).isoformat() for t in (row.at, row.recorded_at))
            fields = row._asdict() | {"at": at, "recorded_at": recorded_at}
            yield codec.dumps(fields | {"payload": json.loads(row.payload)})
        except (ValueError, OverflowError) as error:
            raise IncompatibleStore(
                f"The journal of the scope {scope!r} is damaged: row {row.seq} cannot be read "
                f"({error}). Restore the store from an earlier backup."
            ) from error


def _checked_lines(lines: Iterable[bytes], name: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the lines between the header and the end. Blank lines and CRLF are no damage."""
    digest, number, begun, ended = hashlib.sha256(), 0, False, False
    for number, raw in enumerate(lines, 1):
        line = raw.removeprefix(codecs.BOM_UTF8).strip()
        if not line:
            continue
        if not begun and not line.startswith(SIGNATURE):
            break
        if ended:
            raise _damaged(name, number, "it goes on after its end")
        fields = _object(line, name, number)
        if not begun:
            check_format(validation.integer(fields.get("format"), "A dump's format"), name)
            begun = True
        elif "sha256" in fields:
            ended = True
            if fields["sha256"] != digest.hexdigest():
                raise _damaged(name, number, "the lines before this one do not match its checksum")
        else:
            yield number, fields
        digest.update(line + b"\n")
    if not begun:
        raise InvalidInput(
            f"{name} is not a dump in UTF-8. Make one with `lossless-memory dump`, or read a "
            "transcript with `lossless-memory import`."
        )
    if not ended:
        raise _damaged(name, number, "it is cut off here")


def _object(line: bytes, name: str, number: int) -> dict[str, Any]:
    try:
        fields = json.loads(line.decode())
    except (ValueError, RecursionError) as error:
        raise _damaged(name, number, "the line is cut off, or is not JSON") from error
    if not isinstance(fields, dict):
        raise _damaged(name, number, "the line is not a JSON object")
    return fields


def _row(fields: dict[str, Any]) -> Row:
    seq = validation.integer(fields["seq"], "seq")
    if not isinstance(fields["payload"], dict):
        raise TypeError("the payload is not an object")
    at, recorded_at = (datetime.fromisoformat(fields[key]) for key in ("at", "recorded_at"))
    return Row(
        seq,
        validation.integer(fields["commit"], "commit", most=seq),
        validation.name(fields["id"], "id"),
        validation.name(fields["type"], "type"),
        times.to_micros(at),
        times.to_micros(recorded_at),
        codec.dumps(fields["payload"]),
    )


def _damaged(name: str, number: int, cause: str) -> InvalidInput:
    return InvalidInput(
        f"The dump {name} is damaged at line {number:,}: {cause}. Use another copy, or dump again."
    )
