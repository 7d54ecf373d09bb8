"""The parts that all scopes of an open memory share: set up whole, and closed in order."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from weakref import WeakSet

from lossless_memory.api.conversation import Conversation
from lossless_memory.config import Config, DreamConfig
from lossless_memory.context.compaction.background import Background
from lossless_memory.context.compaction.compactor import Compactor
from lossless_memory.context.recent import save_all_snapshots
from lossless_memory.context.services import ScopeServices
from lossless_memory.context.summarizers.custom import validate_summarizer
from lossless_memory.context.summarizers.fallback import FallbackSummarizer
from lossless_memory.errors import InvalidInput, StoreError
from lossless_memory.forgetting import erasure
from lossless_memory.forgetting.operations import Forgetting
from lossless_memory.history.index import save_index
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.scope_cache import ScopeCache, open_store
from lossless_memory.messages.tokens.counter import token_counter
from lossless_memory.models.embedders.factory import EmbedderSource, open_embedder
from lossless_memory.models.llm.factory import open_chains
from lossless_memory.protocols import CountTokens, LlmCall, Reranker, Retriever, Store, Summarizer
from lossless_memory.synthesis.dream.background import BackgroundDreams

_logger = logging.getLogger("lossless_memory")


class Runtime:
    """Wires the store, the models and the recall engine together."""

    def __init__(
        self,
        url: str | os.PathLike[str] | None,
        config: Config,
        *,
        store: Store | None,
        embedder: EmbedderSource,
        llm: LlmCall | Sequence[LlmCall] | None,
        summarizer: Summarizer | None,
        retrievers: Sequence[str | Retriever] | None,
        reranker: Reranker | None,
        count_tokens: CountTokens | None,
    ) -> None:
        # This loads numpy, which `import lossless_memory` does not.
        from lossless_memory.recall.engine import RecallEngine

        self.config = config
        self.count = token_counter(count_tokens)
        self.background = Background()
        with ExitStack() as opened:
            self.chains = open_chains(config.llm, llm)
            opened.callback(self.chains.close)
            self.summarizer = validate_summarizer(summarizer)
            self.embedder = open_embedder(config.embedder, embedder)
            self.engine = RecallEngine(
                config.recall,
                embedder=self.embedder,
                retrievers=retrievers,
                reranker=reranker,
                count=self.count,
            )
            # The store comes last, so that a bad setting leaves no new file behind.
            self.scopes = ScopeCache(_store(url, config, store), config.store, redact=config.redact)
            if store is None:
                opened.callback(self.scopes.store.close)
            self.engine.accept(self.scopes.store)
            opened.pop_all()
        self._owns_store = store is None
        self._resumed: WeakSet[Journal] = WeakSet()
        self.dreams = BackgroundDreams(
            config.dream if self.chains.synthesis else DreamConfig(),
            lambda scope: self.services(self.journal(scope)),
            self.background.closing,
        )

    def journal(self, scope: str) -> Journal:
        """Return a scope's journal. Its first use takes up an interrupted purge or dream."""
        journal = self.scopes.journal(scope)
        if journal not in self._resumed:
            with journal.read() as view:
                interrupted = erasure.pending(view)
            self._resumed.add(journal)
            self.dreams.opened(scope)
            try:
                if interrupted:
                    erasure.resume(journal)
            except StoreError as error:  # What was forgotten is hidden all the same.
                _logger.warning("Forgotten records are still in the store's files: %s", error)
        return journal

    def after_write(self, journal: Journal) -> None:
        """Have what was just committed indexed, and learned from if that is switched on."""
        self.engine.after_write(journal)
        save_index(journal)
        self.dreams.written(journal.scope)

    def compactor(self, journal: Journal, shared: tuple[Journal, ...] = ()) -> Compactor:
        services = self.services(journal, shared)
        summarizer = FallbackSummarizer.of(journal, self.chains, services.count, self.summarizer)
        return Compactor(services, summarizer, self.background.closing)

    def conversation(self, journal: Journal, shared: tuple[Journal, ...], id: str) -> Conversation:
        return Conversation(
            id, self.compactor(journal, shared), self.background, self.forgetting(journal)
        )

    def forgetting(self, journal: Journal) -> Forgetting:
        return Forgetting(journal, self.engine.read_index)

    def services(self, journal: Journal, shared: tuple[Journal, ...] = ()) -> ScopeServices:
        return ScopeServices(
            journal=journal,
            config=self.config,
            chains=self.chains,
            count=self.count,
            embedder=self.embedder,
            recall=partial(self.engine.recall, journal, shared=shared),
            after_write=partial(self.after_write, journal),
            shared=shared,
        )

    def close(self) -> None:
        """Cancel the models, save the indexes, then let go of the store. Twice is fine."""
        if self.background.closing.is_set() or self.scopes.forked:
            return
        with ExitStack() as steps:  # Last in, first out, and each runs even if another fails.
            if self._owns_store:
                steps.callback(self.scopes.store.close)
            steps.callback(self.scopes.close)
            steps.callback(self.engine.close, reversed(self.scopes.loaded()))
            steps.callback(save_all_snapshots, self.scopes.loaded())
            steps.callback(self.dreams.close)
            steps.callback(self.background.close)
            steps.callback(self.chains.close)
            self.background.closing.set()


def _store(url: str | os.PathLike[str] | None, config: Config, store: Store | None) -> Store:
    if store is not None:
        if url is not None:
            raise InvalidInput("Both a URL and store= were given. Pass one of them.")
        # Not `isinstance`, which from Python 3.12 on refuses a proxy that uses `__getattr__`.
        if not all(hasattr(store, name) for name in vars(Store) if not name.startswith("_")):
            raise InvalidInput("store= must implement the Store protocol. Pass a path as url=.")
        return store
    location = config.url if url is None else url
    if location is None:
        raise InvalidInput(
            'No store is named. Pass a URL, such as Memory.open("agent.duckdb") or "memory://", '
            "or set url in the config, or LOSSLESS_MEMORY_URL in the environment."
        )
    return open_store(location, config.store)
