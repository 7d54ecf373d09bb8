"""What was read in, and what was written from it."""

import attrs

from lossless_memory.records.base import Record


@attrs.frozen(kw_only=True)
class Source(Record):
    """A text or a file that was memorized."""

    type = "source"
    prefix = "src"

    text: str
    description: str | None = None
    path: str | None = None
