"""Cutting a large commit into statements."""

from collections.abc import Iterable, Iterator

from lossless_memory.messages.tokens.budget import batched
from lossless_memory.protocols import Row

_OTHER_COLUMNS = 100  # Characters.


def row_batches(rows: Iterable[Row], chars: int) -> Iterator[list[Row]]:
    """Cut rows into runs that each fit about `chars` characters, or are a single row."""
    return batched(rows, chars, lambda row: len(row.payload) + _OTHER_COLUMNS)
