"""All that the author of a backend needs, beside `lossless_memory.errors`."""

from lossless_memory.backend.batches import row_batches
from lossless_memory.backend.local_files import local_path, make_folder, sync_folder
from lossless_memory.backend.lock import FileLock
from lossless_memory.backend.outage import outage_wait
from lossless_memory.backend.store_errors import (
    check_format,
    closed,
    damaged,
    not_a_store,
    read_only,
    unusable,
)
from lossless_memory.config import StoreConfig
from lossless_memory.messages.content import well_formed
from lossless_memory.protocols import (
    FORGOTTEN,
    FORMAT_VERSION,
    Passage,
    Query,
    Row,
    Segment,
    Store,
    StoreIndex,
)

__all__ = [
    "FORGOTTEN",
    "FORMAT_VERSION",
    "FileLock",
    "Passage",
    "Query",
    "Row",
    "Segment",
    "Store",
    "StoreConfig",
    "StoreIndex",
    "check_format",
    "closed",
    "damaged",
    "local_path",
    "make_folder",
    "not_a_store",
    "outage_wait",
    "read_only",
    "row_batches",
    "sync_folder",
    "unusable",
    "well_formed",
]
