"""How many tokens the parts of a message take. Where it cannot be known, it errs high."""

import functools
import io
import json
import logging
import threading
from collections.abc import Callable

from lossless_memory.messages.formats import media
from lossless_memory.messages.formats.neutral import (
    Attachment,
    Call,
    Opaque,
    Part,
    Result,
    Text,
    Thinking,
    words,
)
from lossless_memory.protocols import CountTokens

FRAMING_TOKENS = 4  # What a chat template puts around a message, a call or a result.

_IMAGE_TOKENS = 1_600  # Most models scale an image down to about this.
_LARGE_IMAGE_TOKENS = 4_800  # Those that read high resolutions scale it down to this.
_PIXELS_PER_TOKEN = 750
_PAGE_TOKENS = 3_000  # A PDF's page is read twice: as text, and as an image.
_FILE_CHARS_PER_TOKEN = 40  # High for sound and video, which providers decode.
_ENCRYPTED_CHARS_PER_TOKEN = 4  # Four bytes of text are over five characters of base64.
_IMAGE_HEADER_CHARS = 200_000
_REMEMBERED_FILES = 1_000

_logger = logging.getLogger("lossless_memory")


def part_cost(part: Part, count: CountTokens, id_suffix: str) -> int:
    match part:
        case Text(text):
            return count(text) + _encrypted_tokens(part.block)
        case Thinking(text):
            # What is shown may be a summary, or nothing. The model reads what is encrypted.
            hidden = _encrypted_tokens(part.block, data=True)
            return max(count(text or ("" if hidden else words(part.block))), hidden)
        case Call(id, name, arguments):
            said = count(id + id_suffix) + count(name) + count(arguments)
            return FRAMING_TOKENS + said + _encrypted_tokens(part.block)
        case Result(id, parts):
            inner = sum(part_cost(part, count, id_suffix) for part in parts)
            return FRAMING_TOKENS + count(id + id_suffix) + inner
        case Attachment():
            return _attachment_cost(part, count)
    assert isinstance(part, Opaque)
    return count(json.dumps(part.block, ensure_ascii=False))


def _encrypted_tokens(value: object, key: str = "", *, data: bool = False) -> int:
    """Estimate the reasoning in a block's signatures, and with `data` under that key too."""
    if isinstance(value, dict):
        return sum(_encrypted_tokens(item, name, data=data) for name, item in value.items())
    if isinstance(value, list):
        return sum(_encrypted_tokens(item, key, data=data) for item in value)
    encrypted = key.endswith(("signature", "encrypted_content")) or (data and key == "data")
    return len(value) // _ENCRYPTED_CHARS_PER_TOKEN if encrypted and isinstance(value, str) else 0


def _attachment_cost(attachment: Attachment, count: CountTokens) -> int:
    text = media.inline_text(attachment)
    if text:
        return count(text)
    if attachment.kind == "image":
        return _image_cost(attachment)
    size = len(attachment.url or json.dumps(attachment.block)) // _FILE_CHARS_PER_TOKEN
    if media.type_of(attachment) != media.PDF:
        return max(_IMAGE_TOKENS, size)
    return _page_counter()(attachment) * _PAGE_TOKENS or max(_PAGE_TOKENS, size)


def _image_cost(attachment: Attachment) -> int:
    start = media.inline_bytes(attachment, _IMAGE_HEADER_CHARS)
    if not start:
        return _IMAGE_TOKENS
    import imagesize

    width, height = imagesize.get(io.BytesIO(start))
    if width < 0 and len(attachment.url or "") > _IMAGE_HEADER_CHARS:
        return _LARGE_IMAGE_TOKENS
    return min(max(width * height // _PIXELS_PER_TOKEN, _IMAGE_TOKENS), _LARGE_IMAGE_TOKENS)


@functools.cache
def _page_counter() -> Callable[[Attachment], int]:
    """Count each PDF's pages once. The cache has hashes, so it keeps nothing that was forgotten."""
    from cachetools import LRUCache, cached  # Importing the package loads no other.

    once = cached(LRUCache(_REMEMBERED_FILES), key=lambda pdf: hash(pdf.url), lock=threading.Lock())
    return once(_count_pages)


def _count_pages(pdf: Attachment) -> int:
    """Return 0 for a file that is elsewhere, or unreadable."""
    data = media.inline_bytes(pdf) or b""
    if b"%%EOF" not in data:
        return 0
    from pypdf import PdfReader

    try:
        return len(PdfReader(io.BytesIO(data)).pages)
    except Exception:  # A damaged file can raise anything, and the provider may still read it.
        _logger.debug("A PDF's pages could not be counted.", exc_info=True)
        return 0
