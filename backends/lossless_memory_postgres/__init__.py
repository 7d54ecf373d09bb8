"""The journal in a PostgreSQL database. It needs the extra "postgres"."""

from lossless_memory.backend import Store, StoreConfig
from lossless_memory.errors import require


def open_store(url: str, config: StoreConfig) -> Store:
    require("psycopg", extra="postgres")
    require("psycopg_pool", extra="postgres")
    from lossless_memory_postgres.store import PostgresStore

    return PostgresStore(url, config.timeout)
