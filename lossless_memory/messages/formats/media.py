"""Images, sounds and files inside messages, which travel between formats as URLs."""

import base64
import binascii
import mimetypes
import re

from lossless_memory.messages.formats.neutral import Attachment, as_text

PDF = "application/pdf"

_IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_INLINE = re.compile(r"data:([^;,]+)[^,]*;base64,")
_USUAL_TYPES = {"image": "image/jpeg", "audio": "audio/mpeg", "video": "video/mp4"}


def data_url(media_type: object, data: object) -> str:
    """Return a data URL in standard base64. Pydantic writes the URL-safe alphabet."""
    return f"data:{media_type};base64,{as_text(data).replace('-', '+').replace('_', '/')}"


def kind_of(media_type: object) -> str:
    kind = as_text(media_type).partition("/")[0]
    return kind if kind in _USUAL_TYPES else "file"


def inline_data(attachment: Attachment) -> str | None:
    """Return the base64 of an attachment that is inside its message."""
    url = attachment.url or ""
    found = _INLINE.match(url)
    return url[found.end() :] if found else None


def inline_bytes(attachment: Attachment, characters: int | None = None) -> bytes | None:
    """Decode an attachment that is inside its message, or only its first `characters`."""
    data = inline_data(attachment)
    try:
        return None if data is None else base64.b64decode(data[:characters] + "==")
    except (binascii.Error, ValueError):
        return None


def inline_text(attachment: Attachment) -> str:
    """Return the words of a text file that is inside its message. Anything else has none."""
    if not type_of(attachment).startswith("text/"):
        return ""
    return (inline_bytes(attachment) or b"").decode(errors="replace")


def type_of(attachment: Attachment) -> str:
    """Return the media type, guessed from the address for an attachment that is elsewhere."""
    url = attachment.url or ""
    found = _INLINE.match(url)
    if found:
        return found[1]
    guess = mimetypes.guess_type(url.partition("?")[0])[0]
    if guess and kind_of(guess) == kind_of(f"{attachment.kind}/"):
        return guess
    return _USUAL_TYPES.get(attachment.kind, PDF)


def is_common(attachment: Attachment) -> bool:
    """Tell whether every provider reads this kind of attachment."""
    return type_of(attachment) in (*_IMAGE_TYPES, PDF)
