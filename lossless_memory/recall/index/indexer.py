"""Keeping each scope's index in step with its journal.

Words are indexed before the next read. Vectors follow a write on a thread, newest first, and
whoever needs them sooner takes part in the work.
"""

import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeAlias

import numpy as np

from lossless_memory.backend import Segment
from lossless_memory.errors import IncompatibleStore, ModelError
from lossless_memory.facts.statements.index import StatementIndex
from lossless_memory.journal import saved_segments, view_snapshots
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.view import View
from lossless_memory.journal.worker import Worker
from lossless_memory.recall.index import deadline
from lossless_memory.recall.index.arrays import Ints, Mask, distinct
from lossless_memory.recall.index.embedding import CheckedEmbedder
from lossless_memory.recall.index.scope_index import WORDS_TO_SAVE, IndexHolder, ScopeIndex
from lossless_memory.text import times, words

Progress: TypeAlias = Callable[[int, int], None] | None

# However low `recall.wait` is, the query and a short backlog get this long.
_SHORT_BACKLOG, _LEAST_WAIT = 32, 0.5
_FEW_ROWS = 32
_BULK_ROWS = 4_000  # So many would keep the first request for a profile waiting for seconds.
_PAUSE = 0.01  # Seconds between segments of statements, in which others get the scope.
_SAVE_DELAY = 0.25  # Seconds, so that a burst of writes shares one save.
_OTHERS_DELAY = 5_000_000  # Microseconds that another process has to embed what it wrote.
_CLOSE_EMBED_SECONDS, _CLOSE_SAVE_SECONDS = 1.0, 0.25
_REPAIR = "Run doctor(repair=True), or `lossless-memory doctor --repair`."
_DAMAGED = f"A part of the saved index is damaged, and is rebuilt at each open. {_REPAIR}"


