"""Saving what was derived from a scope's rows, so that a reopen need not derive it again.

A segment is only ever a shortcut. One that is damaged, or that holds something forgotten, is not
loaded, and failing to load or save one fails nothing else.
"""

from __future__ import annotations

import logging
import struct
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

import attrs

from lossless_memory.errors import StoreError
from lossless_memory.journal.view import View
from lossless_memory.protocols import Segment, Store

if TYPE_CHECKING:
    from lossless_memory.journal.journal import Journal

_log = logging.getLogger(__name__)
_SIZE = struct.Struct("<Q")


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
            if stale:
                leaked += stale
            elif segment.head <= view.head and (parts := unseal(segment)) is not None:
                yield range(segment.first, segment.last + 1), parts
        if leaked:  # Its writer died between saving it and checking it.
            store.purge(view.scope, leaked)
    except StoreError as error:
        _log.warning("The saved index could not be read, and is being rebuilt: %s", error)


def save(journal: Journal, segment: Segment) -> bool:
    """Store a segment, and tell whether that worked. Call it outside `Journal.read`."""
    try:
        with journal.read(fresh=True):  # Raises if the store was replaced, and its rows differ.
            pass
        journal.store.save_segment(journal.scope, segment)
        purge_again(journal, range(segment.first, segment.last + 1), segment.head)
    except (StoreError, OSError) as error:
        _log.warning("The index could not be saved, and will be rebuilt when needed: %s", error)
        return False
    return True


def purge_again(journal: Journal, rows: range, head: int) -> None:
    """Undo a save of data from `rows`, read at `head`, if one of them was forgotten since.

    That forget's own purge may have run before the save. If its tombstone comes after this check,
    so does its purge.
    """
    with journal.read(fresh=True) as view:
        newer = takewhile(lambda pair: pair[1] > head, reversed(view.erased.items()))
        leaked = [seq for seq, _ in newer if seq in rows]
    if leaked:
        journal.store.purge(journal.scope, leaked)


def _checksum(segment: Segment, body: bytes | memoryview) -> bytes:
    header = f"{segment.producer} {segment.first} {segment.last} {segment.head}"
    return _SIZE.pack(zlib.crc32(body, zlib.crc32(header.encode())))
