"""What every record has."""

import enum
import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from lossless_memory.text import times

ID_PATTERN = r"[a-z]{3,4}_\d{14}"


class Trait(enum.Flag):
    """How the library treats a type of record."""

    CONTENT = enum.auto()  # Said or given, so it is what models read and cite.
    RECALLABLE = enum.auto()  # Found by `recall` and `grep`.
    ACTIVITY = enum.auto()  # Listed by `activity`.
    LISTABLE = enum.auto()  # Listed by `activity` if `kinds` names it.
    SOURCELESS = enum.auto()  # Never derived from another record, so no cascade reaches it.
    PERMANENT = enum.auto()  # Bookkeeping without content, which cannot be forgotten.


@attrs.frozen(kw_only=True)
class Record:
    """One immutable entry of the journal.

    `at` is when the thing happened, and `recorded_at` when it was committed. A record that is
    derived from others names them in `sources`; forgetting any of those forgets it too.
    """

    type: ClassVar[str]
    prefix: ClassVar[str]
    _traits: ClassVar[Trait] = Trait(0)

    id: str = attrs.field()
    at: datetime = attrs.field(factory=times.now)
    recorded_at: datetime = attrs.field(factory=times.now, repr=False)

    @id.default
    def _new_id(self) -> str:
        # Digits cost the same number of tokens whichever they are, so contexts repeat exactly.
        return f"{self.prefix}_{secrets.randbelow(10**14):014d}"

    if TYPE_CHECKING:  # Each type has these as a field or a property of its own, or the default.

        @property
        def text(self) -> str: ...

        @property
        def sources(self) -> tuple[str, ...]: ...

    else:
        text = ""
        sources = ()

    def _tombstone_fields(self) -> Mapping[str, Any]:
        """Return the fields, free of content, that the record's tombstone keeps."""
        return {}
