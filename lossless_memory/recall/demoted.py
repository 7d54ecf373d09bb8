"""Messages that match a query without being an answer. They rank last, with a flag."""

from collections.abc import Sequence, Set

import attrs
import numpy as np

from lossless_memory.journal.filters import Filters
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES
from lossless_memory.recall.index.arrays import NO_ROWS, Ints
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.recall.results import Hit

_FLAGS = {"instruction": PassageTrait.INSTRUCTION, "memory_tool": PassageTrait.OWN_TOOL}
_SHARE_OF_SCORE = 0.25


@attrs.frozen(eq=False)
class Demoted:
    """System prompts, the traffic of our own tools, and the `abandoned` turns, by their `seq`."""

    _index: ScopeIndex
    _abandoned: Set[int]

    def rows(self, filters: Filters) -> Ints:
        """Return the passages to rank last. A filter on a system role asks for the prompts."""
        table = self._index.table
        always = NO_ROWS if filters.role in SYSTEM_ROLES else table.demoted
        if not self._abandoned:
            return always
        return np.concatenate([always, self._index.cached_rows_of("abandoned", self._abandoned)])

    def flags(self, row: int) -> tuple[str, ...]:
        table = self._index.table
        if not (self._abandoned or len(table.demoted)):
            return ()
        flags = tuple(flag for flag, trait in _FLAGS.items() if table.traits[row] & trait)
        return (*flags, "abandoned") if table.seq[row] in self._abandoned else flags


def below(hits: Sequence[Hit], demoted: Sequence[Hit]) -> list[Hit]:
    """Return the demoted hits with low scores, none of them above that of another hit."""
    most = hits[-1].score if hits else 1.0
    return [attrs.evolve(hit, score=min(hit.score * _SHARE_OF_SCORE, most)) for hit in demoted]
