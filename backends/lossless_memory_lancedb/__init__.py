"""The journal in LanceDB, on disk or on S3."""

from lossless_memory.config import StoreConfig
from lossless_memory_lancedb.location import Place
from lossless_memory_lancedb.store import LanceDBStore


def open_store(url: str, config: StoreConfig) -> LanceDBStore:
    return LanceDBStore(Place(url, config))
