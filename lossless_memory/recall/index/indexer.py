"""Keeping a scope's index in step with its journal: embedding, saving and rebuilding."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

import numpy as np

from lossless_memory.errors import IncompatibleStore, ModelError
from lossless_memory.journal import saved_segments
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.view import View
from lossless_memory.recall.index.arrays import Ints
from lossless_memory.recall.index.embedding import CheckedEmbedder
from lossless_memory.recall.index.scope_index import PRODUCER, IndexHolder, ScopeIndex
from lossless_memory.text import words

Progress: TypeAlias = Callable[[int, int], None] | None

_BATCH = 256
# The most older passages that one call embeds, so that none stalls after a change of embedder.
_BACKLOG = 2048
_REPAIR = "Run doctor(repair=True), or `lossless-memory doctor --repair`."
_DAMAGED = f"A part of the saved index is damaged, and is rebuilt at each open. {_REPAIR}"


class Indexer:
    """Maintains the indexes of all scopes. `embedding` is None if no vectors are wanted."""

    def __init__(self, analyzer: words.Analyzer, embedding: CheckedEmbedder | None) -> None:
        self._analyzer = analyzer
        self._embedding = embedding

    @contextmanager
    def read(self, journal: Journal, *, filled: bool = False) -> Iterator[tuple[View, ScopeIndex]]:
        """Lock a scope and yield its view and index. `filled` first embeds missing vectors."""
        with journal.read() as view:
            index = view.attach(self, IndexHolder).current(journal.store, view, self._analyzer)
            if self._embedding:
                index.use_space(view, self._embedding.space)
            if not (filled and index.pending):
                yield view, index
                return
        with suppress(ModelError):  # What is still lacking is reported with the hits.
            self.fill(journal)
        with self.read(journal) as held:
            yield held

    def fill(self, journal: Journal, progress: Progress = None, *, whole: bool = False) -> None:
        """Embed the last commit and some older passages, or with `whole` all that lack a vector.

        Raises `ModelError` if the embedder fails. What it gave until then is kept.
        """
        if not self._embedding:
            with self.read(journal):
                return
        self._embedding.identify()
        with journal.read() as view:
            lock = view.attach(self, IndexHolder).filling
        if lock.acquire(blocking=whole):
            try:
                while not self._fill(journal, self._embedding, progress, whole):
                    pass
            finally:
                lock.release()

    def save(self, journal: Journal, *, closing: bool = False) -> None:
        while True:
            with journal.read() as view:
                holder = view.attach(self, IndexHolder)
                index = holder.index and holder.current(journal.store, view, self._analyzer)
                segment = index and index.take_unsaved(closing=closing)
            if not segment or not saved_segments.save(journal, segment):
                return

    def pending(self, journal: Journal) -> int:
        """Return how many records lack their vectors."""
        if not self._embedding:
            return 0
        with suppress(ModelError):  # Then all of them do.
            self._embedding.identify()
        with self.read(journal) as (_, index):
            return len(np.unique(index.table.first_row[index.missing()]))

    def lacking(self, count: int) -> str:
        problem = self._embedding and self._embedding.problem
        return f"{count:,} texts have no vector yet. {problem or _REPAIR}"

    def check(self, journal: Journal) -> list[str]:
        """Return what is wrong with the saved index and the vectors."""
        problems = [_DAMAGED] if self._damaged(journal) else []
        with suppress(ModelError):  # What any recall would fill in is no problem.
            self.fill(journal)
        if pending := self.pending(journal):
            problems.append(self.lacking(pending))
        return problems

    def rebuild(self, journal: Journal) -> None:
        """Replace a damaged index, and embed all that lacks a vector."""
        if self._damaged(journal):
            self._drop(journal)
        with suppress(ModelError):  # `check` reports it.
            self.fill(journal, whole=True)
        self.save(journal, closing=True)

    def _damaged(self, journal: Journal) -> bool:
        store, scope = journal.store, journal.scope
        ours = (name for name in store.producers(scope) if name.startswith(PRODUCER))
        saved = (segment for name in ours for segment in store.segments(scope, name))
        try:
            return any(saved_segments.unseal(segment) is None for segment in saved)
        except IncompatibleStore:
            return True

    def _drop(self, journal: Journal) -> None:
        """Discard the index, here and in the store, other embedders' vectors included."""
        with journal.read() as view:
            view.attach(self, IndexHolder).index = None
            for producer in journal.store.producers(journal.scope):
                if producer.startswith(PRODUCER):
                    journal.store.drop_segments(journal.scope, producer)

    def _fill(
        self, journal: Journal, embedding: CheckedEmbedder, progress: Progress, whole: bool
    ) -> bool:
        """Return False if the index was replaced meanwhile, so that it must start again."""
        with self.read(journal) as (view, index):
            if not index.pending:
                return True
            todo = index.missing() if whole else _urgent(view, index)
        for done in range(0, len(todo), _BATCH):
            rows = todo[done : done + _BATCH]
            with self.read(journal) as (view, current):
                if current is not index:
                    return False
                texts, loaded = index.texts(view, rows), index.vectors
            embedded = embedding.embed_each(texts)
            if not embedded:
                raise ModelError(embedding.problem or "The embedder gave no vectors.")
            with self.read(journal) as (view, current):
                if current is not index or (loaded and loaded is not index.vectors):
                    return False
                index.fill(rows[list(embedded)], np.array(list(embedded.values())))
            if done // _BATCH % 4 == 3:
                self.save(journal)
            if progress:
                progress(done + len(rows), len(todo))
        return True


def _urgent(view: View, index: ScopeIndex) -> Ints:
    missing = index.missing()
    if len(missing) <= _BACKLOG:
        return missing
    seqs = index.table.seq[missing].tolist()
    latest = view.record(int(index.table.seq[index.table.size - 1])).recorded_at
    start = bisect_left(seqs, True, key=lambda seq: view.record(seq).recorded_at == latest)
    return missing[max(0, start - _BACKLOG) :]
