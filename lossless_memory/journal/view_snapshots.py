"""Saving a large scope's ids, types and times, so that opening it need not read every row.

A snapshot holds no payload. The view reads those from the store when they are first asked for.
"""

import json
import logging
import sys
from array import array
from collections.abc import Iterator
from itertools import groupby

from lossless_memory.errors import StoreError
from lossless_memory.journal import saved_segments
from lossless_memory.journal.view import Columns, View
from lossless_memory.protocols import Segment, Store

PRODUCER = "view/1"
BLOCK = 4096

_log = logging.getLogger(__name__)


class _Saved(set[int]):
    """Attached to a view: the first `seq` of each block that the store is known to hold."""

    listed_at = 0  # The journal's head at that time.
    complete_until = 0

    def on_forget(self, seq: int, tombstone_seq: int) -> None:
        """A purge drops the block of each forgotten row, so that block must be saved again."""
        if tombstone_seq > self.listed_at:
            self.discard(saved_segments.block_of(seq, BLOCK).start)
        self.complete_until = 0


def load(store: Store, view: View, head: int) -> Iterator[tuple[int, Columns]]:
    """Yield the first `seq` and the columns of each saved block that lies before `head`."""
    saved = view.attach(_Saved, _Saved)
    saved.listed_at = head
    try:
        segments = list(store.segments(view.scope, PRODUCER)) if head > BLOCK else []
    except StoreError as error:
        _log.warning("The scope's snapshots could not be read, so its rows are: %s", error)
        return
    for segment in segments:
        parts = saved_segments.unseal(segment) if segment.last < head else None
        if parts:
            saved.add(segment.first)
            ids, types = json.loads(bytes(parts[0]))
            at, recorded_at = (_little_endian(array("q", bytes(part))) for part in parts[1:])
            yield segment.first, Columns(ids, types, at, recorded_at)


def take_unsaved(view: View) -> Segment | None:
    """Return the snapshot of a full block that the store lacks, and count it as saved."""
    saved = view.attach(_Saved, _Saved)
    while saved.complete_until + BLOCK <= view.head:
        rows = slice(saved.complete_until + 1, saved.complete_until + BLOCK + 1)
        saved.complete_until += BLOCK
        if rows.start not in saved:
            saved.add(rows.start)
            types = [(type, len(list(run))) for type, run in groupby(view.types[rows])]
            parts = [json.dumps([view.ids[rows], types]).encode()]
            parts += [_little_endian(each[rows]).tobytes() for each in (view.at, view.recorded_at)]
            return saved_segments.seal(PRODUCER, range(rows.start, rows.stop), view.head, parts)
    return None


def _little_endian(values: "array[int]") -> "array[int]":
    if sys.byteorder == "big":
        values.byteswap()
    return values
