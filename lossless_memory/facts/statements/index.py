"""A sketch of each message that the user typed, kept up to date and saved for the next process."""

import functools
import zlib
from collections.abc import Container, Iterable

import numpy as np
from cachetools import LRUCache

from lossless_memory.facts.statements import reading
from lossless_memory.facts.statements.reading import Reading
from lossless_memory.facts.statements.sketch import SKETCH, Sketches, sketch
from lossless_memory.journal import saved_segments
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.protocols import Segment, Store
from lossless_memory.text.classifier.model import file_of

_VERSION = 5  # Raise it when a sketch is made another way. A new classifier is noticed by itself.
_SEGMENT_ROWS = 500
_HURRIED_SEGMENTS = 30  # The most that a turn waits for.
_KEPT_BYTES = 4_000_000


class StatementIndex:
    """The sketches of a view's messages, in journal order.

    Saved segments hold sketches and no text, so a new process reads only the messages it shows.
    A caller in a `hurry` reads the newest part of a long backlog, and leaves the rest `unread`.
    """

    def __init__(self) -> None:
        self._rows: Sketches = np.zeros(0, SKETCH)
        self._size = self._scanned = self._segments_read = 0
        self._put_off: list[range] = []
        self._saved: dict[int, tuple[int, Sketches]] | None = None
        self._readings: LRUCache[int, Reading] = LRUCache(_KEPT_BYTES, _cost)

    @classmethod
    def catch_up(cls, journal: Journal, *, hurry: bool = False) -> None:
        """Read a long backlog a segment at a time, letting other threads in between."""
        while cls.read_segment(journal, hurry=hurry):
            pass

    @classmethod
    def read_segment(cls, journal: Journal, *, hurry: bool = False) -> bool:
        """Read on by one segment at most, and save it if it is full. Tell whether it was."""
        with journal.read() as view:
            segment = view.attach(cls, cls)._advance(journal.store, view, hurry)
        if segment:
            journal.save_segment(segment)
        return segment is not None

    @classmethod
    def of(cls, store: Store, view: View, *, hurry: bool = True) -> "StatementIndex":
        index = view.attach(cls, cls)
        while index._advance(store, view, hurry):
            pass
        return index

    @property
    def sketches(self) -> Sketches:
        return self._rows[: self._size]

    @property
    def unread(self) -> int:
        """How many of the older rows were put off."""
        return len(self._put_off) * _SEGMENT_ROWS

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes + int(self._readings.currsize)

    def lacks_only(self, view: View, ids: Container[str]) -> bool:
        """Tell whether these are all the messages that a caller in a hurry would still read."""
        new = view.seqs(Message.type, after=self._scanned)
        return not self._put_off and all(view.ids[seq] in ids for seq in new)

    def on_forget(self, seq: int, tombstone_seq: int) -> None:
        """Drop the row's sketch alone, since reading all the others again would take long."""
        self._readings.pop(seq, None)
        self._saved = None
        if seq in self.sketches["seq"]:
            self._rows = self.sketches[self.sketches["seq"] != seq]
            self._size -= 1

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

    def _advance(self, store: Store, view: View, hurry: bool) -> Segment | None:
        """Read on until the head, or until a new segment is full. Return that segment."""
        while self._scanned < view.head:
            rows = saved_segments.block_of(self._scanned + 1, _SEGMENT_ROWS)
            if rows[-1] <= view.head and self._load(store, view, rows):
                continue
            last = min(rows[-1], view.head)
            is_old = view.head - last >= _HURRIED_SEGMENTS * _SEGMENT_ROWS
            if is_old and self._scanned < rows.start:
                self._put_off.append(rows)
                self._scanned = last
                continue
            self._add(self._read(view, range(self._scanned + 1, last + 1)))
            self._scanned = last
            if last == rows[-1]:
                return self._seal(view, rows, self.sketches[self.sketches["seq"] >= rows.start])
        if not self._put_off or (hurry and self._segments_read >= _HURRIED_SEGMENTS):
            return None
        return self._read_put_off(view)

    def _read_put_off(self, view: View) -> Segment:
        """Read the newest segment that was put off, and put its sketches in their place."""
        rows = self._put_off[-1]
        found = self._read(view, rows)
        place = np.searchsorted(self.sketches["seq"], rows.start)
        self._rows = np.insert(self.sketches, place, found)
        self._size = len(self._rows)
        self._put_off.pop()
        return self._seal(view, rows, found)

    def _seal(self, view: View, rows: range, sketches: Sketches) -> Segment:
        self._segments_read += 1
        return saved_segments.seal(_producer(), rows, view.head, [sketches.tobytes()])

    def _load(self, store: Store, view: View, rows: range) -> bool:
        """Take in the rest of these rows from their saved segment, if there is one."""
        if self._saved is None:
            self._saved = {
                saved.start: (saved[-1], np.frombuffer(parts[0], SKETCH))
                for saved, parts in saved_segments.load(store, view, _producer(), rows.start - 1)
            }
        last, sketches = self._saved.pop(rows.start, (0, self.sketches))
        if last == rows[-1]:
            self._add(sketches[sketches["seq"] > self._scanned])
            self._scanned = last
        return last == rows[-1]

    def _read(self, view: View, seqs: range) -> Sketches:
        stored = [seq for seq in seqs if view.types[seq] == Message.type]
        messages = {
            seq: message
            for seq, message in zip(stored, view.records(stored), strict=True)
            if isinstance(message, Message) and message.author == "user"
        }
        readings = dict(zip(messages, reading.read(messages.values()), strict=True))
        found = [sketch(seq, each) for seq, each in self._keep(readings).items() if each.sentences]
        return np.frombuffer(b"".join(each.tobytes() for each in found), SKETCH)

    def _add(self, sketches: Sketches) -> None:
        size = self._size + len(sketches)
        if size > len(self._rows):
            old, self._rows = self.sketches, np.zeros(2 * size, SKETCH)
            self._rows[: self._size].view(np.uint8)[:] = old.view(np.uint8)
        # As bytes, since numpy copies records a field at a time.
        self._rows[self._size : size].view(np.uint8)[:] = sketches.view(np.uint8)
        self._size = size


@functools.cache
def _producer() -> str:
    return f"statements/{_VERSION}-{zlib.crc32(file_of(reading.JOB).read_bytes()):08x}"


def _cost(each: Reading) -> int:
    """Estimate a reading's size in bytes. A sentence's labels take most of it."""
    return len(each.text) + 1_500 * len(each.sentences)
