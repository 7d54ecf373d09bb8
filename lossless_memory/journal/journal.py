"""Reading and committing to one scope, beside other threads and processes."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import TypeVar

import attrs

from lossless_memory.config import StoreConfig
from lossless_memory.errors import HeadMoved, IncompatibleStore, StoreBusy, StoreError
from lossless_memory.journal import admission, codec, view_snapshots
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.view import View
from lossless_memory.protocols import Row, Segment, Store, TellsLastRow
from lossless_memory.text import times

_log = logging.getLogger(__name__)
_PAGE = 20_000
_COMMITTED_RUNS = 64

_R = TypeVar("_R", bound=Record)


class Journal:
    """One scope of a store. All reads go through `read`, and all writes through `commit`."""

    def __init__(
        self,
        store: Store,
        scope: str = "default",
        config: StoreConfig | None = None,
        *,
        redact: bool = False,
        clock: times.Clock = times.now,
        on_use: Callable[["Journal"], None] = lambda _: None,
    ) -> None:
        self.store = store
        self.scope = scope
        self.clock = clock
        self.outdated = False
        """Whether the store was found to have lost rows that this object had read."""
        self.committed: tuple[range, ...] = ()
        """The latest runs of `seq` numbers that were written through this object."""
        self._config = config or StoreConfig()
        self._redact = redact
        self._tells_last_row = store if isinstance(store, TellsLastRow) else None
        self._on_use = on_use
        self._lock = threading.RLock()  # Guards the view.
        self._writer = threading.Lock()  # Keeps our own threads from racing. Taken before `_lock`.
        self._readers = 0
        self._view: View | None = None
        self._checked = -math.inf
        self._last_commit = datetime.min.replace(tzinfo=UTC)

    @property
    def nbytes(self) -> int:
        view = self._view
        return view.nbytes if view else 0

    def now(self) -> datetime:
        """Return the clock's time, or just after the last commit if the clock is behind that.

        So a later write never loses to an earlier one when a clock steps back or lags. Call it
        inside `read` or a commit's plan, where the last commit is known.
        """
        now, last = self.clock(), self._last_commit
        return now if now >= last else last + timedelta(microseconds=1)

    @contextmanager
    def read(self, *, fresh: bool = False, refresh: bool = True) -> Iterator[View]:
        """Lock the view, caught up with other writers. Never commit or run a model in here.

        The view may lag by `store.staleness` seconds, unless `fresh` is set. Without `refresh` a
        loaded view is taken as it is, which saves a request to the store.
        """
        self._on_use(self)
        with self._lock:
            if self._view is None:
                self._view = View(self.scope, self.store, redacts=self._redact)
                self._checked, fresh = -math.inf, True
            stale = refresh and time.monotonic() - self._checked >= self._config.staleness
            due = stale or self._checked == -math.inf
            if fresh or (due and not self._readers):
                self._catch_up(self._view, thorough=fresh)
            self._readers += 1
            try:
                yield self._view
            finally:
                self._readers -= 1

    def commit(self, plan: Callable[[View], Sequence[_R]], *, redact: bool = False) -> list[_R]:
        """Commit the records that `plan` returns, all or none, and return them as stored.

        This is the one write path. It checks each record, and replaces its secrets if the journal
        redacts or `redact` is set.

        If another writer gets in first, `plan` runs again on the newer view. So it must check
        its assumptions there, make its records there, and be quick and free of side effects.
        """
        with suppress(HeadMoved):
            return self._try_commit(plan, redact)
        import tenacity  # Only a lost race pays for it: it loads tornado, where that is installed.

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(HeadMoved),
            wait=tenacity.wait_random_exponential(multiplier=0.002, max=0.1),
            stop=tenacity.stop_after_delay(self._config.timeout) & tenacity.stop_after_attempt(2),
        )
        try:
            return retrying(self._try_commit, plan, redact)
        except tenacity.RetryError as error:
            raise StoreBusy(
                f"Other writers kept changing the scope {self.scope!r} for "
                f"{self._config.timeout:g} s, and nothing was written. Try again, raise "
                "store.timeout, or give the writers separate scopes."
            ) from error

    def save_segment(self, segment: Segment) -> bool:
        """Store derived data, and tell whether that worked. Call it outside `read`."""
        try:
            with self.read(fresh=True):  # Raises if the store was replaced, and its rows differ.
                pass
            self.store.save_segment(self.scope, segment)
            self.purge_again(range(segment.first, segment.last + 1), segment.head)
        except (StoreError, OSError) as error:
            _log.warning("The index could not be saved, and will be rebuilt when needed: %s", error)
            return False
        return True

    def purge_again(self, rows: range, head: int) -> None:
        """Undo a save of data from `rows`, read at `head`, if one of them was forgotten since.

        That forget's own purge may have run before the save. If its tombstone comes after this
        check, so does its purge.
        """
        with self.read(fresh=True) as view:
            newer = takewhile(lambda pair: pair[1] > head, reversed(view.erased.items()))
            leaked = [seq for seq, _ in newer if seq in rows]
        if leaked:
            self.store.purge(self.scope, leaked)

    def evict(self) -> bool:
        """Free the view unless it is in use. The next read loads it again."""
        if not self._lock.acquire(blocking=False):
            return False
        try:
            if not self._readers:
                self._view = None
            return self._view is None
        finally:
            self._lock.release()

    def _try_commit(self, plan: Callable[[View], Sequence[_R]], redact: bool) -> list[_R]:
        with self._writer:
            with self.read(fresh=True) as view:
                records = plan(view)
                if not records:
                    return []
                ids = {record.id for record in records}
                if len(ids) < len(records) or any(map(view.find, ids)):
                    raise HeadMoved("A random id was drawn twice.")
                admission.check(records, view.__contains__)
                head, now = view.head, self.now()
                if redact or self._redact:
                    records = admission.without_streamed_secrets(records, view.get_or_none)
            if redact or self._redact:
                records = [admission.without_secrets(record) for record in records]
            rows = [
                codec.encode(record, seq=seq, commit=head + 1, recorded_at=now)
                for seq, record in enumerate(records, head + 1)
            ]
            self.store.commit(self.scope, rows, head)  # Readers carry on meanwhile.
            self._note_commit(range(head + 1, head + len(rows) + 1))
            with self._lock:
                if self._view is not None and self._view.head == head:
                    self._extend(self._view, rows)
                else:  # A reader has taken the rows in, or the view was evicted.
                    self._checked = -math.inf
            return [attrs.evolve(record, recorded_at=now) for record in records]

    @property
    def has_other_writers(self) -> bool:
        """Whether another process has committed between two commits of ours."""
        return len(self.committed) > 1

    def _note_commit(self, seqs: range) -> None:
        earlier = self.committed[-_COMMITTED_RUNS:]
        if earlier and earlier[-1].stop == seqs.start:
            earlier, seqs = earlier[:-1], range(earlier[-1].start, seqs.stop)
        self.committed = (*earlier, seqs)

    def _catch_up(self, view: View, *, thorough: bool) -> None:
        started = time.monotonic()
        head, last_id = self._last_row()
        if head < view.head or (head == view.head and last_id not in (None, view.ids[head])):
            raise self._replaced()
        if last_id is None and thorough and head == view.head > 0:
            self._read_after(view, 0)
        if not view.head:
            self._load_snapshots(view, head)
        while view.head < head:
            self._extend(view, self._read_after(view, min(_PAGE, head - view.head)))
            if view.head == head and view.awaits_tombstones:
                head = self.store.head(self.scope)
        self._checked = started

    def _last_row(self) -> tuple[int, str | None]:
        """Return the store's head, and that row's id if the store can tell it as cheaply."""
        if self._tells_last_row is None:
            return self.store.head(self.scope), None
        return self._tells_last_row.last_row(self.scope)

    def _load_snapshots(self, view: View, head: int) -> None:
        try:
            for first, columns in view_snapshots.load(self.store, view, head):
                while view.head + 1 < first:
                    gap = first - 1 - view.head
                    self._extend(view, self._read_after(view, min(_PAGE, gap)))
                if first == view.head + 1:
                    view.extend_unread(columns)
        except BaseException:
            self._view = None
            raise

    def _read_after(self, view: View, limit: int) -> Sequence[Row]:
        """Return the rows after the view's last, which is read too, to see that it is the same."""
        overlap = min(1, view.head)
        rows = self.store.read(self.scope, view.head - overlap, overlap + limit)
        if len(rows) < overlap + min(1, limit):
            raise IncompatibleStore(
                f"The journal of the scope {self.scope!r} is damaged: the rows after "
                f"{view.head} are missing. Restore the store from a backup."
            )
        if overlap and rows[0].id != view.ids[view.head]:
            raise self._replaced()
        return rows[overlap:]

    def _replaced(self) -> StoreError:
        self.outdated = True
        return StoreError(
            f"The scope {self.scope!r} no longer has rows that it had before, so its store was "
            "replaced, or failed over. Nothing was written. Try again, with a new Conversation."
        )

    def _extend(self, view: View, rows: Sequence[Row]) -> None:
        try:
            view.extend(rows)
            self._last_commit = times.from_micros(rows[-1].recorded_at)
        except BaseException:  # Even an interrupt, which may have left a row half taken in.
            self._view = None
            raise
