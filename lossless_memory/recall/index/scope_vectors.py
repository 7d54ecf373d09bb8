"""Which of a scope's passages have their vector, and which of those are saved.

New vectors are saved soon, as a small segment, so that no other process and no later open has to
embed them again. The small segments of a block of `seq` numbers are then merged into one.
"""

import time
from collections import defaultdict
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from lossless_memory.backend import Segment, Store
from lossless_memory.journal import saved_segments
from lossless_memory.journal.view import View
from lossless_memory.recall.index import vectors
from lossless_memory.recall.index.arrays import NO_ROWS, Floats, Ints
from lossless_memory.recall.index.embedding import VectorSpace
from lossless_memory.recall.index.passage_table import PassageTable
from lossless_memory.recall.index.segment_format import PRODUCER, VERSION
from lossless_memory.recall.index.traits import PassageTrait

_BLOCK = 512
_SEGMENTS_TO_MERGE = 16
_RETRY_SECONDS = 30.0
_LOAD_PAUSE = 20  # Times as long as the last load took. It matters only during a long backlog.


class ScopeVectors:
    """Use it only inside `Journal.read`."""

    def __init__(self, store: Store, table: PassageTable) -> None:
        self.matrix: vectors.Vectors | None = None
        self.unsaved: set[int] = set()
        """The rows whose vectors were made here and are not in the store."""
        self.unsaved_since = 0.0
        self.searched = False
        """Whether the store was ever searched for saved vectors."""
        self._store, self._table = store, table
        self._space = VectorSpace("")
        self._missing, self._checked_rows = NO_ROWS, 0
        self._refused: dict[int, float] = {}
        self._segments: defaultdict[int, set[range]] = defaultdict(set)
        self._saved_blocks: set[int] = set()
        self._next_load = 0.0

    def missing(self) -> Ints:
        """Return the rows that lack their vector, in order."""
        size = self._table.size
        if self._checked_rows < size:
            wanted = self._table.traits[self._checked_rows : size] & PassageTrait.EMBEDDED
            new = np.flatnonzero(wanted) + self._checked_rows
            self._missing, self._checked_rows = np.concatenate([self._missing, new]), size
        if self.matrix and len(self._missing):
            self._missing = self._missing[~self.matrix.filled.take(self._missing)]
        return self._missing

    def to_embed(self) -> Ints:
        """Return the missing rows, without those that the embedder refused a moment ago."""
        if not self._refused:
            return self.missing()
        now = time.monotonic()
        self._refused = {row: until for row, until in self._refused.items() if until > now}
        return np.setdiff1d(self.missing(), list(self._refused), assume_unique=True)

    def use_space(self, space: VectorSpace) -> None:
        """Drop any vectors that turn out to be another embedder's."""
        old, self._space = self._space, space
        probe = old.probe_vector
        if self.matrix and old is not space and not space.accepts(self.matrix.dimension, probe):
            self.matrix, self._missing, self._checked_rows, self._next_load = None, NO_ROWS, 0, 0.0
            self.unsaved.clear()

    def load(self, view: View, rows: Ints) -> None:
        """Look for the vectors of these rows among the saved ones."""
        started, self.searched = time.monotonic(), True
        after = int(self._table.seq[rows[0]]) - 1
        if started < self._next_load and view.head - after > _BLOCK:
            return
        for seqs, parts in saved_segments.load(self._store, view, self._producer, after):
            offsets, values, scales = vectors.load(parts)
            fits = not self.matrix or self.matrix.dimension == values.shape[1]
            if fits and self._space.accepts(values.shape[1], np.frombuffer(parts[3], "<f4")):
                self._put(offsets + self._table.rows(seqs).start, values, scales)
                self._note_segment(seqs)
        self._next_load = started + _LOAD_PAUSE * (time.monotonic() - started)

    def fill(self, rows: Ints, embedded: dict[int, Floats]) -> None:
        """Take new vectors, keyed by their position in `rows`. The other rows were refused."""
        done = rows[list(embedded)]
        if embedded:
            self._put(done, *vectors.quantise(np.array(list(embedded.values()))))
            self._mark_unsaved(done)
        refused = set(rows.tolist()).difference(done.tolist())
        self._refused |= dict.fromkeys(refused, time.monotonic() + _RETRY_SECONDS)

    def retry_refused(self) -> None:
        self._refused.clear()

    def inherit(self, old: "ScopeVectors", gone: Collection[int]) -> None:
        """Copy the vectors that survive a forget of the records with these `seq` numbers."""
        if not old.matrix:
            return
        self._space = old._space
        kept = np.flatnonzero(~np.isin(old._table.seq[: old._table.size], list(gone)))
        rows = np.flatnonzero(old.matrix.filled[kept])
        for part in np.array_split(rows, len(rows) // 2**14 + 1):
            self._put(part, old.matrix.values[kept[part]], old.matrix.scales[kept[part]])
        purged = np.isin(_block(self._table.seq[rows]), _block(np.array(list(gone))))
        self._mark_unsaved(rows[purged | np.isin(kept[rows], list(old.unsaved))])

    def take_unsaved(self, head: int) -> Segment | None:
        """Return the next segment to save, and count it as saved."""
        if not self.matrix:
            return None
        seqs = self._next_unsaved(head) or self._next_merge(head)
        if not seqs:
            return None
        rows = self._table.rows(seqs)
        self.unsaved.difference_update(rows)
        self._note_segment(seqs)
        parts = [*self.matrix.dump(rows), self._space.probe_vector.astype("<f4").tobytes()]
        return saved_segments.seal(self._producer, seqs, head, parts)

    @property
    def _producer(self) -> str:
        return f"{PRODUCER}{VERSION}/vectors/{self._space.name}"

    def _next_unsaved(self, head: int) -> range | None:
        if not self.unsaved:
            return None
        seq, row = self._table.seq, min(self.unsaved)
        first = int(seq[row])
        block = (first - 1) // _BLOCK
        self._saved_blocks |= {block - 1, block}
        if whole := self._mergeable(block, head):
            return whole
        # A segment replaces those inside it, so it stops before a row that another may have saved.
        later = self.missing()[self.missing().searchsorted(row) :]
        stop = min([self._table.rows(range((block + 1) * _BLOCK + 1)).stop, *later[:1].tolist()])
        return range(first, int(seq[max(self.unsaved.intersection(range(row, stop)))]) + 1)

    def _next_merge(self, head: int) -> range | None:
        while self._saved_blocks:
            block = self._saved_blocks.pop()
            whole = self._mergeable(block, head)
            if whole and len(self._segments[block]) > 1:
                return whole
        return None

    def _mergeable(self, block: int, head: int) -> range | None:
        """Return a block's `seq` numbers if it is time to save all of it as one segment."""
        seqs = range(block * _BLOCK + 1, min((block + 1) * _BLOCK, head) + 1)
        due = len(seqs) == _BLOCK or len(self._segments[block]) >= _SEGMENTS_TO_MERGE
        rows = self._table.rows(seqs)
        start, stop = self.missing().searchsorted([rows.start, rows.stop])
        return seqs if due and start == stop else None

    def _note_segment(self, seqs: range) -> None:
        block = (seqs.start - 1) // _BLOCK
        others = {s for s in self._segments[block] if s.start < seqs.start or s.stop > seqs.stop}
        self._segments[block] = others | {seqs}

    def _mark_unsaved(self, rows: Ints) -> None:
        if not self.unsaved:
            self.unsaved_since = time.monotonic()
        self.unsaved.update(rows.tolist())

    def _put(self, rows: Ints, values: NDArray[np.int8], scales: Floats) -> None:
        if not self.matrix:
            self.matrix = vectors.Vectors(values.shape[1])
            self.matrix.resize(self._table.size)
        # An earlier version embedded more passages. Using those would change the ranking.
        wanted = self._table.traits[rows] & PassageTrait.EMBEDDED > 0
        if not wanted.all():
            rows, values, scales = rows[wanted], values[wanted], scales[wanted]
        self.matrix.put(rows, values, scales, self._table.category[rows])


def _block(seqs: Ints) -> Ints:
    return (seqs - 1) // _BLOCK
