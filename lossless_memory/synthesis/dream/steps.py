"""A dream's steps, and what the journal keeps of them."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

import attrs

from lossless_memory.errors import Conflict
from lossless_memory.facts.notes.changes import NoteChanges
from lossless_memory.facts.status import Facts
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.records.synthesis import Dreamed
from lossless_memory.journal.view import View
from lossless_memory.synthesis.dream.changes import Change
from lossless_memory.synthesis.dream.reading import DreamLog

_R = TypeVar("_R", bound=Record)


class Step(NamedTuple):
    """What is committed as one: changes, the records now `read`, and all that the model `saw`."""

    stage: str
    changes: Sequence[Change]
    read: Sequence[str] = ()
    saw: Sequence[str] = ()


@attrs.define
class DryRunPlan:
    """The last dry run's steps. They stay out of the journal, where `forget` could miss them."""

    basis: object = None
    steps: Sequence[Step] = ()


class _PlannedChanges(NoteChanges):
    """Gives each new note `next_id`, the id under which the dream has already reported it."""

    next_id = ""

    def add(self, record: _R) -> _R:
        if isinstance(record, Note):
            record = attrs.evolve(record, id=self.next_id)
        return super().add(record)


def records_for(view: View, now: datetime, step: Step) -> list[Record]:
    """Return a step's records. Raise `Conflict` or `NotFound` if the journal has overtaken it."""
    _check_still_valid(view, Facts(view, now), step)
    planned = _PlannedChanges(view, now)
    for change in step.changes:
        planned.next_id = change.id
        _plan(planned, change)
    made = tuple(record.id for record in planned.records if isinstance(record, Note))
    outdated = {id: c.evidence for c in step.changes if c.evidence for id in c.replaces}
    log = Dreamed(read=tuple(step.read), made=made, outdated=outdated, at=now)
    return [*planned.records, log] if step.read or made or outdated else planned.records


def _check_still_valid(view: View, facts: Facts, step: Step) -> None:
    if not view.project(DreamLog).read.isdisjoint(step.read):
        raise Conflict("Another dream has read them.")
    if any(facts.status(id) == "abandoned" for id in step.saw):  # It raises if one is forgotten.
        raise Conflict("A message was edited away.")
    pinned = {note.id for note in facts.pinned_notes()}
    for id in (id for change in step.changes for id in change.replaces):
        if id in pinned or facts.is_retired(id):
            raise Conflict(f"The note {id} was pinned or retired.")


def _plan(planned: NoteChanges, change: Change) -> None:
    text, kind, metadata, reason = change.text, str(change.kind), change.metadata, change.reason
    if change.entry:
        planned.supersede(change.entry, reason=reason)
    elif change.action == "restore":
        planned.restore(change.id)
    elif change.sources and change.replaces:
        planned.consolidate(change.sources, text, kind=kind, reason=reason, metadata=metadata)
    elif change.sources:
        planned.remember(text, kind=kind, sources=change.sources, at=change.at, metadata=metadata)
    else:
        for id in change.replaces:
            planned.supersede(id, change.id or None, reason=reason, at=change.at)
