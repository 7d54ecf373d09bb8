"""What was learned, and what replaced it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs

from lossless_memory.records.base import Record


@attrs.frozen(kw_only=True)
class Note(Record):
    """Something worth keeping, with the records that it came from."""

    type = "note"
    prefix = "note"

    text: str
    kind: str = "fact"
    tags: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    expires_at: datetime | None = None
    pinned: bool = False
