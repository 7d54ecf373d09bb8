"""Where a store is, in a folder or under an S3 prefix, and the tables that are there."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import lancedb
import pyarrow as pa
from lancedb.db import LanceDBConnection
from lancedb.table import Table

from lossless_memory.backend import (
    FORMAT_VERSION,
    StoreConfig,
    check_format,
    damaged,
    local_path,
    make_folder,
    not_a_store,
    unusable,
)
from lossless_memory.errors import InvalidInput, LosslessMemoryError, StoreError

UNCOMPRESSED = {"lance-encoding:compression": "none"}
"""Lets anyone verify an erasure by searching the files."""

NO_RETENTION = timedelta(milliseconds=1)
"""How long to keep old versions that nobody can be reading. Zero would draw a warning."""

_STAMP = "lossless_memory"
_METADATA_CACHE = 16 * 2**20  # Lance's own default lets old versions' metadata grow to 1 GB.
_INDEX_CACHE = 256 * 2**20
_S3_URL = re.compile(r"s3://[\w.-]+(/[^?#\s]*)?")
_NOT_DAMAGE = re.compile(
    r"os error (?!2\))|store: .S3|S3 error|error sending request|NoSuchBucket|credential|"
    r"privileges|timed out|concurrent writers|conflict|Permission denied|Read-only",
    re.IGNORECASE,
)
_S3_ANSWER = re.compile("<Code>([^<]*)</Code>.*?<Message>([^<]*)")
_RUST_SOURCE = re.compile(r",? (location: )?\S+\.rs:\d+:\d+")
# When two creations of a table overlap, the later one silently overwrites the earlier, with all
# that was committed to it. One that registers a base fails instead. Nothing is stored there.
_CREATE_ONCE = [{"path": "memory://unused", "name": "create-once", "id": 1}]


class Location:
    """`folder` is set on a local disk, where a lock keeps writers apart. S3 has no locks."""

    def __init__(self, url: str, config: StoreConfig) -> None:
        self.folder = None if url.startswith("s3://") else local_path(url)
        if self.folder is None and not _S3_URL.fullmatch(url):
            raise InvalidInput(
                "An S3 URL is s3://BUCKET/PREFIX and no more. Put the endpoint and the keys in "
                "store.options, or in the AWS_ environment variables."
            )
        self.uri = str(self.folder or url.rstrip("/"))
        self.timeout = config.timeout
        self.writable = True
        seconds = math.ceil(min(config.timeout, 86_400))
        timeouts = {"client_retry_timeout": str(seconds), "connect_timeout": f"{seconds}s"}
        self._options = {**({"local_fsync": "true"} if self.folder else timeouts), **config.options}
        # Each commit leaves an entry in Lance's index cache, even on a table that has no index.
        self._session = lancedb.Session(0, _METADATA_CACHE)
        self._indexed_session = lancedb.Session(_INDEX_CACHE, _METADATA_CACHE)
        with self.own_errors():
            self._check_or_stamp()

    def connect(self, path: str = "", *, indexed: bool = False) -> LanceDBConnection:
        """Return the database at a path within the store. On a disk, this creates its folder.

        Only a connection that is `indexed` keeps its tables' indexes in memory.
        """
        session = self._indexed_session if indexed else self._session
        uri = self.folder / path if self.folder else f"{self.uri}/{path}"
        try:
            return LanceDBConnection(uri, storage_options=self._options, session=session)
        except Exception as error:  # noqa: BLE001 (No table was read yet, so this is no damage.)
            raise self._unusable(self._cause(error)) from None

    def names(self, db: LanceDBConnection) -> list[str]:
        """Return the tables' names, with those that are half created or half dropped."""
        names: list[str] = []
        token = None
        while True:
            page = db.list_tables(page_token=token, limit=10_000)
            names += page.tables
            token = page.page_token
            if not token:
                return sorted(names)

    def names_in(self, path: str) -> list[str]:
        there = self.folder is None or (self.folder / path).is_dir()
        return self.names(self.connect(path)) if there else []

    def open(self, db: LanceDBConnection, name: str) -> Table | None:
        try:
            # `local_fsync` is ignored unless it is given for each table.
            return db.open_table(name, storage_options=self._options)
        except ValueError as error:
            if "was not found" in str(error):
                return None
            raise

    def create(
        self, db: LanceDBConnection, name: str, schema: pa.Schema, data: Any = None
    ) -> Table:
        """Create a table with its data, all or nothing, or open it if another writer was first."""
        bases = None if self.folder else _CREATE_ONCE
        try:
            return db.create_table(
                name, data, schema, storage_options=self._options, initial_bases=bases
            )
        except (ValueError, RuntimeError, OSError):
            table = self.open(db, name)
            if table is None:
                raise
            return table

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        try:
            yield
        except LosslessMemoryError:
            raise
        except Exception as error:  # noqa: BLE001 (Lance's errors have no common class.)
            cause = self._cause(error)
            if _NOT_DAMAGE.search(str(error)) or getattr(error, "errno", None):
                raise self._unusable(cause) from None
            raise damaged(self.uri, cause) from None

    def _cause(self, error: Exception) -> str:
        """Return an error's words without the keys that it may quote. Never chain the error."""
        cause = _RUST_SOURCE.sub("", " ".join(str(error).split()))
        for name, value in [*self._options.items(), *os.environ.items()]:
            if len(value) > 3 and re.search("secret|token|key|password", name, re.I):
                cause = cause.replace(value, "***")
        answer = _S3_ANSWER.search(cause)
        if answer:
            cause = f"the server answered {answer[1]}: {answer[2]}"
        return cause[:500].rstrip(".")

    def _unusable(self, cause: str) -> StoreError:
        if self.folder:
            return unusable(self.uri, cause)
        return StoreError(
            f"Cannot use the store {self.uri}: {cause}. Check that the bucket exists, and the "
            "endpoint and the keys in store.options."
        )

    def _check_or_stamp(self) -> None:
        if self.folder:
            self._prepare(self.folder)
        db = self.connect()
        stamp = self.open(db, _STAMP)
        if stamp is None:
            used = self.names_in("scopes") or set(self.names(db)) - {_STAMP}
            # Another writer may have stamped the store and written to it meanwhile.
            if used and self.open(db, _STAMP) is None:
                raise not_a_store(self.uri)
            schema = pa.schema([("unused", pa.int8())], {"format": str(FORMAT_VERSION)})
            stamp = self.create(db, _STAMP, schema)
        version = (stamp.schema.metadata or {}).get(b"format", b"")
        if not version.isdigit():
            raise not_a_store(self.uri)
        check_format(int(version), self.uri)

    def _prepare(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise not_a_store(folder)
        make_folder(folder)
        self.writable = os.access(folder, os.W_OK)
        entries = {entry.name for entry in folder.iterdir()} - {".DS_Store", "lost+found"}
        if entries and not (folder / f"{_STAMP}.lance").is_dir():
            raise not_a_store(folder)
        if not entries and self.writable and folder.stat().st_uid == _user():
            folder.chmod(0o700)  # Lance makes its files readable by all, so this guards them.


def _user() -> int:
    return os.geteuid() if hasattr(os, "geteuid") else 0
