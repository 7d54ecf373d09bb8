"""A dream's steps, and what the journal keeps of them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

import attrs

from lossless_memory.facts.notes.changes import NoteChanges
from lossless_memory.facts.notes.state import NotesAsOf
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.records.synthesis import Dreamed
from lossless_memory.journal.view import View
from lossless_memory.synthesis.dream.changes import Change

_R = TypeVar("_R", bound=Record)


class Step(NamedTuple):
    """What is committed as one: changes, and the records that were read to find them."""

    stage: str
    changes: Sequence[Change]
    read: Sequence[str] = ()


class DreamedIds:
    """The projection of what dreams have read."""

    types = (Dreamed.type,)

    def __init__(self) -> None:
        self.ids: set[str] = set()

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Dreamed):
            self.ids.update(record.read)


@attrs.define
class DryRunPlan:
    """The last dry run's steps. They stay out of the journal, where `forget` could miss them."""

    basis: object = None
    steps: Sequence[Step] = ()


class _PlannedChanges(NoteChanges):
    """Gives each new note `next_id`, the id under which the dream has already reported it."""

    next_id = ""

    def add(self, record: _R) -> _R:
        return super().add(
            attrs.evolve(record, id=self.next_id) if type(record) is Note else record
        )


def records_for(view: View, now: datetime, step: Step) -> list[Record]:
    planned = _PlannedChanges(view, now)
    for id in step.read if step.stage == "extract" else ():
        view.seq(id)  # What the model read may have been forgotten since.
    for change in step.changes:
        planned.next_id, kind = change.id, str(change.kind)
        if change.action == "remember":
            planned.remember(
                change.text, kind=kind, tags=change.tags, sources=change.sources, at=change.at
            )
        elif change.sources:
            metadata = {k: v for id in change.sources for k, v in _metadata(view, now, id).items()}
            planned.consolidate(
                change.sources, change.text, kind=kind, reason=change.reason, metadata=metadata
            )
        else:
            for id in change.replaces:
                planned.supersede(id, change.id, reason=change.reason, at=change.at)
    return [*planned.records, *([Dreamed(read=tuple(step.read), at=now)] if step.read else [])]


def _metadata(view: View, now: datetime, id: str) -> Mapping[str, object]:
    note = NotesAsOf(view, now).present(view.get(id)) if id in view else None
    return note.metadata if isinstance(note, Note) else {}
