"""The journal in one DuckDB file."""

from lossless_memory.backend import StoreConfig, local_path
from lossless_memory_duckdb.store import DuckDBStore

__all__ = ["DuckDBStore"]


def open_store(url: str, config: StoreConfig) -> DuckDBStore:
    return DuckDBStore(local_path(url), config.timeout)
