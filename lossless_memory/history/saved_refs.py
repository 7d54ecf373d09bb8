"""Saving where each message belongs, so that reopening a large scope need not decode them all.

A saved block holds ids and conversations' names, and nothing that was said.
"""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lossless_memory.journal import saved_segments
from lossless_memory.journal.view import View
from lossless_memory.protocols import Segment, Store

PRODUCER = "conversations/1"
BLOCK = 4096


class Places(NamedTuple):
    """The messages of a block of rows, as columns in journal order."""

    seqs: Sequence[int]
    conversations: Sequence[str]
    parents: Sequence[str | None]
    external_ids: Sequence[str | None]
    system: Sequence[bool]


def block_of(seq: int) -> range:
    return saved_segments.block_of(seq, BLOCK)


def seal(view: View, places: Places) -> Segment:
    data = json.dumps(places, separators=(",", ":")).encode()
    return saved_segments.seal(PRODUCER, block_of(places.seqs[0]), view.head, [data])


def load(store: Store, view: View) -> Iterator[tuple[range, Places]]:
    if view.head >= BLOCK:
        for rows, parts in saved_segments.load(store, view, PRODUCER):
            yield rows, Places(*json.loads(bytes(parts[0])))
