"""The changes and warnings of a dream that need no model."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime

import attrs

from lossless_memory.facts import revisions
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.facts.status import Facts
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.synthesis.dream import plans
from lossless_memory.synthesis.dream.changes import Change, pin_report
from lossless_memory.synthesis.dream.reading import DreamLog
from lossless_memory.synthesis.dream.working_set import WorkingSet
from lossless_memory.text.sameness import ignoring_style


def duplicates(working: WorkingSet) -> Iterator[Change]:
    """Yield a merge for each group of notes that say the very same."""
    groups = defaultdict(list)
    for note in working.notes.values():
        if note.expires_at is None and not note.pinned:
            groups[ignoring_style(note.text), note.kind, json.dumps(note.metadata)].append(note)
    for notes in groups.values():
        if len(notes) > 1:
            yield working.merged(notes, notes[0].text)


def edited_away(view: View, now: datetime, working: WorkingSet) -> Iterator[Change]:
    """Take back what dreams learned from turns that have since been edited away."""
    facts, reason = Facts(view, now), "Its message was edited away."
    if not facts.abandoned:
        return
    for note in working.notes.values():
        if note.id in working.made and not note.pinned and _lost_its_source(view, facts, note):
            gone = Change(action="supersede", id="", text=note.text, replaces=(note.id,))
            yield attrs.evolve(gone, reason=reason, at=note.at)
    for id, evidence in view.project(DreamLog).outdated.items():
        if id in view and evidence in view and facts.status(evidence) == "abandoned":
            yield Change(action="restore", id=id, text=view.get(id).text, reason=reason)


def passed_plans(working: WorkingSet, today: date) -> Iterator[Change]:
    """Yield a rewrite of each plan whose day has passed, so that it no longer reads as coming."""
    for note in working.notes.values():
        text = plans.in_the_past(note, today)
        if text and not note.pinned and not note.expires_at:
            ids = (note.id,)
            change = Change(action="rewrite", text=text, kind=note.kind, sources=ids, replaces=ids)
            yield attrs.evolve(change, reason="Its day has passed.")


def contradicted_pins(pins: Sequence[Note], entries: Sequence[ProfileEntry]) -> list[str]:
    """Return a report on each pinned note that a later entry of the profile ends."""
    reports = {}
    for entry in entries:
        if revisions.may_end_something(entry.text):
            for pin in pins:
                if entry.at > pin.at and revisions.ends(pin.text, entry.text, new=entry.text):
                    why = pin_report(pin, entry.id, entry.text)
                    reports[pin.id] = f"supersede {pin.text[:80]!r}: {why}"
    return list(reports.values())


def _lost_its_source(view: View, facts: Facts, note: Note) -> bool:
    """Tell whether a note rests on an edited turn. A regenerated answer does not count."""
    messages = [record for record in map(view.get, note.sources) if isinstance(record, Message)]
    users = [message for message in messages if message.author == "user"]
    return any(facts.status(message.id) == "abandoned" for message in users or messages)
