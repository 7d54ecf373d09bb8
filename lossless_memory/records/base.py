"""What every record has."""

import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar

import attrs

from lossless_memory import times

ID_PATTERN = r"[a-z]{3,4}_\d{14}"
RECORD_TYPES: dict[str, type["Record"]] = {}


@attrs.frozen(kw_only=True)
class Record:
    """One immutable entry of the journal.

    `at` is when the thing happened, and `recorded_at` when it was committed. A record that is
    derived from others names them in `sources`; forgetting any of those forgets it too.
    """

    type: ClassVar[str]
    prefix: ClassVar[str]

    id: str = attrs.field()
    at: datetime = attrs.field(factory=times.now)
    recorded_at: datetime = attrs.field(factory=times.now, repr=False)

    @id.default
    def _new_id(self) -> str:
        # Digits cost the same number of tokens whichever they are, so contexts repeat exactly.
        return f"{self.prefix}_{secrets.randbelow(10**14):014d}"

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        RECORD_TYPES[cls.type] = cls

    if TYPE_CHECKING:  # Each type has these as a field or a property of its own, or the default.

        @property
        def text(self) -> str: ...

        @property
        def sources(self) -> tuple[str, ...]: ...

    else:
        text = ""
        sources = ()

    def _remains(self) -> Mapping[str, Any]:
        """Return the fields, free of content, that the record's tombstone keeps."""
        return {}
