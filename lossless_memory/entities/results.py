"""What the entity calls return."""

from datetime import datetime

import attrs

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.notes import Relation
from lossless_memory.text import validation


@attrs.frozen(kw_only=True)
class Entity:
    """Someone or something that `count` records name, from `first_at` to `last_at`.

    `type` is "speaker", "name", "identifier" or "path", unless a model has given it a better one.
    Only `entity` fills in `mentions` and `relations`.
    """

    name: str
    type: str
    count: int
    first_at: datetime
    last_at: datetime
    aliases: tuple[str, ...] = ()
    mentions: tuple[Record, ...] = attrs.field(default=(), repr=validation.brief)
    relations: tuple[Relation, ...] = ()


@attrs.frozen(kw_only=True)
class Graph:
    """An entity and those around it, nearest first. `truncated` says that the limit cut it."""

    entities: tuple[Entity, ...]
    relations: tuple[Relation, ...]
    truncated: bool
