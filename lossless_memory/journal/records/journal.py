"""The journal's own bookkeeping."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs

from lossless_memory.journal.records.base import Record, Trait


@attrs.frozen(kw_only=True)
class Tombstone(Record):
    """Says that the record `target`, of the type `was`, is forgotten. It holds no content."""

    type = "tombstone"
    prefix = "tomb"
    _traits = Trait.PERMANENT

    target: str
    was: str
    remains: Mapping[str, Any] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Purge(Record):
    """The targets of all tombstones up to the row `through` are gone from the store's files."""

    type = "purge"
    prefix = "prg"
    _traits = Trait.PERMANENT

    through: int


@attrs.frozen(kw_only=True)
class Restart(Record):
    """The scope begins anew after this row. All earlier rows are erased, and their ids are free."""

    type = "restart"
    prefix = "rst"
    _traits = Trait.PERMANENT


@attrs.frozen(kw_only=True)
class Claim(Record):
    """A worker's hold on a slow job, which lapses at `until` or when its process dies."""

    type = "claim"
    prefix = "clm"
    _traits = Trait.SOURCELESS

    job: str
    holder: str
    machine: str
    pid: int
    until: datetime


@attrs.frozen(kw_only=True)
class ModelCall(Record):
    """The audit entry of one request to a model. It holds no prompt, reply or key."""

    type = "model_call"
    prefix = "call"
    _traits = Trait.SOURCELESS

    purpose: str
    model: str
    outcome: str
    seconds: float
    input_tokens: int | None = None
    output_tokens: int | None = None


@attrs.frozen(kw_only=True)
class Unknown(Record):
    """A record of a type that only a later version can read. Its row stays as it is."""

    type = "unknown"
    prefix = "unk"

    sources: tuple[str, ...] = ()
