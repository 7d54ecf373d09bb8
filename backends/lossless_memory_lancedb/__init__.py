"""The journal in LanceDB, on disk or on S3."""

from lossless_memory.backend import StoreConfig
from lossless_memory_lancedb.location import Location
from lossless_memory_lancedb.store import LanceDBStore


def open_store(url: str, config: StoreConfig) -> LanceDBStore:
    return LanceDBStore(Location(url, config))
