"""The journal in one DuckDB file."""

from lossless_memory.backend import local_files
from lossless_memory.config import StoreConfig
from lossless_memory_duckdb.store import DuckDBStore

__all__ = ["DuckDBStore"]


def open_store(url: str, config: StoreConfig) -> DuckDBStore:
    return DuckDBStore(local_files.local_path(url), config.timeout)
