"""One scope's journal, held in this process."""

import sys
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, filterfalse, islice, starmap
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

from lossless_memory.errors import IncompatibleStore, NotFound
from lossless_memory.journal import admission, codec
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.journal import Restart, Tombstone
from lossless_memory.protocols import FORGOTTEN, Row, Store
from lossless_memory.text import validation

_LARGE_PAYLOAD = 64 * 1024
_ROW_OVERHEAD = 400  # Bytes: a row's id and columns, and its share of the projections.
_VIEW_OVERHEAD = 8 * 1024  # So that empty scopes are evicted too.
_FETCH_BATCH = 256
# Pages of payloads start small, for a process that asks once, and grow for one that goes on.
_FIRST_PAGE, _LARGEST_PAGE, _READS_PER_DOUBLING = 64, 4096, 32
_UNREAD = ""


class Columns(NamedTuple):
    """Rows without their payloads. `types` gives each type with the length of its run."""

    ids: Sequence[str]
    types: Sequence[tuple[str, int]]
    at: Sequence[int]
    recorded_at: Sequence[int]


class Projection(Protocol):
    """State that is built from the records of some types, in journal order.

    After a `forget` it is built again, and gets a `Tombstone` for each forgotten record.
    """

    @property
    def types(self) -> Collection[str]: ...

    def apply(self, seq: int, record: Record) -> None: ...


@runtime_checkable
class Resumable(Projection, Protocol):
    """A projection that can start from what an earlier process saved."""

    def resume(self, store: Store, view: "View") -> int:
        """Take in the first rows, and return the `seq` of the last of them, or 0."""


@runtime_checkable
class OutlivesForget(Protocol):
    """Attached state that removes a forgotten row itself, where starting afresh would cost more."""

    def on_forget(self, seq: int, tombstone_seq: int) -> None: ...


_P = TypeVar("_P", bound=Projection)
_R = TypeVar("_R", bound=Record)
_T = TypeVar("_T")


