"""A dream's working copy of the notes. A dry run and a real one both check changes against it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

import attrs

from lossless_memory.errors import Conflict
from lossless_memory.facts.notes.state import NoteState, current_notes
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.synthesis import citations
from lossless_memory.synthesis.dream import pinned
from lossless_memory.synthesis.dream.changes import Change, normalized
from lossless_memory.text import times


class WorkingSet:
    """The notes that a dream may change: not those under a key, nor those that a user restored."""

    def __init__(self, view: View, now: datetime) -> None:
        notes, state = current_notes(view, now), view.project(NoteState)
        self.notes = {n.id: n for n in notes if n.key is None and n.id not in state.timelines}
        self._ids_by_text: defaultdict[str, set[str]] = defaultdict(set)
        for note in notes:
            self._ids_by_text[normalized(note.text)].add(note.id)
        self._retired_at: dict[str, int] = {}
        said: dict[str, datetime] = {}
        moment = times.to_micros(now)
        for note in view.all(Note):
            # A merged note is as old as what it says, not as the merge.
            merged = note.sources and all(id in said for id in note.sources)
            said[note.id] = max(said[id] for id in note.sources) if merged else note.at
            if note.id in self.notes:
                self.notes[note.id] = attrs.evolve(self.notes[note.id], at=said[note.id])
            elif state.is_retired(note.id, moment):
                event, same = state.superseded(note.id, moment), normalized(note.text)
                end = event.at if event else state.entries[note.id].expires
                self._retired_at[same] = max(end, self._retired_at.get(same, end))
        self._words: dict[str, frozenset[str]] = {}
        self._now = now
        self.contradicted: dict[str, str] = {}
        """A report on each pinned note that a change would have superseded, by its id."""

    def take(self, change: Change) -> Change | None:
        """Make a change here and return it as it will be committed, or None if it adds nothing.

        A change that would do harm raises `Conflict`.
        """
        if change.action == "remember":
            if not self._is_new(normalized(change.text), change.at or self._now):
                return None
            change = attrs.evolve(change, kind=change.kind or "fact")
        else:
            vet = self._supersession if change.action == "supersede" else self._merge
            if (vetted := vet(change)) is None:
                return None
            change = vetted
        self.apply(change)
        return change

    def apply(self, change: Change) -> None:
        olds = list(filter(None, [self.notes.pop(id, None) for id in change.replaces]))
        for old in olds:
            self._ids_by_text[normalized(old.text)].discard(old.id)
        if change.sources:
            at = change.at or max((old.at for old in olds), default=self._now)
            note = Note(id=change.id, text=change.text, kind=str(change.kind), at=at)
            note = attrs.evolve(note, tags=change.tags, pinned=any(old.pinned for old in olds))
            self.notes[note.id] = note
            self._ids_by_text[normalized(note.text)].add(note.id)

    def nearest(self, ids: Sequence[str]) -> list[Note]:
        """Return the other notes, those that share the rarest words with these first."""
        for id in self.notes.keys() - self._words.keys():
            self._words[id] = citations.words(self.notes[id].text)
        seen = Counter(word for id in self.notes for word in self._words[id])
        wanted = frozenset().union(*(self._words[id] for id in ids if id in self.notes))

        def closeness(note: Note) -> tuple[float, datetime]:
            shared = self._words[note.id] & wanted
            return math.fsum(1 / seen[word] for word in shared), note.at

        others = (note for id, note in self.notes.items() if id not in ids)
        return sorted(others, key=closeness, reverse=True)

    def _is_new(self, said: str, at: datetime) -> bool:
        # What is said again dates from then, so that a note from in between cannot replace it.
        for id in self._ids_by_text[said] & self.notes.keys():
            self.notes[id] = attrs.evolve(self.notes[id], at=max(self.notes[id].at, at))
        # Words from before a note was superseded or expired are no reason to bring it back.
        outdated = said in self._retired_at and self._retired_at[said] >= times.to_micros(at)
        return not (self._ids_by_text[said] or outdated)

    def _supersession(self, change: Change) -> Change | None:
        new, *olds = self._get((change.id, *change.replaces))
        if new in olds or any(old.at > new.at for old in olds):
            raise Conflict("a note yields only to a later one")
        if pin := next((old for old in olds if old.pinned), None):
            self.contradicted[pin.id] = pinned.report(pin, new.id, new.text)
            return None
        return attrs.evolve(change, text=new.text, kind=new.kind, at=min(new.at, self._now))

    def _merge(self, change: Change) -> Change:
        notes = self._get(change.replaces)
        if len(notes) < 2 or any(note.expires_at for note in notes):
            raise Conflict("it takes two notes or more, and none that expires")
        text = change.text or max((note.text for note in notes), key=len)
        if change.action == "promote":
            return attrs.evolve(change, text=text, kind="lesson")
        for keeper in notes:  # A note that says it all already keeps its id and its provenance.
            if normalized(keeper.text) == normalized(text) and all(
                _covers(keeper, note) for note in notes
            ):
                others = tuple(note.id for note in notes if note is not keeper)
                kept = Change(action="merge", id=keeper.id, text=keeper.text, kind=keeper.kind)
                return attrs.evolve(kept, replaces=others, reason=change.reason or "A duplicate.")
        return attrs.evolve(change, text=text, kind=change.kind or notes[0].kind)

    def _get(self, ids: Iterable[str]) -> list[Note]:
        try:
            return [self.notes[id] for id in ids]
        except KeyError:
            raise Conflict("it names a note that is not current") from None


def _covers(keeper: Note, other: Note) -> bool:
    same = other.metadata in ({}, keeper.metadata)
    return same and keeper.pinned >= other.pinned and set(keeper.tags) >= set(other.tags)
