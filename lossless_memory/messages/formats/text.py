"""Make text safe to show to a model, an index or a terminal."""

import re
import string

_DATA_URL = re.compile(r"data:([\w.+-]{1,40}/[\w.+-]{1,80})[\w;=-]{0,60};base64,[\w+/=%\\-]{16,}")
# One long run, or the equal lines of MIME and PEM. The look-behind keeps the scan linear.
_BASE64 = re.compile(
    r"(?<![\w+/-])(?:(?:[\w+/]{60,76}(?:\r?\n|\\n)){4,}[\w+/]*|[\w+/-]{256,})={0,2}", re.ASCII
)
# Either needs 60 characters of its alphabet in a row, which are far quicker to look for.
_ALPHABET = f"{string.ascii_letters}{string.digits}_+/-".encode()
_MARK_ALPHABET = bytes.maketrans(_ALPHABET, b"a" * len(_ALPHABET))
_RUN = b"a" * 60


def without_base64(text: str) -> str:
    """Replace data URLs and bare base64 with a label, so that no model or index reads them."""
    if ";base64," in text:
        text = _DATA_URL.sub(lambda found: f"[{found[1]} data]", text)
    if len(text) < 256 or _RUN not in text.encode("ascii", "replace").translate(_MARK_ALPHABET):
        return text
    return _BASE64.sub(_label_base64, text)


def _label_base64(found: re.Match[str]) -> str:
    # A ruler, a number or a DNA sequence is text. Encoded bytes mix cases, or are very long.
    run = found[0]
    mixed = not (run.islower() or run.isupper() or run.lower() == run.upper())
    return "[base64 data]" if mixed or len(run) > 20_000 else run


def well_formed(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot carry to a model, a file or a terminal."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
