"""A file that is packed with Zstandard, as Codex leaves its older logs."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from lossless_memory.errors import InvalidInput
from lossless_memory.importing.transcripts.json_values import Entry, read_entries
from lossless_memory.text import textfiles

SUFFIX = ".zst"


def entries(file: Path) -> Iterator[Entry]:
    """Yield a packed file's entries. The limit on a file's size holds for what is unpacked."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        with zstd.open(file) as unpacked:
            yield from read_entries(textfiles.read_chunks(file, cast(IO[bytes], unpacked)), file)
    except (zstd.ZstdError, EOFError, OSError) as error:
        raise InvalidInput(f"Cannot unpack {file}: {error}. Restore it, or delete it.") from error
