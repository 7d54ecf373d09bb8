"""A dream's working copy of the notes. A dry run and a real one both check changes against it."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime

import attrs

from lossless_memory.facts.status import Facts
from lossless_memory.journal.records.notes import Note, Supersession
from lossless_memory.journal.view import View
from lossless_memory.synthesis.dream.changes import Change
from lossless_memory.synthesis.dream.reading import DreamLog
from lossless_memory.text.sameness import ignoring_style


class WorkingSet:
    """`notes` has those that a dream may work on: not under a key, and not restored by a user."""

    def __init__(self, view: View, now: datetime) -> None:
        facts = Facts(view, now)
        current = facts.current_notes()
        events = {event.target: event for event in view.all(Supersession)}
        self.notes = {n.id: n for n in current if n.key is None and n.id not in events}
        self.made = set(view.project(DreamLog).made)
        """The ids of the notes that a dream made."""
        self._now = now
        self._ids_by_text: defaultdict[str, set[str]] = defaultdict(set)
        for note in current:
            self._ids_by_text[ignoring_style(note.text)].add(note.id)
        self._retired_at: dict[str, datetime] = {}
        said: dict[str, datetime] = {}
        for note in view.all(Note):
            # A merged note is as old as what it says, not as the merge.
            merged = note.sources and all(id in said for id in note.sources)
            said[note.id] = max(said[id] for id in note.sources) if merged else note.at
            if note.id in self.notes:
                self.notes[note.id] = attrs.evolve(self.notes[note.id], at=said[note.id])
            elif facts.status(note.id) == "superseded":
                self._retire(note.text, events[note.id].at if note.id in events else now)
            elif facts.status(note.id) == "expired":
                self._retire(note.text, facts.present(note).expires_at or now)

    def apply(self, change: Change) -> None:
        olds = [self.notes.pop(id) for id in change.replaces if id in self.notes]
        for old in olds:
            self._ids_by_text[ignoring_style(old.text)].discard(old.id)
            self._retire(old.text, change.at or self._now)
        if change.sources:
            self.notes[change.id] = Note(
                id=change.id,
                text=change.text,
                kind=str(change.kind),
                sources=change.sources,
                at=max((old.at for old in olds), default=change.at or self._now),
                metadata=change.metadata,
            )
            self._ids_by_text[ignoring_style(change.text)].add(change.id)
            self.made.add(change.id)

    def saying(self, text: str) -> Note | None:
        """Return the note that says just this, if a dream may work on it."""
        ids = self._ids_by_text[ignoring_style(text)] & self.notes.keys()
        return self.notes[min(ids)] if ids else None

    def is_new(self, change: Change) -> bool:
        """Tell whether a change's words are worth a note. One that they repeat is redated."""
        said, at = ignoring_style(change.text), change.at or self._now
        for id in self._ids_by_text[said] & self.notes.keys():
            self.notes[id] = attrs.evolve(self.notes[id], at=max(self.notes[id].at, at))
        # Words from before a note was superseded or expired are no reason to bring it back.
        outdated = said in self._retired_at and self._retired_at[said] >= at
        return not (self._ids_by_text[said] or outdated)

    def merged(self, notes: Sequence[Note], text: str) -> Change:
        """Return the merge of some notes. One that says it all already keeps its id."""
        reason = "They say the same."
        for keeper in notes:
            says_it = ignoring_style(keeper.text) == ignoring_style(text)
            if says_it and all(_covers(keeper, note) for note in notes):
                others = tuple(note.id for note in notes if note is not keeper)
                kept = Change(action="merge", id=keeper.id, text=keeper.text, kind=keeper.kind)
                return attrs.evolve(kept, replaces=others, reason=reason)
        ids = tuple(note.id for note in notes)
        metadata = {key: value for note in notes for key, value in note.metadata.items()}
        new = Change(action="merge", text=text, kind=notes[0].kind, metadata=metadata)
        return attrs.evolve(new, sources=ids, replaces=ids, reason=reason)

    def _retire(self, text: str, at: datetime) -> None:
        said = ignoring_style(text)
        self._retired_at[said] = max(at, self._retired_at.get(said, at))


def _covers(keeper: Note, other: Note) -> bool:
    """Tell whether one note has all of another's tags and metadata."""
    return other.metadata in ({}, keeper.metadata) and set(keeper.tags) >= set(other.tags)
