"""Opening a store, and keeping the views of its busiest scopes in memory."""

import os
import re
import threading
from collections import OrderedDict
from importlib.metadata import EntryPoints, distributions, entry_points
from weakref import WeakValueDictionary

from lossless_memory.config import StoreConfig
from lossless_memory.errors import StoreError
from lossless_memory.journal.journal import Journal
from lossless_memory.protocols import Store
from lossless_memory.text import times, validation

_BACKENDS = "lossless_memory.backends"
_URL = re.compile(r"([A-Za-z][\w+.-]+)://(.*)", re.DOTALL)
_USES_PER_MEASURE = 64


def open_store(url: str | os.PathLike[str], config: StoreConfig | None = None) -> Store:
    """Open the backend that is registered for the URL's scheme. A bare path means DuckDB."""
    location = validation.text(os.fspath(url) if isinstance(url, os.PathLike) else url, "The URL")
    parsed = _URL.fullmatch(location)
    scheme, rest = (parsed[1].lower(), parsed[2]) if parsed else ("duckdb", location)
    # Our own are looked at first, since listing those of every installed package is slow.
    own = (each for found in distributions(name="lossless-memory") for each in found.entry_points)
    backends = EntryPoints(own).select(group=_BACKENDS)
    if scheme not in backends.names:
        backends = entry_points(group=_BACKENDS)
    validation.choice(scheme, "URL scheme", sorted(backends.names))
    store: Store = backends[scheme].load()(f"{scheme}://{rest}", config or StoreConfig())
    return store


class ScopeCache:
    """A store's journals. Past `store.cache_mb`, those idle for longest lose their views."""

    def __init__(
        self,
        store: Store,
        config: StoreConfig,
        clock: times.Clock = times.now,
        *,
        redact: bool = False,
    ) -> None:
        self.store = store
        self._config = config
        self._clock = clock
        self._redact = redact
        self._lock = threading.Lock()
        self._journals: WeakValueDictionary[str, Journal] = WeakValueDictionary()
        self._sizes: OrderedDict[Journal, int] = OrderedDict()  # The last one used is last.
        self._total = self._uses = 0
        self._pid = os.getpid()
        self._closed = False

    def journal(self, scope: str) -> Journal:
        self.check_open()
        with self._lock:
            journal = self._journals.get(scope)
            if journal is None or journal.outdated:
                journal = self._journals[scope] = Journal(
                    self.store,
                    scope,
                    self._config,
                    redact=self._redact,
                    clock=self._clock,
                    on_use=self._used,
                )
            return journal

    def loaded(self) -> list[Journal]:
        """Return the journals whose views are in memory."""
        with self._lock:
            return list(self._sizes)

    def check_open(self) -> None:
        if self._closed:
            raise StoreError("This memory is closed. Open it again with Memory.open.")
        if self.forked:
            raise StoreError(
                "This memory was opened before a fork, and its locks and threads did not come "
                "along. Open it in the child process, and start workers with the 'spawn' method."
            )

    @property
    def forked(self) -> bool:
        return os.getpid() != self._pid

    def close(self) -> None:
        self._closed = True
        for journal in self.loaded():
            journal.evict()

    def _used(self, journal: Journal) -> None:
        self.check_open()
        with self._lock:
            last = next(reversed(self._sizes), None)
            self._uses += 1
            if last is journal and self._uses % _USES_PER_MEASURE:
                return
            # A view grows while it is used, so the one used last is measured again as well.
            for measured in (last or journal, journal):
                size = measured.nbytes
                self._total += size - self._sizes.pop(measured, 0)
                self._sizes[measured] = size
            self._evict_to(self._config.cache_mb * 2**20)

    def _evict_to(self, limit: float) -> None:
        """Evict views, the longest unused first, until `limit` bytes are left. Keep the newest."""
        if self._total <= limit:
            return
        for idle in list(self._sizes)[:-1]:
            if self._total > limit and idle.evict():
                self._total -= self._sizes.pop(idle)
