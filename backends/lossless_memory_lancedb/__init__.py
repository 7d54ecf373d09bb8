"""The journal in LanceDB, on disk or on S3."""

from lossless_memory.backend import StoreConfig
from lossless_memory.errors import MissingExtra

try:
    from lossless_memory_lancedb.location import Location
    from lossless_memory_lancedb.store import LanceDBStore
except ModuleNotFoundError as error:
    raise MissingExtra(
        f"A lancedb:// or s3:// store needs the package lancedb ({error}), which has no wheel for "
        "Intel Macs or Windows on Arm. Use a DuckDB or Postgres store there, and elsewhere run "
        "`pip install lancedb`."
    ) from error


def open_store(url: str, config: StoreConfig) -> LanceDBStore:
    return LanceDBStore(Location(url, config))
