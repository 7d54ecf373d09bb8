"""Importing many files into a memory that need not exist yet."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from lossless_memory.api.scope import Progress, Scope
from lossless_memory.importing.importer import Imports, import_paths
from lossless_memory.importing.transcripts.reader import as_path, read_file
from lossless_memory.importing.transcripts.spool import Spool

_STDIN = Path("-")


def import_files(
    files: Sequence[Path],
    open_memory: Callable[[set[str]], Scope],
    *,
    stdin: IO[bytes],
    conversation: str | None = None,
    redact: bool = False,
    progress: Progress | None = None,
) -> Imports:
    """Like `Memory.import_file`, for several files and folders. The path "-" stands for `stdin`.

    `open_memory` gets the conversations' ids of a file that was read whole, so a bad one creates
    no store.
    """
    paths = [as_path(file) for file in files]

    def read(file: Path) -> Spool:
        if file == _STDIN:
            return read_file(Path("stdin"), conversation, opened=stdin)
        return read_file(file, conversation)

    return import_paths(
        paths, read, lambda ids: open_memory(ids)._journal(), redact=redact, progress=progress
    )
