"""Reading text files as people save them."""

import codecs
import io
import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

from lossless_memory.errors import InvalidInput

MAX_FILE_BYTES = 2**30

_CHUNK_BYTES = 2**18
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"\x28\xb5\x2f\xfd")


class CutOff(InvalidInput):
    """A file ends too early."""


def read_text(path: Path) -> str:
    """Return a Unicode file's text with "\\n" for line ends, or say why it cannot be read."""
    return "".join(read_chunks(path)).lstrip("\ufeff")


def read_chunks(path: Path, opened: IO[bytes] | None = None) -> Iterator[str]:
    """Like `read_text`, a piece at a time. Of a file that is `opened`, `path` is only the name."""
    chunks = _read_bytes(path, opened)
    first, line = next(chunks, b""), 1
    if first.startswith(_ARCHIVES):
        raise InvalidInput(f"{path} is a compressed archive, not text. Unpack it first.")
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(detect_encoding(first))(), translate=True
    )
    try:
        for data in chain([first], chunks, [b""]):
            yield (text := decoder.decode(data, final=not data))
            line += text.count("\n")
    except UnicodeDecodeError as error:
        line += error.object[: error.start].decode(error.encoding).count("\n")
        if not data:
            raise cut_off(f"{path}, line {line},") from error
        raise InvalidInput(
            f"{path}, line {line}, is not {error.encoding.upper()}: it has the byte "
            f"0x{error.object[error.start]:02X}. Save the file as text, with the encoding UTF-8."
        ) from error


def detect_encoding(data: bytes) -> str:
    """Name the encoding of a file that begins with `data`, whether or not it has a mark."""
    import chardet

    found = chardet.detect(data[:512], include_encodings=_UNICODE, no_match_encoding="utf-8")
    return found["encoding"] or "utf-8"


def cut_off(place: str) -> CutOff:
    return CutOff(
        f"{place} is cut off. If a program is still writing the file, try again when it has "
        "finished. Otherwise complete or delete that line."
    )


def _read_bytes(path: Path, opened: IO[bytes] | None) -> Iterator[bytes]:
    try:
        with opened or Path(os.path.expanduser(path)).open("rb") as file:  # noqa: PTH111
            size, read = 0 if opened else os.fstat(file.fileno()).st_size, 0  # A pipe has no size.
            while max(size, read) <= MAX_FILE_BYTES and (data := file.read(_CHUNK_BYTES)):
                read += len(data)
                yield data
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InvalidInput(f"Cannot read {path}: {cause}. Check the path.") from error
    if max(size, read) > MAX_FILE_BYTES:
        raise InvalidInput(f"{path} has over {MAX_FILE_BYTES:,} bytes, the limit. Split it up.")
