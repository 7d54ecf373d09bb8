"""The journal, models and search of one scope, which conversations and synthesis work with."""

from collections.abc import Callable

import attrs

from lossless_memory.config import Config
from lossless_memory.journal.journal import Journal
from lossless_memory.models.llm.factory import Chains
from lossless_memory.protocols import CountTokens, Embedder
from lossless_memory.recall.results import Recall


@attrs.frozen(kw_only=True)
class ScopeServices:
    journal: Journal
    config: Config
    chains: Chains
    count: CountTokens
    embedder: Embedder | None
    recall: Callable[..., Recall]
    after_write: Callable[[], None]
    """Call this after a commit, so that the new records are indexed."""
    shared: tuple[Journal, ...] = ()
    """Scopes that a context also draws on, and `recall` searches. Never store their text."""
