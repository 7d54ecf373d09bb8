"""Paths, folders and files that are private and survive a crash."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from lossless_memory.errors import InvalidInput


def local_path(url: str) -> Path:
    """Return the real path in `scheme://PATH`, so that all its spellings share one lock."""
    scheme, _, location = url.partition("://")
    try:
        if location.strip() and location.isprintable() and location != ":memory:":
            return Path(location).expanduser().resolve()
    except (OSError, RuntimeError) as error:
        raise InvalidInput(f"Cannot follow the path {location!r}: {error}. Check it.") from error
    raise InvalidInput(
        f"{location!r} is not a path. Write {scheme}://PATH, or memory:// to keep nothing on disk."
    )


def make_folder(path: Path) -> None:
    """Durably create a folder and its missing parents, for their owner alone."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Make the names in a folder durable."""
    if sys.platform != "win32":
        fd = os.open(path, os.O_RDONLY)
        try:
            os.fsync(fd)
        finally:
            os.close(fd)


@contextmanager
def atomic_write(path: Path, *, temporary: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Write to the new file `temporary`, which durably replaces `path` if the block succeeds."""
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
        sync_folder(path.parent)
    finally:
        temporary.unlink(missing_ok=True)
