"""The changes that a dream can make."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

import attrs

from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.journal.records.notes import Note

Action = Literal["remember", "supersede", "merge", "promote", "rewrite", "strike", "restore"]


@attrs.frozen(kw_only=True)
class Change:
    """One step of a dream: the note `id`, which says `text`, takes over from those it `replaces`.

    It is a new note if it has `sources`. With no `id`, nothing takes their place, and `text` is
    what they said. A strike has the `entry` that leaves the profile, which `restore` takes.
    """

    action: Action
    text: str
    id: str = attrs.field(factory=lambda: Note(text="").id, eq=False)
    kind: str | None = None
    sources: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    reason: str = ""
    at: datetime | None = None
    """When it came to hold, if that is before the dream."""
    evidence: str | None = None
    """The id of the message or note whose words show that the replaced notes changed."""
    metadata: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    entry: ProfileEntry | None = None

    def __str__(self) -> str:
        if not self.id:
            return f"retire {', '.join(self.replaces)}: {self.text!r}"
        replaced = f" (replaces {', '.join(self.replaces)})" if self.replaces else ""
        why = f" ({self.reason})" if self.entry else ""
        return f"{self.action} {self.id}: {self.text!r}{replaced}{why}"


def pin_report(pin: Note, newer_id: str, newer_text: str) -> str:
    return (
        f"the pinned note {pin.id} is contradicted by {newer_id}, {newer_text[:200]!r}. If it no "
        "longer holds, supersede or unpin it yourself."
    )
