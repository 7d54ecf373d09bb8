"""The text and the identity of a stored message, whichever format it is in."""

import hashlib
import json
from collections.abc import Sequence

from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import (
    Attachment,
    Call,
    Json,
    NeutralMessage,
    Opaque,
    Part,
    Result,
    Text,
    Thinking,
)
from lossless_memory.messages.formats.text import well_formed, without_base64

__all__ = ["Json", "fingerprint", "parts", "readable", "signature", "well_formed", "without_base64"]


def parts(message: Json) -> Sequence[Part]:
    return formats.read(message).said


def readable(message: Json) -> str:
    """Return a message's words, tool calls included, with binary data left out."""
    if formats.is_plain(message):  # A shortcut, since each hit of each recall asks for this.
        return without_base64(message["content"])
    return formats.detect(message).text(message)


def signature(message: Json) -> str:
    """Return what stays the same when a host stores, reloads and resends a message.

    Cache marks, nulls, outer whitespace, unknown keys and reasoning are no part of it.
    """
    return neutral_signature(formats.read(message))


def neutral_signature(message: NeutralMessage) -> str:
    said = [part for part in message.said if not isinstance(part, Thinking)] or message.parts
    return "\n".join([message.role, *filter(None, map(part_signature, said))])


def part_signature(part: Part) -> str:
    """Return one part's share of a message's `signature`."""
    match part:
        case Text(text):
            return well_formed(text).strip()
        case Call(id, name, arguments):
            return f"\0call {id} {name} {_canonical(arguments)}"
        case Result(call_id, inner):
            return "\n".join([f"\0result {call_id}", *filter(None, map(part_signature, inner))])
        # A block without a type may hold other parts too, and the time at which it was built.
        case Attachment(kind, url) if "type" not in part.block:
            return f"\0{kind} {url}"
        case Opaque(text) | Thinking(text) if "type" not in part.block:
            return text
        case _:
            kept = {k: v for k, v in part.block.items() if v is not None and k != "cache_control"}
            return "\0block " + json.dumps(kept, sort_keys=True)


def _canonical(arguments: str) -> str:
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments.strip()


def fingerprint(signature: str, *, salt: str) -> str:
    """Return 32 salted bits: enough to know a forgotten message again, too few to rebuild it."""
    data = signature.encode("utf-8", "surrogatepass")
    return hashlib.blake2b(data, digest_size=4, key=salt.encode()[:64]).hexdigest()
