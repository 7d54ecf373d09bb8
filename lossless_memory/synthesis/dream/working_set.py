"""A dream's working copy of the notes. A dry run and a real one both check changes against it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

import attrs

from lossless_memory.facts.status import Facts, Status
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.notes import Note, Supersession
from lossless_memory.synthesis.dream.changes import Change
from lossless_memory.synthesis.dream.reading import DreamLog
from lossless_memory.text.sameness import ignoring_style

_AT_ONCE = 100


class WorkingSet:
    """`notes` has those that a dream may work on: not under a key, and not restored by a user."""

    def __init__(self, journal: Journal) -> None:
        with journal.read(fresh=True) as view:
            self._now = now = journal.now()
            self.made = set(view.project(DreamLog).made)
            """The ids of the notes that a dream made."""
            seqs = [*view.seqs(Supersession.type), *view.seqs(Note.type)]
        self.notes: dict[str, Note] = {}
        self._ids_by_text: defaultdict[str, set[str]] = defaultdict(set)
        self._retired_at: dict[str, datetime] = {}
        revised_at: dict[str, datetime] = {}
        said: dict[str, datetime] = {}
        current: list[Note] = []
        for record, status in _with_status(journal, seqs, now):
            if isinstance(record, Supersession):
                revised_at[record.target] = record.at
                continue
            # A merged note is as old as what it says, not as the merge.
            merged = record.sources and all(id in said for id in record.sources)
            said[record.id] = max(said[id] for id in record.sources) if merged else record.at
            if status == "current":
                current.append(record)
            elif status == "superseded":
                self._retire(record.text, revised_at.get(record.id, now))
            elif status == "expired":
                self._retire(record.text, record.expires_at or now)
        for note in sorted(current, key=lambda note: note.at):
            self._ids_by_text[ignoring_style(note.text)].add(note.id)
            if note.key is None and note.id not in revised_at:
                self.notes[note.id] = attrs.evolve(note, at=said[note.id])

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


def _with_status(
    journal: Journal, seqs: Sequence[int], now: datetime
) -> Iterator[tuple[Note | Supersession, Status]]:
    """Read a few records at a time, so that no turn waits long for the view."""
    for start in range(0, len(seqs), _AT_ONCE):
        with journal.read(refresh=False) as view:
            facts, records = Facts(view, now), view.records(seqs[start : start + _AT_ONCE])
            kept = (each for each in records if isinstance(each, Note | Supersession))
            found = [(facts.present(each), facts.status(each.id)) for each in kept]
        yield from found