class View:
    """A scope's rows as columns indexed by `seq`, decoded into records on demand.

    Use one only inside `Journal.read` or a commit's plan. Each record that it returns is a fresh
    copy, so callers can hand it to users.
    """

    def __init__(self, scope: str, store: Store, *, redacts: bool = False) -> None:
        self.scope = scope
        self._redacts = redacts
        # Index 0 is a filler, since `seq` starts at 1.
        self.ids: list[str] = [""]
        self.types: list[str] = [FORGOTTEN]
        self.at = array("q", [0])
        self.erased: dict[int, int] = {}
        """The `seq` of each forgotten row with that of its tombstone or `Restart`, oldest first."""
        self.counts: Counter[str] = Counter()
        """How many records there are of each type, without the forgotten."""
        self.recorded_at = array("q", [0])
        self._payloads: list[str | None] = [None]  # None if it is too large to keep.
        self._seqs: dict[str, int] = {}
        self._by_type: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self._store = store
        self._ids_indexed = self._page_reads = 0
        self._bytes = _VIEW_OVERHEAD
        self._projections: dict[type[Any], tuple[Any, int]] = {}
        self._attached: dict[Hashable, Any] = {}
        self._outliving: dict[Hashable, OutlivesForget] = {}

    @property
    def head(self) -> int:
        return len(self.ids) - 1

    @property
    def nbytes(self) -> int:
        """An estimate of the memory that evicting this view frees."""
        attached = list(self._attached.values())
        return self._bytes + sum(getattr(state, "nbytes", 0) for state in attached)

    @property
    def awaits_tombstones(self) -> bool:
        """Whether a row was read after its purge, and its tombstone is yet to be read."""
        return any(seq not in self.erased for seq in self._by_type[FORGOTTEN])

    def __contains__(self, id: object) -> bool:
        """Tell whether a record with this id is here, and not forgotten."""
        return isinstance(id, str) and self.types[self._seqs_by_id().get(id, 0)] != FORGOTTEN

    def find(self, id: str) -> int | None:
        """Return the `seq` of an id, even a forgotten one, or None if it was never here."""
        return self._seqs_by_id().get(id)

    def seq(self, id: str) -> int:
        """Return the `seq` of a record, or raise `NotFound`."""
        seq = self._seqs_by_id().get(id) if isinstance(id, str) else None
        if seq and self.types[seq] != FORGOTTEN:
            return seq
        if seq:
            raise NotFound(f"The record {id} was forgotten, and cannot be brought back.")
        raise NotFound(
            f"No record has the id {validation.brief(id)} in the scope {self.scope!r}. "
            "Check the scope, or find the id with recall or grep."
        )

    def get(self, id: str) -> Record:
        return self.record(self.seq(id))

    def get_or_none(self, id: str | None) -> Record | None:
        """Like `get`, but return None for a record that is forgotten or was never here."""
        return self.get(id) if id is not None and id in self else None

    def record(self, seq: int) -> Record:
        """Return the record at `seq`, or its tombstone if it was forgotten."""
        seq = self.erased.get(seq, seq)
        return self._decode(seq, self._payloads[seq] or self._load([seq])[seq])

    def records(self, seqs: Iterable[int]) -> Iterator[Record]:
        """Like `record` for each `seq`, with large payloads fetched in batches."""
        return starmap(self._decode, self.payloads(seqs))

    def payloads(self, seqs: Iterable[int]) -> Iterator[tuple[int, str]]:
        """Yield each row's `seq` and JSON, or those of its tombstone if it was forgotten."""
        remaining = (self.erased.get(seq, seq) for seq in seqs)
        while batch := list(islice(remaining, _FETCH_BATCH)):
            loaded = self._load([seq for seq in batch if not self._payloads[seq]])
            for seq in batch:
                yield seq, self._payloads[seq] or loaded[seq]

    def seqs(self, *types: str, after: int = 0) -> Iterator[int]:
        """Return, in order, the `seq` of each record of these types that is not forgotten."""
        return filterfalse(self.erased.__contains__, self._seqs_of(types, after))

    def all(self, kind: type[_R], *, after: int = 0) -> Iterator[_R]:
        """Return, in order, the records of one class that are not forgotten."""
        records = self.records(self.seqs(kind.type, after=after))
        return (record for record in records if isinstance(record, kind))

    def as_stored(self, record: _R) -> _R:
        """Return a new record as a commit would store it, for comparing it with stored ones."""
        return admission.without_secrets(record) if self._redacts else record

    def key_as_stored(self, key: str) -> str:
        """Return a note's key as a commit would store it, for looking it up."""
        return admission.distinct_without_secrets(key) if self._redacts else key

    def project(self, kind: type[_P]) -> _P:
        """Return this view's one instance of a projection, brought up to date."""
        # Popped first, so that a projection which fails midway is built afresh the next time.
        projection, applied = self._projections.pop(kind, None) or (kind(), 0)
        if not applied and isinstance(projection, Resumable):
            applied = projection.resume(self._store, self)
        if applied < self.head:
            seqs = list(self._seqs_of(projection.types, applied))
            for seq, record in zip(seqs, self.records(seqs), strict=True):
                projection.apply(seq, record)
        self._projections[kind] = projection, self.head
        result: _P = projection
        return result

    def attach(self, key: object, create: Callable[[], _T]) -> _T:
        """Return state that is derived from this view, and made on first use.

        A `forget` drops it, as it drops each projection, unless it is an `OutlivesForget`.
        """
        if key not in self._attached:
            self._attached[key] = create()
            if isinstance(self._attached[key], OutlivesForget):
                self._outliving[key] = self._attached[key]
        state: _T = self._attached[key]
        return state

    def extend(self, rows: Iterable[Row]) -> None:
        """Take in the rows that follow the head."""
        for seq, _, id, type, at, recorded_at, payload in rows:
            if seq != len(self.ids):
                raise IncompatibleStore(
                    f"The journal of the scope {self.scope!r} is damaged: row {seq} follows "
                    f"row {self.head}. Restore the store from a backup."
                )
            held = len(payload) <= _LARGE_PAYLOAD
            self.ids.append(id)
            self.types.append(sys.intern(type))
            self.at.append(at)
            self.recorded_at.append(recorded_at)
            self._payloads.append(payload if held else None)
            self._by_type[type].append(seq)
            self.counts[type] += 1
            self._bytes += _ROW_OVERHEAD + (len(payload) if held else 0)
            if type == Tombstone.type:
                self._erase(seq, self._decode(seq, payload))
            elif type == Restart.type:
                self._restart(seq)

    def extend_unread(self, columns: Columns) -> None:
        """Like `extend`, for rows whose payloads are left in the store until they are needed."""
        first = len(self.ids)
        self.ids += columns.ids
        self.at.extend(columns.at)
        self.recorded_at.extend(columns.recorded_at)
        self._payloads += [_UNREAD] * len(columns.ids)
        self._bytes += _ROW_OVERHEAD * len(columns.ids)
        for type, length in columns.types:
            self._by_type[type].extend(range(len(self.types), len(self.types) + length))
            self.types += [sys.intern(type)] * length
            self.counts[type] += length
        for seq in list(self._seqs_of([Restart.type], first - 1)):
            self._restart(seq)
        for seq in list(self._seqs_of([Tombstone.type], first - 1)):
            with suppress(NotFound):  # Only a `Restart` erases a tombstone, and that row follows.
                self._erase(seq, self.record(seq))

    def _seqs_by_id(self) -> dict[str, int]:
        """It is built on demand, since a recall in a large scope may need no id at all."""
        first = self._ids_indexed + 1
        if first < len(self.ids):
            self._seqs.update(zip(self.ids[first:], range(first, len(self.ids)), strict=True))
            self._ids_indexed = self.head
        return self._seqs

    def _erase(self, seq: int, tombstone: Record) -> None:
        assert isinstance(tombstone, Tombstone)
        target = self._seqs_by_id()[tombstone.target]
        if self.types[target] == FORGOTTEN and target not in self.erased:
            seqs = self._by_type[tombstone.was]  # The purged row no longer says what it was.
            seqs.insert(bisect_right(seqs, target), target)
        self.erased[target] = seq
        self.counts[self.types[target]] -= 1
        self.types[target] = FORGOTTEN
        self._payloads[target] = "{}"
        self._reset_derived(target, seq)

    def _restart(self, seq: int) -> None:
        """Erase every row before `seq`. No projection learns of them, not even by a tombstone."""
        for row in range(1, seq):
            if row not in self.erased:
                self.counts[self.types[row]] -= 1
            self.types[row] = FORGOTTEN
            self._payloads[row] = "{}"
            self._reset_derived(row, seq)
        self.erased = dict.fromkeys(range(1, seq), seq)
        for seqs in self._by_type.values():
            del seqs[: bisect_left(seqs, seq)]
        self._seqs, self._ids_indexed = {}, seq - 1

    def _reset_derived(self, forgotten: int, tombstone_seq: int) -> None:
        self._projections.clear()
        self._attached = dict(self._outliving)
        for state in self._outliving.values():
            state.on_forget(forgotten, tombstone_seq)

    def _seqs_of(self, types: Collection[str], after: int) -> Iterator[int]:
        columns = [self._by_type[type] for type in types]
        later = [seqs[bisect_right(seqs, after) :] for seqs in columns if seqs and seqs[-1] > after]
        return iter(later[0] if len(later) == 1 else sorted(chain.from_iterable(later)))

    def _load(self, seqs: Collection[int]) -> dict[int, str]:
        loaded: dict[int, str] = {}
        for seq in seqs:
            if self._payloads[seq] == _UNREAD:
                loaded |= self._read_page(seq)
        large = [self.ids[seq] for seq in seqs if seq not in loaded]
        if large:
            rows = self._store.fetch(self.scope, large)
            absent = set(large).difference(row.id for row in rows)
            if absent:
                raise IncompatibleStore(
                    f"The journal of the scope {self.scope!r} is damaged: the row of "
                    f"{min(absent)} is missing. Restore the store from a backup."
                )
            loaded |= {row.seq: row.payload for row in rows if row.type != FORGOTTEN}
        for seq in seqs:
            if seq not in loaded:
                raise NotFound(f"The record {self.ids[seq]} was forgotten just now. Try again.")
        return loaded

    def _read_page(self, seq: int) -> dict[int, str]:
        """Read the unread payloads around a row, keep the small ones, and return them all."""
        size = min(_FIRST_PAGE << (self._page_reads // _READS_PER_DOUBLING), _LARGEST_PAGE)
        self._page_reads += 1
        after = seq - 1 - (seq - 1) % size
        page = {
            row.seq: row.payload
            for row in self._store.read(self.scope, after, min(size, self.head - after))
            if self._payloads[row.seq] == _UNREAD
            and (row.id, row.type) == (self.ids[row.seq], self.types[row.seq])
        }
        for each, payload in page.items():
            held = len(payload) <= _LARGE_PAYLOAD
            self._payloads[each] = payload if held else None
            self._bytes += len(payload) if held else 0
        return page

    def _decode(self, seq: int, payload: str) -> Record:
        return codec.decode(
            self.ids[seq], self.types[seq], self.at[seq], self.recorded_at[seq], payload
        )
