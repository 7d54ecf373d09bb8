"""One scope's index: kept up to date with the journal, and saved in segments.

A segment covers a fixed block of `seq` numbers. So any process may save any of them, a longer
version of a block replaces a shorter one, and a purge costs the rebuilding of one block.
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
from lossless_memory.recall.index.segment_format import VERSION, WORDS_VERSION, PassageBatch
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.text import words

PRODUCER = "recall/"

_WORDS_BLOCK, _VECTORS_BLOCK = 2048, 512
# How many unsaved passages are worth a write to the store, or a look at what others saved.
_WORDS_TO_SAVE, _WORDS_TO_SAVE_AT_CLOSE, _VECTORS_TO_SAVE, _VECTORS_LOOKUP = 512, 32, 64, 8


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
        self._producer = f"{PRODUCER}{WORDS_VERSION}/words/{analyzer.language}"
        self._space: VectorSpace | None = None
        self._embeddable = 0
        self._loaded_until = 0
        self._open_blocks: defaultdict[int, list[PassageBatch]] = defaultdict(list)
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
        """Index the records that were committed since the last call."""
        if self.head == view.head:
            return
        if not self.head or view.head - self.head >= _WORDS_TO_SAVE:
            for seqs, parts in saved_segments.load(self._store, view, self._producer, self.head):
                self._derive(view, seqs.start - 1)
                if self.head < seqs.start:
                    self._add(segment_format.load(parts), seqs[-1])
        self._derive(view, view.head)
        self.postings.flush()
        if self.vectors:
            self.vectors.resize(self.table.size)

    def use_space(self, view: View, space: VectorSpace) -> None:
        """Drop the vectors of any other embedder, and load this one's saved vectors."""
        held = self.vectors
        if held and self._space is not space and not space.accepts(held.dimension, self._probe):
            self.vectors, self._loaded_until = None, 0
            self._unsaved_vectors.clear()
        self._space = space
        least = _VECTORS_LOOKUP if self._loaded_until else 1
        if self.pending >= least and self._loaded_until < view.head:
            after = int(self.table.seq[self.missing()[0]]) - 1
            for seqs, parts in saved_segments.load(self._store, view, self._vector_producer, after):
                offsets, values, scales = vectors.load(parts)
                fits = not self.vectors or self.vectors.dimension == values.shape[1]
                if fits and space.accepts(values.shape[1], np.frombuffer(parts[3], "<f4")):
                    self._put(offsets + self.table.rows(seqs).start, values, scales)
            self._loaded_until = view.head

    def inherit(self, old: "ScopeIndex", view: View) -> None:
        """Copy the vectors of the surviving records from the index that a forget outdated."""
        if not old.vectors:
            return
        self._space = old._space
        gone = list(view.erased)[old.erased :]
        kept = np.flatnonzero(~np.isin(old.table.seq[: old.table.size], gone))
        rows = np.flatnonzero(old.vectors.filled[kept])
        for part in np.array_split(rows, len(rows) // 2**14 + 1):
            self._put(part, old.vectors.values[kept[part]], old.vectors.scales[kept[part]])
        purged = Counter({(seq - 1) // _VECTORS_BLOCK: _VECTORS_TO_SAVE for seq in gone})
        self._unsaved_vectors = old._unsaved_vectors + purged

    def missing(self) -> Ints:
        """Return the rows that lack their vector."""
        wanted = self.table.traits[: self.table.size] & PassageTrait.EMBEDDED > 0
        filled = self.vectors.filled[: self.table.size] if self.vectors else np.False_
        return np.flatnonzero(wanted & ~filled)

    def fill(self, rows: Ints, embedded: Floats) -> None:
        self._put(rows, *vectors.quantise(embedded))
        self._unsaved_vectors.update(((self.table.seq[rows] - 1) // _VECTORS_BLOCK).tolist())

    def texts(self, view: View, rows: Ints) -> list[str]:
        """Return these passages as they are embedded."""
        seqs = self.table.seq[rows].tolist()
        records = dict(zip(unique := list(set(seqs)), view.records(unique), strict=True))
        spans = zip(seqs, self.table.start[rows], self.table.end[rows], strict=True)
        embedded = segment_format.embedded_text
        return [embedded(records[n], records[n].text[start:end]) for n, start, end in spans]

    def rows_in(self, seqs: range, *, embeddable: bool) -> Ints:
        rows = np.array(self.table.rows(seqs), np.intp)
        return rows[self.table.traits[rows] & PassageTrait.EMBEDDED > 0] if embeddable else rows

    def rows_of(self, seqs: Set[int]) -> Ints:
        first_rows = self.table.first_rows(seqs)
        return runs(first_rows, self.table.passage_count[first_rows])[0]

    def retired_rows(self, retired: Set[int]) -> Ints:
        if retired is not self._retired[0]:
            self._retired = retired, self.rows_of(retired)
        return self._retired[1]

    def take_unsaved(self, *, closing: bool = False) -> Segment | None:
        """Return the next segment that is worth saving, and count it as saved."""
        least = _WORDS_TO_SAVE_AT_CLOSE if closing else _WORDS_TO_SAVE
        for block, seqs in self._due(self._unsaved_words, _WORDS_BLOCK, least):
            whole = segment_format.join(self._open_blocks.pop(block))
            if len(seqs) < _WORDS_BLOCK:
                self._open_blocks[block] = [whole]
            return saved_segments.seal(self._producer, seqs, self.head, whole.dump())
        least = 1 if closing else _VECTORS_TO_SAVE
        for _, seqs in self._due(self._unsaved_vectors, _VECTORS_BLOCK, least):
            if self.vectors and (parts := self.vectors.dump(self.table.rows(seqs)))[0]:
                parts.append(self._probe.astype("<f4").tobytes())
                return saved_segments.seal(self._vector_producer, seqs, self.head, parts)
        return None

    @property
    def _vector_producer(self) -> str:
        return f"{PRODUCER}{VERSION}/vectors/{self._space.name if self._space else ''}"

    @property
    def _probe(self) -> Floats:
        return (self._space or VectorSpace("")).probe_vector

    def _due(self, unsaved: Counter[int], width: int, least: int) -> Iterator[tuple[int, range]]:
        for block, count in list(unsaved.items()):
            seqs = range(block * width + 1, min((block + 1) * width, self.head) + 1)
            if count >= least or len(seqs) == width:
                del unsaved[block]
                yield block, seqs

    def _derive(self, view: View, last: int) -> None:
        while self.head < last:
            block = self.head // _WORDS_BLOCK
            end = min(last, (block + 1) * _WORDS_BLOCK)
            seqs = [seq for seq in range(self.head + 1, end + 1) if view.types[seq] in RECALLABLE]
            batch = segment_format.derive(
                zip(seqs, view.records(seqs), strict=True),
                self.analyzer,
                lambda id: view.get(id) if id in view else None,
            )
            self._open_blocks[block].append(batch)
            self._unsaved_words[block] += len(batch.rows)
            self._add(batch, end, keep=False)

    def _add(self, batch: PassageBatch, last: int, *, keep: bool = True) -> None:
        if keep and last % _WORDS_BLOCK:  # An incomplete block is saved again when it grows.
            self._open_blocks[last // _WORDS_BLOCK] = [batch]
        self.postings.add(batch.keys, self.table.size)
        self.table.extend(batch)
        self._embeddable += int(np.count_nonzero(batch.rows["traits"] & PassageTrait.EMBEDDED))
        self.head = last

    def _put(self, rows: Ints, values: NDArray[np.int8], scales: Floats) -> None:
        if not self.vectors:
            self.vectors = vectors.Vectors(values.shape[1])
            self.vectors.resize(self.table.size)
        self.vectors.put(rows, values, scales, self.table.category[rows])


class IndexHolder:
    """Attached to a view. Keeps its index current, and replaces it after a forget."""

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
