"""One scope's index: following the journal, and deciding what to save.

Segments lie on a fixed grid of cells, so that any process may save any of them, a longer version of
a cell replaces a shorter one, and a purge costs the rebuilding of one cell.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Set

import numpy as np
from numpy.typing import NDArray

from lossless_memory.journal import saved_segments
from lossless_memory.journal.view import View
from lossless_memory.protocols import Segment, Store
from lossless_memory.recall.filters import RECALLABLE
from lossless_memory.recall.index import segment_format, vectors
from lossless_memory.recall.index.arrays import NO_ROWS, Floats, Ints, runs
from lossless_memory.recall.index.embedding import VectorSpace
from lossless_memory.recall.index.passage_table import PassageTable
from lossless_memory.recall.index.postings import Postings
from lossless_memory.text import words

PRODUCER = "recall/"

_WORDS_CELL, _VECTORS_CELL = 2048, 512
# How many unsaved passages are worth a write to the store, or a look at what others saved.
_WORDS_WORTH, _WORDS_WORTH_AT_CLOSE, _VECTORS_WORTH, _VECTORS_LOOKUP = 512, 32, 64, 8


class ScopeIndex:
    """Use it only inside `Journal.read`. After a forget it is replaced, never edited."""

    def __init__(self, store: Store, analyzer: words.Analyzer, erased: int) -> None:
        self.analyzer = analyzer
        self.erased = erased
        self.head = 0
        self.table = PassageTable()
        self.postings = Postings()
        self.vectors: vectors.Vectors | None = None
        self._store = store
        self._producer = f"{PRODUCER}{segment_format.VERSION}/words/{analyzer.language}"
        self._space: VectorSpace | None = None
        self._embeddable = 0
        self._looked_at = 0
        self._cells: defaultdict[int, list[segment_format.PassageBatch]] = defaultdict(list)
        self._unsaved_words: Counter[int] = Counter()
        self._unsaved_vectors: Counter[int] = Counter()
        self._retired: tuple[Set[int], Ints] = frozenset(), NO_ROWS

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.table, self.postings, self.vectors) if part)

    @property
    def pending(self) -> int:
        """How many passages lack their vector."""
        return self._embeddable - (self.vectors.count if self.vectors else 0)

    def follow(self, view: View) -> None:
        """Take in the rows that came since the last call."""
        if self.head == view.head:
            return
        if not self.head or view.head - self.head >= _WORDS_WORTH:
            for seqs, parts in saved_segments.load(self._store, view, self._producer, self.head):
                self._derive(view, seqs.start - 1)
                if self.head < seqs.start:
                    self._add(segment_format.load(parts), seqs[-1])
        self._derive(view, view.head)
        self.postings.settle()
        if self.vectors:
            self.vectors.resize(self.table.size)

    def adopt(self, view: View, space: VectorSpace) -> None:
        """Hold this space's vectors alone, and load those that were saved."""
        held = self.vectors
        if held and self._space is not space and not space.accepts(held.dimension, self._witness):
            self.vectors, self._looked_at = None, 0
            self._unsaved_vectors.clear()
        self._space = space
        worth = _VECTORS_LOOKUP if self._looked_at else 1
        if self.pending >= worth and self._looked_at < view.head:
            after = int(self.table.seq[self.missing()[0]]) - 1
            for seqs, parts in saved_segments.load(self._store, view, self._vector_producer, after):
                offsets, values, scales = vectors.load(parts)
                fits = not self.vectors or self.vectors.dimension == values.shape[1]
                if fits and space.accepts(values.shape[1], np.frombuffer(parts[3], "<f4")):
                    self._put(offsets + self.table.rows(seqs).start, values, scales)
            self._looked_at = view.head

    def inherit(self, old: "ScopeIndex", view: View) -> None:
        """Take the vectors of the surviving records from the index of before a forget."""
        if not old.vectors:
            return
        self._space = old._space
        gone = list(view.erased)[old.erased :]
        kept = np.flatnonzero(~np.isin(old.table.seq[: old.table.size], gone))
        rows = np.flatnonzero(old.vectors.filled[kept])
        for part in np.array_split(rows, len(rows) // 2**14 + 1):
            self._put(part, old.vectors.values[kept[part]], old.vectors.scales[kept[part]])
        purged = Counter({(seq - 1) // _VECTORS_CELL: _VECTORS_WORTH for seq in gone})
        self._unsaved_vectors = old._unsaved_vectors + purged

    def missing(self) -> Ints:
        """Return the rows that lack their vector."""
        wanted = self.table.traits[: self.table.size] & segment_format.Trait.EMBEDDED > 0
        filled = self.vectors.filled[: self.table.size] if self.vectors else np.False_
        return np.flatnonzero(wanted & ~filled)

    def fill(self, rows: Ints, embedded: Floats) -> None:
        self._put(rows, *vectors.quantise(embedded))
        self._unsaved_vectors.update(((self.table.seq[rows] - 1) // _VECTORS_CELL).tolist())

    def texts(self, view: View, rows: Ints) -> list[str]:
        """Return these passages as they are embedded."""
        seqs = self.table.seq[rows].tolist()
        records = dict(zip(unique := list(set(seqs)), view.records(unique), strict=True))
        spans = zip(seqs, self.table.start[rows], self.table.end[rows], strict=True)
        return [
            segment_format.embedded_text(records[n], records[n].text[start:end])
            for n, start, end in spans
        ]

    def rows_in(self, seqs: range, *, embeddable: bool) -> Ints:
        rows = np.array(self.table.rows(seqs), np.intp)
        return (
            rows[self.table.traits[rows] & segment_format.Trait.EMBEDDED > 0]
            if embeddable
            else rows
        )

    def rows_of(self, seqs: Set[int]) -> Ints:
        first_rows = self.table.first_rows(seqs)
        return runs(first_rows, self.table.passage_count[first_rows])[0]

    def retired_rows(self, retired: Set[int]) -> Ints:
        if retired is not self._retired[0]:
            self._retired = retired, self.rows_of(retired)
        return self._retired[1]

    def take_unsaved(self, *, closing: bool = False) -> Segment | None:
        """Return the next segment that is worth saving, and count it as saved."""
        worth = _WORDS_WORTH_AT_CLOSE if closing else _WORDS_WORTH
        for cell, seqs in self._due(self._unsaved_words, _WORDS_CELL, worth):
            whole = segment_format.join(self._cells.pop(cell))
            if len(seqs) < _WORDS_CELL:
                self._cells[cell] = [whole]
            return saved_segments.seal(self._producer, seqs, self.head, whole.dump())
        worth = 1 if closing else _VECTORS_WORTH
        for _, seqs in self._due(self._unsaved_vectors, _VECTORS_CELL, worth):
            if self.vectors and (parts := self.vectors.dump(self.table.rows(seqs)))[0]:
                parts.append(self._witness.astype("<f4").tobytes())
                return saved_segments.seal(self._vector_producer, seqs, self.head, parts)
        return None

    @property
    def _vector_producer(self) -> str:
        return (
            f"{PRODUCER}{segment_format.VERSION}/vectors/{self._space.name if self._space else ''}"
        )

    @property
    def _witness(self) -> Floats:
        return (self._space or VectorSpace("")).witness

    def _due(self, unsaved: Counter[int], width: int, worth: int) -> Iterator[tuple[int, range]]:
        for cell, count in list(unsaved.items()):
            seqs = range(cell * width + 1, min((cell + 1) * width, self.head) + 1)
            if count >= worth or len(seqs) == width:
                del unsaved[cell]
                yield cell, seqs

    def _derive(self, view: View, last: int) -> None:
        while self.head < last:
            cell = self.head // _WORDS_CELL
            end = min(last, (cell + 1) * _WORDS_CELL)
            seqs = [seq for seq in range(self.head + 1, end + 1) if view.types[seq] in RECALLABLE]
            made = segment_format.derive(zip(seqs, view.records(seqs), strict=True), self.analyzer)
            self._cells[cell].append(made)
            self._unsaved_words[cell] += len(made.rows)
            self._add(made, end, keep=False)

    def _add(self, made: segment_format.PassageBatch, last: int, *, keep: bool = True) -> None:
        if keep and last % _WORDS_CELL:  # The cell is open, and will be saved again with more.
            self._cells[last // _WORDS_CELL] = [made]
        self.postings.add(made.keys, self.table.size)
        self.table.extend(made)
        self._embeddable += int(
            np.count_nonzero(made.rows["traits"] & segment_format.Trait.EMBEDDED)
        )
        self.head = last

    def _put(self, rows: Ints, values: NDArray[np.int8], scales: Floats) -> None:
        if not self.vectors:
            self.vectors = vectors.Vectors(values.shape[1])
            self.vectors.resize(self.table.size)
        self.vectors.put(rows, values, scales, self.table.category[rows])


class IndexHolder:
    """Holds a view's index across forgets."""

    def __init__(self) -> None:
        self.filling = threading.Lock()
        self.index: ScopeIndex | None = None

    @property
    def nbytes(self) -> int:
        index = self.index
        return index.nbytes if index else 0

    def current(self, store: Store, view: View, analyzer: words.Analyzer) -> ScopeIndex:
        # Taken out first, so that an update which is interrupted starts afresh the next time.
        old, self.index = self.index, None
        index = old if old and old.erased == len(view.erased) else None
        index = index or ScopeIndex(store, analyzer, len(view.erased))
        index.follow(view)
        if old and index is not old:
            index.inherit(old, view)
        self.index = index
        return index
