"""Segments: what was derived from a scope's rows, saved so that a reopen need not derive it again.

A segment is only ever a shortcut. One that is damaged, or that holds something forgotten, is not
loaded, and failing to load one fails nothing else. `Journal.save_segment` stores them.
"""

import logging
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import attrs

from lossless_memory.errors import StoreError
from lossless_memory.journal.view import View
from lossless_memory.protocols import Segment, Store

_log = logging.getLogger(__name__)
_SIZE = struct.Struct("<Q")


def block_of(seq: int, size: int) -> range:
    """Return the block that holds a row, when the journal is cut into blocks of `size` rows."""
    first = seq - (seq - 1) % size
    return range(first, first + size)


def seal(producer: str, rows: range, head: int, parts: Sequence[bytes]) -> Segment:
    """Return a segment that holds these parts under a checksum."""
    body = b"".join(data for part in parts for data in (_SIZE.pack(len(part)), part))
    segment = Segment(producer=producer, first=rows[0], last=rows[-1], head=head, data=b"")
    return attrs.evolve(segment, data=_checksum(segment, body) + body)


def unseal(segment: Segment) -> list[memoryview] | None:
    """Return a segment's parts, or None if it is damaged."""
    body = memoryview(segment.data)[_SIZE.size :]
    if segment.data[: _SIZE.size] != _checksum(segment, body):
        return None
    parts = []
    while body:
        end = _SIZE.size + _SIZE.unpack_from(body)[0]
        parts.append(body[_SIZE.size : end])
        body = body[end:]
    return parts


def load(
    store: Store, view: View, producer: str, after: int = 0
) -> Iterator[tuple[range, list[memoryview]]]:
    """Yield the rows and parts of each segment that agrees with the view, in order."""
    forgotten = sorted(view.erased)
    leaked: list[int] = []
    try:
        for segment in store.segments(view.scope, producer, after):
            spanned = forgotten[
                bisect_left(forgotten, segment.first) : bisect_right(forgotten, segment.last)
            ]
            stale = [seq for seq in spanned if view.erased[seq] > segment.head]
            leaked += stale
            parts = None if stale or segment.head > view.head else unseal(segment)
            if parts is not None:
                yield range(segment.first, segment.last + 1), parts
        if leaked:  # Its writer died between saving it and checking it.
            store.purge(view.scope, leaked)
    except StoreError as error:
        _log.warning("The saved index could not be read, and is being rebuilt: %s", error)


def _checksum(segment: Segment, body: bytes | memoryview) -> bytes:
    header = f"{segment.producer} {segment.first} {segment.last} {segment.head}"
    return _SIZE.pack(zlib.crc32(body, zlib.crc32(header.encode())))
