"""One scope's index: kept up to date with the journal, and saved in segments.

A segment covers a fixed block of `seq` numbers. So any process may save any of them, a longer
version of a block replaces a shorter one, and a purge costs the rebuilding of one block.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Set

import numpy as np

from lossless_memory.journal import saved_segments
from lossless_memory.journal.filters import RECALLABLE
from lossless_memory.journal.view import View
from lossless_memory.protocols import Segment, Store
from lossless_memory.recall.index import segment_format, vector_texts
from lossless_memory.recall.index.arrays import Ints, Mask, runs
from lossless_memory.recall.index.passage_table import PassageTable
from lossless_memory.recall.index.postings import Postings
from lossless_memory.recall.index.scope_vectors import ScopeVectors
from lossless_memory.recall.index.segment_format import (
    PRODUCER,
    WORDS_VERSION,
    PassageBatch,
)
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.recall.index.vectors import Vectors
from lossless_memory.text import words

_BLOCK = 2048
WORDS_TO_SAVE, _TO_SAVE_AT_CLOSE = 512, 32
"""How many unsaved passages are worth a write to the store."""


class ScopeIndex:
    """Use it only inside `Journal.read`. After a forget it is replaced, never edited."""

    def __init__(self, store: Store, analyzer: words.Analyzer) -> None:
        self.analyzer = analyzer
        self.head = 0
        self.table = PassageTable()
        self.postings = Postings()
        self.embedded = ScopeVectors(store, self.table)
        self._store = store
        self._producer = f"{PRODUCER}{WORDS_VERSION}/words/{analyzer.language}"
        self._open_blocks: defaultdict[int, list[PassageBatch]] = defaultdict(list)
        self._unsaved: Counter[int] = Counter()
        self._cached_rows: dict[str, tuple[Set[int], Ints]] = {}

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.table, self.postings, self.vectors) if part)

    @property
    def vectors(self) -> Vectors | None:
        return self.embedded.matrix

    @property
    def unsaved_words(self) -> int:
        return self._unsaved.total()

    def follow(self, view: View) -> None:
        """Index the records that were committed since the last call."""
        if self.head == view.head:
            return
        if not self.head or view.head - self.head >= WORDS_TO_SAVE:
            self.table.reserve(view.head)
            for seqs, parts in saved_segments.load(self._store, view, self._producer, self.head):
                self._derive(view, seqs.start - 1)
                if self.head < seqs.start:
                    self._add(segment_format.load(parts), seqs[-1])
        self._derive(view, view.head)
        self.postings.flush()
        if self.vectors:
            self.vectors.resize(self.table.size)

    def texts(self, view: View, rows: Ints, *, to_embed: bool) -> list[str]:
        """Return these passages as they are embedded, or else with all their words."""
        seqs = self.table.seq[rows].tolist()
        unique = list(set(seqs))
        records = dict(zip(unique, view.records(unique), strict=True))
        texts = []
        for seq, start, end in zip(seqs, self.table.start[rows], self.table.end[rows], strict=True):
            record = records[seq]
            passage = record.text[start:end]
            if to_embed and start:
                passage = vector_texts.later_passage(record, passage)
            texts.append(vector_texts.with_name(record, passage))
        return texts

    def rows_in(self, seqs: range, *, embeddable: bool) -> Ints:
        rows = np.array(self.table.rows(seqs), np.intp)
        return rows[self.table.traits[rows] & PassageTrait.EMBEDDED > 0] if embeddable else rows

    def rows_of(self, seqs: Set[int]) -> Ints:
        first_rows = self.table.first_rows(seqs)
        return runs(first_rows, self.table.passage_count[first_rows])[0]

    def with_metadata(self, entries: Iterable[str]) -> Mask:
        """Return which rows belong to a record that has any of these `where.entries`."""
        table, mask = self.table, np.zeros(self.table.size, bool)
        for entry in entries:
            mask[self.postings.rows(segment_format.metadata_term(entry))] = True
        return mask.take(table.first_row[: table.size])

    def cached_rows_of(self, name: str, seqs: Set[int]) -> Ints:
        """Like `rows_of`, for a large set that stays the same object until it changes."""
        if name not in self._cached_rows or seqs is not self._cached_rows[name][0]:
            self._cached_rows[name] = seqs, self.rows_of(seqs)
        return self._cached_rows[name][1]

    def take_unsaved_words(self, least: int = WORDS_TO_SAVE) -> Segment | None:
        """Return the next segment of words that is worth saving, and count it as saved."""
        for block, count in self._unsaved.items():
            seqs = range(block * _BLOCK + 1, min((block + 1) * _BLOCK, self.head) + 1)
            if count >= least or len(seqs) == _BLOCK:
                del self._unsaved[block]
                whole = segment_format.join(self._open_blocks.pop(block))
                if len(seqs) < _BLOCK:
                    self._open_blocks[block] = [whole]
                return saved_segments.seal(self._producer, seqs, self.head, whole.dump())
        return None

    def take_unsaved_vectors(self) -> Segment | None:
        return self.embedded.take_unsaved(self.head)

    def take_unsaved(self) -> Segment | None:
        """Like the two above, for when nothing more is to come."""
        return self.take_unsaved_vectors() or self.take_unsaved_words(_TO_SAVE_AT_CLOSE)

    def _derive(self, view: View, last: int) -> None:
        while self.head < last:
            block = self.head // _BLOCK
            end = min(last, (block + 1) * _BLOCK)
            seqs = [seq for seq in range(self.head + 1, end + 1) if view.types[seq] in RECALLABLE]
            batch = segment_format.derive(
                zip(seqs, view.records(seqs), strict=True),
                self.analyzer,
                view.get_or_none,
            )
            self._open_blocks[block].append(batch)
            self._unsaved[block] += len(batch.rows)
            self._add(batch, end, keep=False)

    def _add(self, batch: PassageBatch, last: int, *, keep: bool = True) -> None:
        if keep and last % _BLOCK:  # An incomplete block is saved again when it grows.
            self._open_blocks[last // _BLOCK] = [batch]
        self.postings.add(batch.keys, self.table.size)
        self.table.extend(batch)
        self.head = last


class IndexHolder:
    """Attached to a view. Keeps its index current, and replaces it after a forget."""

    def __init__(self) -> None:
        self.embedding = threading.Lock()
        """Held while a batch of this scope's passages is being embedded."""
        self.index: ScopeIndex | None = None
        self._forgotten: list[int] = []

    @property
    def nbytes(self) -> int:
        index = self.index
        return index.nbytes if index else 0

    def on_forget(self, seq: int, tombstone_seq: int) -> None:
        """Note the row. The next index takes over every other row's vectors, which are costly."""
        self._forgotten.append(seq)

    def current(self, store: Store, view: View, analyzer: words.Analyzer) -> ScopeIndex:
        # Taken out first, so that an update which is interrupted starts afresh the next time.
        old, self.index = self.index, None
        forgotten, self._forgotten = self._forgotten, []
        index = old if old and not forgotten else ScopeIndex(store, analyzer)
        index.follow(view)
        if old and index is not old:
            index.embedded.inherit(old.embedded, forgotten)
        self.index = index
        return index
