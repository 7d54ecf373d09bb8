"""What `lessons` returns."""

from typing import Literal, TypeAlias

import attrs

from lossless_memory.journal.records.base import Record

Kind: TypeAlias = Literal["rule", "refusal", "decision", "finding", "correction", "work", "note"]


@attrs.frozen(kw_only=True)
class Lesson:
    """What a message or a note says that is worth knowing later, word for word.

    The `kind` is a fitted model's guess, except for a "note", and for a "refusal": what the user
    typed when refusing a tool call.
    """

    record: Record = attrs.field(repr=False)
    text: str
    kind: Kind

    @property
    def id(self) -> str:
        return self.record.id
