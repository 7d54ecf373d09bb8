"""A scope's entities, most mentioned first, kept in order between calls."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Iterator, Set

from lossless_memory.entities.index import EntityIndex
from lossless_memory.entities.results import Entity
from lossless_memory.entities.rule_extraction import names_of
from lossless_memory.facts.notes import selection
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.notes import Extraction
from lossless_memory.journal.view import View
from lossless_memory.text import times


class EntitiesByMentions:
    """A projection, so that a `forget` empties it. `update` takes in only what has changed."""

    types = (Extraction.type,)

    def __init__(self) -> None:
        self._head = 0
        self._retired: Set[int] = frozenset()
        self._times: dict[str, array[int]] = {}  # When each entity was mentioned, in order.
        self._ranks: dict[str, tuple[int, str, str]] = {}
        self._order: list[tuple[int, str, str]] = []

    def apply(self, seq: int, record: Record) -> None:
        self._head = 0  # A model's aliases can join or part any entities.

    def __iter__(self) -> Iterator[str]:
        return (key for _, _, key in self._order)

    def update(self, view: View, index: EntityIndex, retired: Set[int]) -> None:
        head, self._head = self._head, 0  # An update that is interrupted starts afresh.
        mentioned, reclassified = index.take_changes()
        if not head:
            self._times, self._ranks, self._order = {}, {}, []
            reclassified = set(index)
        elif retired is not self._retired:
            for record in view.records(retired ^ self._retired):
                reclassified.update(map(index.by_models.resolve, names_of(record)))
                reclassified.update(index.by_models.named_in(record.id))
        for key in mentioned | reclassified:
            if key in reclassified:
                self._times[key] = array("q")
            moments = self._times.setdefault(key, array("q"))
            new = index.mentions(key, after=0 if key in reclassified else head) - retired
            for at in sorted(view.at[seq] for seq in new):
                insort(moments, at)
            if old := self._ranks.pop(key, None):
                del self._order[bisect_left(self._order, old)]
            if moments:
                self._ranks[key] = -len(moments), index.name(key), key
        ranks = [self._ranks[key] for key in mentioned | reclassified if key in self._ranks]
        for rank in sorted(ranks):  # In order, so that the first build only appends.
            insort(self._order, rank)
        self._head, self._retired = view.head, retired

    def entity(
        self, index: EntityIndex, key: str, period: range = selection.ALWAYS
    ) -> Entity | None:
        """Return an entity with the figures of a period, or None if it was not mentioned then."""
        moments = self._times.get(key, ())
        start, stop = bisect_left(moments, period.start), bisect_left(moments, period.stop)
        if start >= stop:
            return None
        return Entity(
            name=index.name(key),
            type=index.type(key),
            aliases=tuple(index.aliases(key).values()),
            count=stop - start,
            first_at=times.from_micros(moments[start]),
            last_at=times.from_micros(moments[stop - 1]),
        )

    def during(self, period: range) -> Iterator[str]:
        """Return the entities that were mentioned in a period, the most mentioned then first."""
        if period == selection.ALWAYS:
            return iter(self)
        ranks = []
        for _, name, key in self._order:
            moments = self._times[key]
            if moments[-1] >= period.start:
                count = bisect_left(moments, period.stop) - bisect_left(moments, period.start)
                ranks.append((-count, name, key))
        return (key for count, _, key in sorted(ranks) if count < 0)
