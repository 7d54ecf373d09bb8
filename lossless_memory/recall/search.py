"""The state of one search, which the retrievers and the ranker share."""

import attrs

from lossless_memory.journal.view import View
from lossless_memory.recall.index.arrays import Mask
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.recall.masks import Validity
from lossless_memory.recall.parsed_query import ParsedQuery
from lossless_memory.recall.request import RecallRequest


@attrs.frozen(eq=False)
class Search:
    """Use it only while the view is held. `allowed` says which passages may be returned."""

    view: View
    index: ScopeIndex
    request: RecallRequest
    query: ParsedQuery
    validity: Validity
    allowed: Mask
