"""An index that is slow to derive, so it is read in blocks of rows, and each block is saved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from lossless_memory.journal import saved_segments
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.view import View
from lossless_memory.protocols import Segment, Store


class SegmentedIndex(ABC):
    """Reads a view's rows, and saves each full block as a segment for the next process.

    Whole blocks that nobody has saved are the backlog, which is read newest first. Rows are read
    only through a journal, a block at a time, so that other threads get the view in between.
    """

    def __init__(self, producer: str, block_rows: int) -> None:
        self._producer, self._block_rows = producer, block_rows
        self._backlog: list[range] = []
        self._scanned = 0  # Each row up to this one is read, or else in the backlog.
        self._blocks_read = 0

    @classmethod
    def of(cls, view: View) -> Self:
        """Return a view's index, as far as it has been read."""
        create: Callable[..., Self] = cls
        return view.attach(cls, create)

    @classmethod
    def read_segment(cls, journal: Journal) -> bool:
        """Read and save one block at most. Tell whether there was one."""
        with journal.read() as view:
            segment = cls.of(view)._advance(journal.store, view, lambda *_: True)
        if segment:
            journal.save_segment(segment)
        return segment is not None

    @classmethod
    @contextmanager
    def _caught_up(
        cls, journal: Journal, wanted: Callable[[Self, View], bool]
    ) -> Iterator[tuple[View, Self]]:
        """Hold the view, with its index read to the head, and as much backlog as is `wanted`."""
        while True:
            with journal.read() as view:
                index = cls.of(view)
                segment = index._advance(journal.store, view, wanted)
                if segment is None:
                    yield view, index
                    return
            journal.save_segment(segment)

    @abstractmethod
    def _read(self, view: View, rows: range) -> None:
        """Take in a whole block, or the next rows of the last one."""

    @abstractmethod
    def _dump(self, block: range) -> bytes:
        """Return what was read of a block."""

    @abstractmethod
    def _restore(self, block: range, data: memoryview) -> None:
        """Take in a block from what `_dump` returned."""

    def _put_off(self, view: View, block: range) -> None:
        self._backlog.append(block)

    def _advance(
        self, store: Store, view: View, wanted: Callable[[Self, View], bool]
    ) -> Segment | None:
        """Read on until a block is complete, and return its segment."""
        if view.head - self._scanned >= self._block_rows and self._scanned % self._block_rows == 0:
            self._skip_whole_blocks(store, view)
        if self._scanned < view.head:
            block = saved_segments.block_of(self._scanned + 1, self._block_rows)
            rows = range(self._scanned + 1, min(block.stop, view.head + 1))
            self._read(view, rows)
            self._scanned = rows[-1]
            if rows.stop == block.stop:
                return self._seal(view, block)
        if not self._backlog or not wanted(self, view):
            return None
        self._read(view, self._backlog[-1])
        return self._seal(view, self._backlog.pop())

    def _skip_whole_blocks(self, store: Store, view: View) -> None:
        """Restore each that is saved, and put off the others."""
        saved = dict(saved_segments.load(store, view, self._producer, self._scanned))
        while view.head - self._scanned >= self._block_rows:
            block = saved_segments.block_of(self._scanned + 1, self._block_rows)
            if block in saved:
                self._restore(block, saved.pop(block)[0])
            else:
                self._put_off(view, block)
            self._scanned = block[-1]

    def _seal(self, view: View, block: range) -> Segment:
        self._blocks_read += 1
        return saved_segments.seal(self._producer, block, view.head, [self._dump(block)])
