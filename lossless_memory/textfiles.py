"""Reading text files as people save them."""

import codecs
import os
from pathlib import Path

from lossless_memory.errors import InvalidInput

MAX_FILE_BYTES = 2**30

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"\x28\xb5\x2f\xfd")


def read_text(path: Path) -> str:
    """Return a Unicode file's text with "\\n" for line ends, or say why it cannot be read."""
    data = _read_bytes(path)
    if data.startswith(_ARCHIVES):
        raise InvalidInput(f"{path} is a compressed archive, not text. Unpack it first.")
    encoding = detect_encoding(data)
    try:
        return _tidy(data.decode(encoding))
    except UnicodeDecodeError as error:
        line = _tidy(data[: error.start].decode(encoding)).count("\n") + 1
        if error.end == len(data) and error.reason in ("unexpected end of data", "truncated data"):
            raise cut_off(f"{path}, line {line},") from error
        raise InvalidInput(
            f"{path}, line {line}, is not {encoding.upper()}: it has the byte "
            f"0x{data[error.start]:02X}. Save the file as text, with the encoding UTF-8."
        ) from error


def detect_encoding(data: bytes | bytearray) -> str:
    """Name the encoding of a file that begins with `data`, whether or not it has a mark."""
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # UTF-16 puts a zero beside each ASCII character, always on the same side.
    for encoding, high in (("utf-16-le", data[1:4096:2]), ("utf-16-be", data[0:4096:2])):
        if high.startswith(b"\0\0") or high.count(0) > max(2, len(high) // 8):
            return encoding
    return "utf-8"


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
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise InvalidInput(f"Cannot read {str(path)!r}: {error}. Check the path.") from error
    if size > MAX_FILE_BYTES:
        raise InvalidInput(f"{path} has over {MAX_FILE_BYTES:,} bytes, the limit. Split it up.")
    return data


def _tidy(text: str) -> str:
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
