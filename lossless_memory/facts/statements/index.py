"""A sketch of each message that the user typed, kept up to date and saved for the next process."""

import functools
import zlib
from bisect import bisect_left
from collections.abc import Container, Iterable
from contextlib import AbstractContextManager
from typing import Self

import numpy as np
from cachetools import LRUCache

from lossless_memory.facts.statements import reading
from lossless_memory.facts.statements.reading import Reading
from lossless_memory.facts.statements.sketch import SKETCH, Sketches, sketch
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.segmented_index import SegmentedIndex
from lossless_memory.journal.view import View
from lossless_memory.text.classifier.model import file_of

_VERSION = 5  # Raise it when a sketch is made another way. A new classifier is noticed by itself.
_SEGMENT_ROWS = 500
_HURRIED_SEGMENTS = 30  # The most that a turn waits for.
_KEPT_BYTES = 4_000_000
_OPAQUE = np.dtype((np.void, SKETCH.itemsize))  # numpy copies this whole, and a sketch by fields.


class StatementIndex(SegmentedIndex):
    """The sketches of a view's messages, in journal order.

    Saved segments hold sketches and no text, so a new process reads only the messages it shows.
    """

    def __init__(self) -> None:
        super().__init__(_producer(), _SEGMENT_ROWS)
        self._buffer, self._size = np.zeros(0, _OPAQUE), 0
        self._forgotten: list[int] = []
        self._readings: LRUCache[int, Reading] = LRUCache(_KEPT_BYTES, _cost)

    @classmethod
    def read(
        cls, journal: Journal, *, hurry: bool = False
    ) -> AbstractContextManager[tuple[View, Self]]:
        """Hold the view with its index. A `hurry` leaves the start of a long backlog `unread`."""
        return cls._caught_up(journal, lambda index, view: not hurry or index._is_urgent(view))

    @classmethod
    def catch_up(cls, journal: Journal) -> None:
        with cls.read(journal):
            pass

    @property
    def sketches(self) -> Sketches:
        if self._forgotten:
            held = self._buffer[: self._size]
            self._buffer = held[~np.isin(held.view(SKETCH)["seq"], self._forgotten)]
            self._size, self._forgotten = len(self._buffer), []
        return self._buffer[: self._size].view(SKETCH)

    @property
    def unread(self) -> int:
        """How many rows are in the backlog."""
        return len(self._backlog) * _SEGMENT_ROWS

    @property
    def nbytes(self) -> int:
        return self._buffer.nbytes + int(self._readings.currsize)

    def lacks_only(self, view: View, ids: Container[str]) -> bool:
        """Tell whether every message that is yet to be read is one of these."""
        new = view.seqs(Message.type, after=self._scanned)
        return not self._backlog and all(view.ids[seq] in ids for seq in new)

    def on_forget(self, seq: int, tombstone_seq: int) -> None:
        """Drop the row's sketch alone, since reading all the others again would take long."""
        self._readings.pop(seq, None)
        self._forgotten.append(seq)

    def readings(self, view: View, seqs: Iterable[int]) -> dict[int, Reading]:
        """Return the reading of each of these messages."""
        wanted = list(seqs)
        found = {seq: self._readings[seq] for seq in wanted if seq in self._readings}
        missing = [seq for seq in wanted if seq not in found]
        messages = (each for each in view.records(missing) if isinstance(each, Message))
        if missing:
            found |= self._keep(dict(zip(missing, reading.read(messages), strict=True)))
        return found

    def _keep(self, readings: dict[int, Reading]) -> dict[int, Reading]:
        self._readings.update({s: r for s, r in readings.items() if _cost(r) <= _KEPT_BYTES})
        return readings

    def _is_urgent(self, view: View) -> bool:
        """Tell whether a turn waits for the next block: a recent one, or a process's first few."""
        is_recent = view.head - self._backlog[-1][-1] < _HURRIED_SEGMENTS * _SEGMENT_ROWS
        return is_recent or self._blocks_read < _HURRIED_SEGMENTS

    def _read(self, view: View, rows: range) -> None:
        stored = [seq for seq in rows if view.types[seq] == Message.type]
        messages = {
            seq: message
            for seq, message in zip(stored, view.records(stored), strict=True)
            if isinstance(message, Message) and message.author == "user"
        }
        readings = dict(zip(messages, reading.read(messages.values()), strict=True))
        found = [sketch(seq, each) for seq, each in self._keep(readings).items() if each.sentences]
        self._restore(rows, memoryview(b"".join(each.tobytes() for each in found)))

    def _dump(self, block: range) -> bytes:
        return self.sketches[self._place_of(block.start) : self._place_of(block.stop)].tobytes()

    def _restore(self, block: range, data: memoryview) -> None:
        new = np.frombuffer(data, _OPAQUE)
        start = self._place_of(block.start)
        stop, size = start + len(new), self._size + len(new)
        if size > len(self._buffer):
            self._buffer = np.concatenate([self._buffer[: self._size], np.zeros(size, _OPAQUE)])
        self._buffer[stop:size] = self._buffer[start : self._size]
        self._buffer[start:stop] = new
        self._size = size

    def _place_of(self, seq: int) -> int:
        # numpy's own search would first copy the column.
        return bisect_left(self.sketches["seq"], seq)


@functools.cache
def _producer() -> str:
    return f"statements/{_VERSION}-{zlib.crc32(file_of(reading.JOB).read_bytes()):08x}"


def _cost(each: Reading) -> int:
    """Estimate a reading's size in bytes. A sentence's labels take most of it."""
    return len(each.text) + 1_500 * len(each.sentences)
