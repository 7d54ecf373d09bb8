"""Reading a file of UTF-8, UTF-16 or UTF-32 as text."""

import codecs
import io
import json
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

from lossless_memory.errors import InvalidInput

MAX_FILE_BYTES = 2**30

_CHUNK_BYTES = 2**18


class CutOff(InvalidInput):
    """A file ends too early."""


def read_text(path: Path) -> str:
    """Return a file's text with "\\n" for line ends, or say why it cannot be read."""
    return "".join(read_chunks(path))


def read_chunks(path: Path, opened: IO[bytes] | None = None) -> Iterator[str]:
    """Like `read_text`, a piece at a time. Of a file that is `opened`, `path` is only the name."""
    chunks = _read_bytes(path, opened)
    first = next(chunks, b"")
    unicode = codecs.getincrementaldecoder(json.detect_encoding(first))()
    decoder = io.IncrementalNewlineDecoder(unicode, translate=True)
    line = 1
    for data in chain([first], chunks, [b""]):
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding).count("\n")
            place = f"{path}, line {line},"
            raise (_not_text(place, error) if data else cut_off(place)) from error
        line += text.count("\n")
        yield text


def cut_off(place: str) -> CutOff:
    return CutOff(
        f"{place} is cut off. If a program is still writing the file, try again when it has "
        "finished. Otherwise complete or delete that line."
    )


def too_large(path: Path) -> InvalidInput:
    return InvalidInput(f"{path} has over {MAX_FILE_BYTES:,} bytes, the limit. Split it up.")


def _not_text(place: str, error: UnicodeDecodeError) -> InvalidInput:
    return InvalidInput(
        f"{place} is not {error.encoding.upper()}: it has the byte "
        f"0x{error.object[error.start]:02X}. Save the file as text, with the encoding UTF-8. "
        "Unpack it first if it is compressed."
    )


def _read_bytes(path: Path, opened: IO[bytes] | None) -> Iterator[bytes]:
    try:
        with opened or Path(os.path.expanduser(path)).open("rb") as file:  # noqa: PTH111
            if not opened and os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise too_large(path)
            size = 0  # A pipe tells its size only by being read.
            for data in iter(lambda: file.read(_CHUNK_BYTES), b""):
                size += len(data)
                if size > MAX_FILE_BYTES:
                    raise too_large(path)
                yield data
    except InvalidInput:
        raise
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InvalidInput(f"Cannot read {path}: {cause}. Check the path.") from error
