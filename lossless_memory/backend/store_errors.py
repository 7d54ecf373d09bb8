"""The errors that every backend raises, in the same words. `location` names the store."""

from lossless_memory.errors import IncompatibleStore, StoreError
from lossless_memory.protocols import FORMAT_VERSION


def check_format(version: int, location: object) -> None:
    if version > FORMAT_VERSION:
        raise IncompatibleStore(
            f"The store {location} has format {version}, and this version of lossless_memory reads "
            f"up to format {FORMAT_VERSION}. Upgrade lossless_memory."
        )


def not_a_store(location: object) -> IncompatibleStore:
    return IncompatibleStore(
        f"{location} is not a lossless_memory store of this kind, and was left as it is. Check the "
        "path and the scheme (duckdb:// is a file, lancedb:// a folder), or choose a new path."
    )


def damaged(location: object, cause: object) -> IncompatibleStore:
    return IncompatibleStore(
        f"The store {location} is damaged, and was left as it is ({cause}). "
        "Restore it from a backup."
    )


def unusable(location: object, cause: object) -> StoreError:
    return StoreError(
        f"Cannot use the store {location}: {cause}. Check its path, permissions and free space."
    )


def read_only(location: object) -> StoreError:
    return StoreError(f"The store {location} is read-only. Allow writing to it, or use a copy.")


def closed(location: object) -> StoreError:
    return StoreError(f"The store {location} is closed. Open it again.")
