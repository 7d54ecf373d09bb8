"""The reference store: the journal in plain lists, gone when the process ends."""

import threading
from collections.abc import Collection, Sequence

from lossless_memory.backend import Row, Segment, StoreConfig
from lossless_memory.errors import HeadMoved, InvalidInput

__all__ = ["InMemoryStore"]


class InMemoryStore:
    """Implements `Store`. Pass one as `store=` to share it between several `Memory.open` calls."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rows: dict[str, list[Row]] = {}
        self._seqs: dict[str, dict[str, int]] = {}
        self._segments: dict[str, list[Segment]] = {}

    def scopes(self) -> Sequence[str]:
        with self._lock:
            return sorted(scope for scope, rows in self._rows.items() if rows)

    def head(self, scope: str) -> int:
        with self._lock:
            return len(self._rows.get(scope, ()))

    def commit(self, scope: str, rows: Sequence[Row], expected_head: int) -> None:
        with self._lock:
            stored = self._rows.setdefault(scope, [])
            if len(stored) != expected_head:
                raise HeadMoved(f"The head is {len(stored)}, not {expected_head}.")
            stored.extend(rows)
            self._seqs.setdefault(scope, {}).update((row.id, row.seq) for row in rows)

    def read(self, scope: str, after: int, limit: int) -> Sequence[Row]:
        with self._lock:
            return self._rows.get(scope, [])[after : after + limit]

    def fetch(self, scope: str, ids: Collection[str]) -> Sequence[Row]:
        with self._lock:
            seqs = self._seqs.get(scope, {})
            return sorted(self._rows[scope][seqs[id] - 1] for id in set(ids) if id in seqs)

    def purge(self, scope: str, seqs: Collection[int]) -> None:
        doomed = set(seqs)
        with self._lock:
            rows = self._rows.get(scope, [])
            self._rows[scope] = [row.blanked() if row.seq in doomed else row for row in rows]
            self._segments[scope] = [
                segment
                for segment in self._segments.get(scope, ())
                if doomed.isdisjoint(range(segment.first, segment.last + 1))
            ]

    def save_segment(self, scope: str, segment: Segment) -> None:
        def replaced(old: Segment) -> bool:
            within = segment.first <= old.first and old.last <= segment.last
            return within and old.producer == segment.producer

        with self._lock:
            kept = [old for old in self._segments.get(scope, ()) if not replaced(old)]
            self._segments[scope] = [*kept, segment]

    def segments(self, scope: str, producer: str, after: int = 0) -> Sequence[Segment]:
        with self._lock:
            stored = self._segments.get(scope, ())
            found = [each for each in stored if each.producer == producer and each.last > after]
        return sorted(found, key=lambda segment: (segment.first, segment.last))

    def producers(self, scope: str) -> Sequence[str]:
        with self._lock:
            return sorted({segment.producer for segment in self._segments.get(scope, ())})

    def drop_segments(self, scope: str, producer: str) -> None:
        with self._lock:
            stored = self._segments.get(scope, ())
            self._segments[scope] = [each for each in stored if each.producer != producer]

    def close(self) -> None:
        """There is nothing to release."""


def open_store(url: str, config: StoreConfig) -> InMemoryStore:
    if url != "memory://":
        raise InvalidInput(
            f"An in-memory store has no name or path, but the URL is {url!r}. Use memory://, or "
            "pass one InMemoryStore as store= to share it."
        )
    return InMemoryStore()
