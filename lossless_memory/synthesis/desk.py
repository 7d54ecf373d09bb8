"""What the calls of this package work with."""

from collections.abc import Callable

import attrs

from lossless_memory.config import ExportConfig
from lossless_memory.journal.journal import Journal
from lossless_memory.llm.chain import ModelChain
from lossless_memory.protocols import CountTokens
from lossless_memory.recall.results import Recall


@attrs.frozen(kw_only=True)
class Desk:
    """One scope's journal, with the models that write from it and the search that reads it."""

    journal: Journal
    chain: ModelChain | None
    count: CountTokens
    recall: Callable[..., Recall]
    export: ExportConfig
