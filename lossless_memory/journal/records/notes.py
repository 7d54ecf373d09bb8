"""What was learned, what replaced it, and what a model found named in it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs

from lossless_memory.journal.records.base import Record, Trait
from lossless_memory.messages import content

IMPORTED_ID = "imported_id"
"""The key in an imported memory's metadata for its id in the other product, which may be None."""


@attrs.frozen(kw_only=True)
class Note(Record):
    """Something worth keeping, with the records that it came from.

    A note with a `key` is one version of the value under that key. `flags` is not stored: it says
    whether the note was "superseded", "expired" or "stale" at the moment that was asked about.
    """

    type = "note"
    prefix = "note"
    _traits = Trait.CONTENT | Trait.RECALLABLE | Trait.ACTIVITY

    text: str
    kind: str = "fact"
    tags: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    expires_at: datetime | None = None
    pinned: bool = False
    key: str | None = None
    flags: tuple[str, ...] = attrs.field(default=(), eq=False, metadata={"transient": True})

    @property
    def stale(self) -> bool:
        """Whether something else has superseded one of its sources."""
        return "stale" in self.flags

    def _tombstone_fields(self) -> Mapping[str, Any]:
        if IMPORTED_ID not in self.metadata:  # Only a file's memory can come back unasked.
            return {}
        fingerprint = content.fingerprint(self.text, salt=self.id)
        id = self.metadata[IMPORTED_ID]
        return {IMPORTED_ID: id if isinstance(id, str) else None, "fingerprint": fingerprint}


@attrs.frozen(kw_only=True)
class Amendment(Record):
    """What a repeat of its text added to the note `target`, which is among the `sources`.

    One with `in_profile` is no repeat. It keeps the note in the profile, where it had taken the
    place of a record that is now forgotten.
    """

    type = "amendment"
    prefix = "amd"

    target: str
    sources: tuple[str, ...]
    tags: tuple[str, ...] = ()
    metadata: Mapping[str, Any] = attrs.field(factory=dict, hash=False)
    expires_at: datetime | None = None
    pinned: bool | None = None
    kind: str | None = None
    in_profile: bool = False

    @property
    def origins(self) -> tuple[str, ...]:
        """The sources that the repeat gave."""
        return tuple(id for id in self.sources if id != self.target)


@attrs.frozen(kw_only=True)
class Repeat(Record):
    """The note or source `target` was stored again, unchanged, from the records in `origins`.

    It holds no content. It lets `target` outlive its own sources and its own age in a `forget`.
    """

    type = "repeat"
    prefix = "rep"
    _traits = Trait.PERMANENT

    target: str
    origins: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Supersession(Record):
    """From `at` on, `target` is retired in favour of `by`, if any, or else is `restored`.

    With a `span`, that is only the statement at that place in the text of the message `target`.
    `statement` has those words, and is not stored.
    """

    type = "supersession"
    prefix = "sup"
    _traits = Trait.ACTIVITY

    target: str
    by: str | None = None
    reason: str = ""
    restored: bool = False
    span: tuple[int, int] | None = None
    statement: str | None = attrs.field(default=None, eq=False, metadata={"transient": True})

    @property
    def text(self) -> str:
        return self.reason

    @property
    def sources(self) -> tuple[str, ...]:
        # The reason may quote either side, so it is forgotten with either.
        return (self.target, self.by) if self.by else (self.target,)

    def _tombstone_fields(self) -> Mapping[str, Any]:
        # The reason goes but the effect stays, so forgetting a replacement revives nothing.
        effect = {"target": self.target, "restored": self.restored, "at": self.at.isoformat()}
        return effect | {"span": list(self.span)} if self.span else effect


@attrs.frozen(kw_only=True)
class ExtractedEntity:
    """An entity as a model described it, with the ids of the records that name it."""

    name: str
    type: str
    aliases: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Relation:
    """A link between two entities, with the ids of the records that show it."""

    subject: str
    predicate: str
    object: str
    sources: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Extraction(Record):
    """The entities and relations that `model` found when it read `sources`."""

    type = "extraction"
    prefix = "ext"

    sources: tuple[str, ...]
    model: str
    entities: tuple[ExtractedEntity, ...] = ()
    relations: tuple[Relation, ...] = ()
