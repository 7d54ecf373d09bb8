"""Reading text files as people save them."""

import os
import re
from pathlib import Path

from lossless_memory.errors import InvalidInput

MAX_FILE_BYTES = 2**30

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"\x28\xb5\x2f\xfd")


def read_text(path: Path) -> str:
    """Return a Unicode file's text with "\\n" for line ends, or say why it cannot be read."""
    data = _read_bytes(path)
    if data.startswith(_ARCHIVES):
        raise InvalidInput(f"{path} is a compressed archive, not text. Unpack it first.")
    try:
        text = data.decode(detect_encoding(data))
        return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = len(re.split(r"\r\n?|\n", error.object[: error.start].decode(error.encoding)))
        if error.reason in ("unexpected end of data", "truncated data"):
            raise cut_off(f"{path}, line {line},") from error
        raise InvalidInput(
            f"{path}, line {line}, is not {error.encoding.upper()}: it has the byte "
            f"0x{error.object[error.start]:02X}. Save the file as text, with the encoding UTF-8."
        ) from error


def detect_encoding(data: bytes | bytearray) -> str:
    """Name the encoding of a file that begins with `data`, whether or not it has a mark."""
    import chardet

    found = chardet.detect(data[:512], include_encodings=_UNICODE, no_match_encoding="utf-8")
    return found["encoding"] or "utf-8"


def cut_off(place: str) -> InvalidInput:
    """Return the error for a file that ends too early."""
    return InvalidInput(
        f"{place} is cut off. If a program is still writing the file, try again when it has "
        "finished. Otherwise complete or delete that line."
    )


def _read_bytes(path: Path) -> bytearray:
    data = bytearray()
    try:
        with Path(os.path.expanduser(path)).open("rb") as file:  # noqa: PTH111 (Path's can raise)
            size = os.fstat(file.fileno()).st_size  # A pipe has none, and may never end.
            while size <= MAX_FILE_BYTES and (more := file.read(2**20)):
                data += more
                size = max(size, len(data))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InvalidInput(f"Cannot read {path}: {cause}. Check the path.") from error
    if size > MAX_FILE_BYTES:
        raise InvalidInput(f"{path} has over {MAX_FILE_BYTES:,} bytes, the limit. Split it up.")
    return data
