"""How much a scope holds, counted from its rows so that it need not be loaded."""

from collections import Counter
from datetime import datetime

import attrs

from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.protocols import Store
from lossless_memory.text import times

_PAGE = 2_000


@attrs.frozen(kw_only=True)
class ScopeSize:
    """`rows` includes derived records and bookkeeping. `bytes` leaves out the saved indexes."""

    scope: str
    messages: int
    notes: int
    rows: int
    bytes: int
    last_write: datetime


def scope_size(store: Store, scope: str) -> ScopeSize:
    types: Counter[str] = Counter()
    size = last_write = 0
    for after in range(0, store.head(scope), _PAGE):
        for row in store.read(scope, after, _PAGE):
            types[row.type] += 1
            size += len(row.payload.encode())
            last_write = row.recorded_at
    return ScopeSize(
        scope=scope,
        messages=types[Message.type],
        notes=types[Note.type],
        rows=types.total(),
        bytes=size,
        last_write=times.from_micros(last_write),
    )
