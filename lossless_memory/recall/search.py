"""The state of one search, which the retrievers and the ranker share."""

from datetime import datetime
from functools import cached_property

import attrs
import numpy as np

from lossless_memory.facts.status import Facts
from lossless_memory.journal.view import View
from lossless_memory.recall.demoted import Demoted
from lossless_memory.recall.index.arrays import Floats, Ints, Mask
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.parsed_query import ParsedQuery
from lossless_memory.recall.request import RecallRequest
from lossless_memory.recall.time import ranges


@attrs.frozen(eq=False, kw_only=True)
class Search:
    """Use it only while the view is held."""

    view: View
    index: ScopeIndex
    request: RecallRequest
    query: ParsedQuery
    now: datetime
    """When the query is asked, in the zone whose days it speaks of."""
    facts: Facts
    demoted: Demoted
    allowed: Mask
    """Which passages may be returned."""

    @property
    def named_speakers(self) -> list[int]:
        by_word = self.index.table.speakers_by_word
        return [speaker for name in self.query.names for speaker in by_word[name]]

    def unlikely_speaker(self, rows: Ints) -> Floats:
        """Return, from 0 to 1, how surely each passage is by someone other than the one meant."""
        return self._unlikely.take(self.index.table.speaker.take(rows))

    @cached_property
    def _unlikely(self) -> Floats:
        table, intent, named = self.index.table, self.query.intent, self.named_speakers
        unlikely = np.full(len(table.speakers), 1.0 if named else float(intent.role_certainty))
        # The speaker 0 is that of notes and sources.
        unlikely[[0, *(named or table.speakers_by_role.get(intent.role, []))]] = 0
        return unlikely

    @cached_property
    def times(self) -> ranges.TimeRanges | None:
        """The times that the query names, if it names any that can be told."""
        if not self.query.time:
            return None
        return (
            ranges.of_reference(self.query.time, self.index.table, self.allowed, self.now) or None
        )
