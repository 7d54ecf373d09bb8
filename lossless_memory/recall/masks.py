"""Which passages a search may return."""

import numpy as np

from lossless_memory.facts.status import Facts
from lossless_memory.journal.filters import Filters, reach
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Summary
from lossless_memory.journal.records.notes import Amendment, Note
from lossless_memory.journal.view import View
from lossless_memory.recall.index.arrays import Mask
from lossless_memory.recall.index.scope_index import ScopeIndex


class Summaries:
    """Each summary's first and last original, and the summaries that a repair has replaced."""

    types = (Summary.type,)

    def __init__(self) -> None:
        self.ends: dict[str, tuple[str, str]] = {}
        self.replaced: list[str] = []

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Summary):
            first, last = record.sources[0], record.sources[-1]
            ends = self.ends.get(first, (first,))[0], self.ends.get(last, (last,))[-1]
            self.ends[record.id] = ends
            if record.replaces:
                self.replaced.append(record.replaces)


class _Amended(set[str]):
    """The notes that gained tags or metadata after the index took them in."""

    types = (Amendment.type,)

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Amendment) and (record.tags or record.metadata):
            self.add(record.target)


def passing(view: View, index: ScopeIndex, facts: Facts, filters: Filters) -> Mask:
    """Return which rows pass the filters, be they current or not."""
    table = index.table
    mask = np.ones(table.size, bool)
    mask[0] = False
    if filters.kinds or filters.tags:
        admitted = np.array([filters.admits(*group) for group in table.groups] or [False])
        mask &= admitted.take(table.group[: table.size])
    for entries in filters.conditions:
        mask &= index.with_metadata(entries)
    if filters.tags or filters.where:
        for id in view.project(_Amended):
            note = facts.present(view.get(id)) if id in view else None
            if isinstance(note, Note):
                passes = filters.admits(note.type, note.kind, note.tags)
                mask[index.rows_of({view.seq(id)})] = passes and filters.admits_metadata(note)
    if filters.role:
        mask &= table.spoken_by(np.arange(table.size), table.speakers_by_role.get(filters.role, ()))
    if filters.since or filters.until or filters.as_of:
        span, at = filters.span(), table.at[: table.size]
        mask &= (at >= span.start) & (at < span.stop)
    if filters.conversation:
        mask &= table.within(reach(view, filters.conversation))
    return mask


def eligible(view: View, index: ScopeIndex, facts: Facts, filters: Filters) -> Mask:
    """Return which rows pass the filters, and are not superseded, expired or replaced."""
    mask = passing(view, index, facts, filters)
    mask[index.cached_rows_of("retired", facts.retired)] = False
    if replaced := view.project(Summaries).replaced:
        mask[index.rows_of({view.find(id) or 0 for id in replaced})] = False
    return mask
