"""A message as pieces that stay the same in every format, for knowing it again once forgotten.

A piece is one part of the message, without whitespace. A tombstone keeps each piece's length and
fingerprint, which is enough to find the piece inside a longer text.
"""

import json

from lossless_memory.messages import formats
from lossless_memory.messages.formats import call_ids
from lossless_memory.messages.formats.neutral import (
    Attachment,
    Call,
    Json,
    Part,
    Result,
    Text,
    Thinking,
    arguments_object,
    part_text,
)
from lossless_memory.messages.formats.text import well_formed
from lossless_memory.text import sameness

_ID_START = 20  # Characters. A format that shortens a call's id keeps these.


def pieces(raw: Json) -> list[str]:
    """Return the pieces of a message, and those that another format makes of its odd parts."""
    message = formats.read(raw)
    found = [piece(part) for part in message.said]
    if not all(map(_is_portable, message.said)):
        for name in formats.JSON_FORMATS:
            for rendered in formats.named(name).render([message]):
                shown = map(piece, formats.read(rendered).said)
                found += [each for each in shown if each not in found]
    return [each for each in found if each]


def piece(part: Part) -> str:
    match part:
        case Text(text):
            return squeezed(text)
        case Call(id, name):
            arguments = json.dumps(arguments_object(part), sort_keys=True)
            return squeezed(_id_start(id) + call_ids.safe(name) + arguments)
        case Result(call_id):
            return squeezed(_id_start(call_id) + part_text(part))
        case Attachment(url=str(url)):
            return url
    return squeezed(part_text(part))


def squeezed(text: str) -> str:
    """Return a text without whitespace, and without the escaping of our tags."""
    return sameness.ignoring_whitespace(well_formed(text).replace("&lt;", "<"))


def _id_start(id: str) -> str:
    return call_ids.safe(call_ids.original_ids(id))[:_ID_START]


def _is_portable(part: Part) -> bool:
    """Tell whether every format that shows this part shows it as the same piece."""
    if isinstance(part, Result):
        is_text = bool(part_text(part).strip()) and all(type(each) is Text for each in part.parts)
        return is_text and not (part.failed or part.late)
    return isinstance(part, Text | Call | Thinking)
