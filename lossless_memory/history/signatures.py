"""Comparing a message with a stored one, though its secrets were replaced or our tags escaped."""

from collections.abc import Iterator
from functools import cached_property

from lossless_memory.history import markup
from lossless_memory.messages import content, formats
from lossless_memory.messages.formats.neutral import Json
from lossless_memory.messages.redaction import redact
from lossless_memory.messages.redaction.values import MARKER_START


class Signatures:
    """The signatures under which a message may be stored: as it was given, or redacted.

    Iterating yields the likeliest first, and redacts only when those were not enough. `in_stream`
    is a chunk as it is redacted together with its neighbours.
    """

    def __init__(self, raw: Json, in_stream: Json | None = None) -> None:
        self._raw = raw
        self._in_stream = in_stream
        self.message = formats.read(raw)
        self.given = content.neutral_signature(self.message)

    def __iter__(self) -> Iterator[str]:
        unescaped = markup.unescape(self.given)
        yield unescaped
        if self.given != unescaped:
            yield self.given
        if self.redacted != self.given:
            yield markup.unescape(self.redacted)
        if self._in_stream is not None:
            yield of_stored(self._in_stream)

    @cached_property
    def redacted(self) -> str:
        raw, found = redact(self._raw)
        return content.signature(raw) if found else self.given


def of_stored(raw: Json) -> str:
    """Return a stored message's signature. If older rules redacted it, today's are applied too."""
    signatures = Signatures(raw)
    was_redacted = MARKER_START in signatures.given
    return markup.unescape(signatures.redacted if was_redacted else signatures.given)