class Indexer:
    """Maintains the indexes of all scopes. `embedder` is None if no vectors are wanted."""

    def __init__(
        self, analyzer: words.Analyzer, embedder: CheckedEmbedder | None, wait: float
    ) -> None:
        self._analyzer = analyzer
        self._embedder = embedder
        self._wait = wait
        self._worker = Worker("embedding", self._background_step)
        self._statements_worker = Worker("reading", _read_statements)

    def patience(self) -> AbstractContextManager[None]:
        """Limit how long the embedder may keep one recall waiting, over all its calls."""
        may_stall = self._embedder and self._embedder.may_stall
        return deadline.after(max(self._wait, _LEAST_WAIT) if may_stall else math.inf)

    @contextmanager
    def read(
        self, journal: Journal, *, filled: bool = False, refresh: bool = True
    ) -> Iterator[tuple[View, ScopeIndex]]:
        """Lock a scope and yield its view and index. `filled` first waits for a short backlog."""
        with journal.read(refresh=refresh) as view:
            index = view.attach(self, IndexHolder).current(journal.store, view, self._analyzer)
            self._finish_statements(journal, view)
            if self._embedder:
                index.embedded.use_space(self._embedder.space)
            if not (filled and len(index.embedded.to_embed())):
                yield view, index
                return
            head = view.head
        self._wait_for_vectors(journal, head)
        with self.read(journal, refresh=False) as held:
            yield held

    def after_write(self, journal: Journal) -> None:
        """Have the vectors of what was just written made, and index the words of a large write."""
        with journal.read(refresh=False) as view:
            self._finish_statements(journal, view)
            holder = view.attach(self, IndexHolder)
            behind = view.head - (holder.index.head if holder.index else 0)
            # Indexing has a high fixed cost, so a few rows are left to whoever reads next.
            if behind >= _FEW_ROWS:
                holder.current(journal.store, view, self._analyzer)
            save = holder.index and holder.index.unsaved_words >= WORDS_TO_SAVE
        if save:
            self._save(journal, ScopeIndex.take_unsaved_words)
            if behind >= _BULK_ROWS:
                self._statements_worker.submit(journal)
        if self._embedder:
            self._worker.submit(journal)

    def embed_all(self, journal: Journal, progress: Progress = None) -> int:
        """Embed all that was written so far, and return how many records still lack a vector.

        Raises `ModelError` if the embedder fails. What it gave until then is kept.
        """
        with self.read(journal) as (view, index):
            head = view.head
            index.embedded.retry_refused()
        if head >= _BULK_ROWS:
            StatementIndex.catch_up(journal)
        if not self._embedder:
            return 0
        total = left = self._backlog(journal, head)
        try:
            while left:
                if progress:
                    progress(max(total - left, 0), total)
                self._embed_batch(journal, head)
                self._save_vectors_if_due(journal)
                left = self._backlog(journal, head)
        finally:
            self._save(journal, ScopeIndex.take_unsaved_vectors)
        if progress and total:
            progress(total, total)
        return self.pending(journal)

    def close(self, journals: Iterable[Journal]) -> None:
        """Finish a short backlog and save. Past a moment, only a lot of work is worth a write."""
        self._statements_worker.close(0)
        self._worker.close(_CLOSE_EMBED_SECONDS)
        hurry_at = time.monotonic() + _CLOSE_SAVE_SECONDS
        for journal in journals:
            with journal.read(refresh=False) as view:
                index = view.attach(self, IndexHolder).index
                unsaved = len(index.embedded.unsaved) if index else 0
            if time.monotonic() < hurry_at or unsaved > _SHORT_BACKLOG:
                self._save(journal, ScopeIndex.take_unsaved)

    def pending(self, journal: Journal) -> int:
        """Return how many records lack their vectors."""
        if not self._embedder:
            return 0
        with self.read(journal) as (view, _):
            head = view.head
        with suppress(ModelError):  # Then none of the saved vectors can be used.
            self._backlog(journal, head)
        with self.read(journal, refresh=False) as (_, index):
            return len(distinct(index.table.first_row[index.embedded.missing()]))

    def lacking(self, index: ScopeIndex) -> str:
        """Say how many of a scope's passages have no vector, and why."""
        count = len(index.embedded.missing())
        remedy = self._embedder and self._embedder.problem
        if not remedy and len(index.embedded.to_embed()):
            remedy = (
                "Their words are searched, and they are being embedded. To wait for that, call "
                "embed_pending(), or run `lossless-memory doctor --repair`."
            )
        return f"{count:,} texts have no vector yet. {remedy or _REPAIR}"

    def check(self, journal: Journal) -> list[str]:
        """Return what is wrong with the saved index and the vectors."""
        problems = [_DAMAGED] if self._damaged(journal) else []
        if self._embedder:
            under_way = journal in self._worker
            with self.read(journal, filled=True) as (_, index):
                stuck = self._embedder.problem or not len(index.embedded.to_embed())
                if len(index.embedded.missing()) and (stuck or not under_way):
                    problems.append(self.lacking(index))
        return problems

    def rebuild(self, journal: Journal, progress: Progress = None) -> None:
        """Replace a damaged index, and embed all that lacks a vector."""
        if self._damaged(journal):
            self._drop(journal)
        with suppress(ModelError):  # `check` reports it.
            self.embed_all(journal, progress)
        self._save(journal, ScopeIndex.take_unsaved)

    def _finish_statements(self, journal: Journal, view: View) -> None:
        """Have what a turn left unread of the user's messages read in the background."""
        if StatementIndex.of(view).unread:
            self._statements_worker.submit(journal)

    def _wait_for_vectors(self, journal: Journal, head: int) -> None:
        """Embed up to `head`, unless that would take longer than a recall may wait."""
        assert self._embedder
        started = time.monotonic()
        with suppress(ModelError):  # What is still lacking is reported with the hits.
            while left := self._backlog(journal, head):
                short = left <= _SHORT_BACKLOG
                allowed = max(self._wait, _LEAST_WAIT) if short else self._wait
                seconds = min(started + allowed - time.monotonic(), deadline.seconds_left())
                stalled = self._embedder.may_stall and self._embedder.calls_older_than(allowed)
                # The estimate is rough, so only a backlog that is clearly too long is not tried.
                hopeless = not short and left * self._embedder.seconds_per_text > 1.5 * seconds
                if seconds <= 0 or hopeless or stalled:
                    break
                self._embed_batch(journal, head, timeout=seconds)
        self._worker.submit(journal)

    def _background_step(self, journal: Journal) -> float | None:
        """Embed one batch and save what is due. Return the seconds until there is more to do."""
        assert self._embedder
        more = False
        with suppress(ModelError):  # It was logged, and each recall reports it.
            self._embedder.identify(background=True)
            self._backlog(journal, math.inf)
            more = self._embed_batch(journal, math.inf, background=True)
        until_save = self._save_vectors_if_due(journal)
        return 0.0 if more else until_save

    def _backlog(self, journal: Journal, head: float) -> int:
        """Load what others have saved, and return how many passages up to `head` are left."""
        assert self._embedder
        self._embedder.identify()
        with self.read(journal, refresh=False) as (view, index):
            rows = index.embedded.to_embed()
            others = rows[~_written_here(journal, index.table.seq[rows])]
            if len(others):
                index.embedded.load(view, others)
            elif len(rows) and not index.embedded.searched:  # Ours may be from before an eviction.
                index.embedded.load(view, rows)
            return int(np.count_nonzero(index.table.seq[index.embedded.to_embed()] <= head))

    def _embed_batch(
        self, journal: Journal, head: float, *, timeout: float = -1, background: bool = False
    ) -> bool:
        """Embed the newest passages up to `head` that need it. Return whether more are left."""
        assert self._embedder
        with journal.read(refresh=False) as view:
            lock = view.attach(self, IndexHolder).embedding
        if lock.locked() and not background:  # Its holder may be doing all that is left.
            if lock.acquire(timeout=min(timeout, 3600)):
                lock.release()
            return True
        with lock:
            with self.read(journal, refresh=False) as (view, index):
                rows = index.embedded.to_embed()
                rows = rows[index.table.seq[rows] <= head]
                if background:
                    rows = _without_others_recent(journal, view, index, rows)
                batch = rows[-self._embedder.batch_size :]
                texts = index.texts(view, batch, to_embed=True)
            if not texts:
                return False
            embedded = self._embedder.embed_each(texts, background=background)
            with self.read(journal, refresh=False) as (_, current):
                if current is index:  # Otherwise a forget or an eviction has moved the rows.
                    index.embedded.fill(batch, embedded)
            return len(rows) > len(batch) or current is not index

    def _save_vectors_if_due(self, journal: Journal) -> float | None:
        """Return the seconds until a save is due, if there is one to come."""
        with self.read(journal, refresh=False) as (_, index):
            if not index.embedded.unsaved:
                return None
            delay = 0.0 if journal.has_other_writers else _SAVE_DELAY  # They will want these.
            left = index.embedded.unsaved_since + delay - time.monotonic()
            if left > 0:
                return left
        self._save(journal, ScopeIndex.take_unsaved_vectors)
        return None

    def _save(self, journal: Journal, take: Callable[[ScopeIndex], Segment | None]) -> None:
        while True:
            with journal.read(refresh=False) as view:
                holder = view.attach(self, IndexHolder)
                index = holder.index and holder.current(journal.store, view, self._analyzer)
                segment = (index and take(index)) or view_snapshots.take_unsaved(view)
            if not segment or not journal.save_segment(segment):
                return

    def _damaged(self, journal: Journal) -> bool:
        store, scope = journal.store, journal.scope
        names = store.producers(scope)
        saved = (segment for name in names for segment in store.segments(scope, name))
        try:
            return any(saved_segments.unseal(segment) is None for segment in saved)
        except IncompatibleStore:
            return True

    def _drop(self, journal: Journal) -> None:
        """Discard the index, and all the scope's saved segments, whatever derived them."""
        with journal.read() as view:
            view.attach(self, IndexHolder).index = None
            for producer in journal.store.producers(journal.scope):
                journal.store.drop_segments(journal.scope, producer)


def _written_here(journal: Journal, seqs: Ints) -> Mask:
    edges = [edge for commit in tuple(journal.committed) for edge in (commit.start, commit.stop)]
    return np.asarray(np.searchsorted(edges, seqs, "right") % 2 == 1)


def _without_others_recent(journal: Journal, view: View, index: ScopeIndex, rows: Ints) -> Ints:
    """Leave out what another process has just written, since it is embedding that itself."""
    seqs = index.table.seq[rows]
    ours = _written_here(journal, seqs)
    if ours.all():
        return rows
    recent = times.to_micros(journal.now()) - _OTHERS_DELAY
    return rows[ours | (seqs < bisect_left(view.recorded_at, recent))]


def _read_statements(journal: Journal) -> float | None:
    return _PAUSE if StatementIndex.read_segment(journal) else None
