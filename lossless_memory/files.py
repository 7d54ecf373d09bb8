"""Reading text files as people save them."""

import codecs
from pathlib import Path

from lossless_memory.errors import InvalidInput


def read_text(path: Path) -> str:
    """Return a UTF-8 or UTF-16 file's text, or say why it cannot be read."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{path}, line {line}, is not UTF-8. Save the file as UTF-8.") from error
