"""A form that is sent twice, as by a double click, is acted on once and answered alike."""

import hashlib
import threading
from collections.abc import Callable

from cachetools import LRUCache

from lossless_memory.interfaces.viewer.visit import Visit


class Once:
    """Runs actions one at a time. Each rendered form has its own `once` field."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._addresses: LRUCache[bytes, str] = LRUCache(64)

    def run(self, action: Callable[[Visit], str], visit: Visit) -> str:
        sent = hashlib.sha256(ascii((visit.path, visit.fields)).encode()).digest()
        with self._lock:
            if sent not in self._addresses or not visit.text("once"):
                self._addresses[sent] = action(visit)
            return self._addresses[sent]
