"""Turning a model's proposal into changes. Whatever it proposes, no true fact may be lost."""

from collections.abc import Callable, Sequence
from datetime import tzinfo
from functools import partial
from itertools import takewhile

import attrs

from lossless_memory.errors import Conflict
from lossless_memory.facts import casual_changes, revisions
from lossless_memory.journal.records.notes import Note
from lossless_memory.models.llm import grounding
from lossless_memory.synthesis import citations
from lossless_memory.synthesis.dream import plans
from lossless_memory.synthesis.dream.changes import Change, pin_report
from lossless_memory.synthesis.dream.new_notes import NewNotes
from lossless_memory.synthesis.dream.proposal import (
    Group,
    NewNote,
    Outdated,
    Proposal,
    Strike,
    complete,
)
from lossless_memory.synthesis.dream.reading import Shown, Turn
from lossless_memory.synthesis.dream.working_set import WorkingSet
from lossless_memory.text.sameness import ignoring_style


class Vetting:
    """Checks one reply against what the model was shown, and applies what passes to `working`.

    `sources_of` returns the user's turns that a note was made from.
    """

    def __init__(
        self,
        shown: Shown,
        working: WorkingSet,
        zone: tzinfo,
        sources_of: Callable[[Note], Sequence[Turn]],
    ) -> None:
        self.changes: list[Change] = []
        self.skipped: list[str] = []
        self._shown, self._working = shown, working
        self._new_notes = NewNotes(shown, zone)
        self._sources_of = sources_of
        self._new = {turn.id: turn for turn in shown.new}
        self._turns = {turn.id: turn for turn in (*shown.earlier, *shown.new)}
        self._note_ids = {note.id for note in shown.notes}

    def vet(self, proposal: Proposal) -> None:
        for strike in proposal.strike:
            self._try("strike", strike.quote, partial(self._strike, strike))
        # All notes are added first, so that one can replace another that the reply lists later.
        successors: list[tuple[NewNote, Note]] = []
        for new in proposal.notes:
            self._try("remember", new.text, partial(self._remember, new, successors))
        for new, note in successors:
            for old in self._replaced_by(new, note):
                self._try("supersede", old.text, partial(self._replace, old.id, note))
        for pair in proposal.supersede:
            self._try("supersede", pair.old, partial(self._supersede, pair))
        for group in proposal.merge:
            self._try("merge", group.text, partial(self._merge, group))
        for group in proposal.promote:
            self._try("promote", group.text, partial(self._promote, group))

    def _try(self, action: str, text: str, step: Callable[[], None]) -> None:
        try:
            step()
        except Conflict as objection:
            self.skipped.append(f"{action} {text[:80]!r}: {objection}")

    def _make(self, change: Change) -> None:
        self._working.apply(change)
        self.changes.append(change)

    # New notes

    def _remember(self, new: NewNote, successors: list[tuple[NewNote, Note]]) -> None:
        change = self._new_notes.change_for(new)
        for struck in self.changes:
            if struck.entry and struck.id in change.sources and _overlap(struck.text, change.text):
                raise Conflict("the words that it comes from were struck")
        if self._working.is_new(change):
            self._make(change)
        if note := self._working.saying(change.text):
            successors.append((new, attrs.evolve(note, sources=change.sources)))

    # Retiring notes

    def _replaced_by(self, new: NewNote, note: Note) -> list[Note]:
        """Return the notes that a new one names, themselves or by their messages."""
        notes, named = self._note_ids & {*new.replaces}, self._turns.keys() & {*new.replaces}
        return [
            old
            for old in self._working.notes.values()
            if old.id != note.id and (old.id in notes or named.intersection(old.sources))
        ]

    def _replace(self, old_id: str, note: Note) -> None:
        turns = [self._new[id] for id in note.sources if id in self._new]
        self._retire(self._current(old_id), self._current(note.id), turns, "")

    def _supersede(self, pair: Outdated) -> None:
        old = self._current(pair.old, shown=True)
        if pair.new in self._new:
            self._retire(old, None, [self._new[pair.new]], pair.reason)
            return
        new = self._current(pair.new, shown=True)
        # A dream's note proves nothing, since a model wrote it. Any other note is its own evidence.
        own = Turn(new.id, "", None, "user", "user", new.at, new.text, new.text)
        turns = self._sources_of(new) if new.id in self._working.made else [own]
        self._retire(old, new, turns, pair.reason)

    def _retire(self, old: Note, new: Note | None, turns: Sequence[Turn], reason: str) -> None:
        """Supersede `old`, if later words of the user's show a change in it."""
        if old is new or (new and old.at > new.at):
            raise Conflict("a note yields only to a later one")
        text = new.text if new else ""
        showing = next((turn for turn in turns if self._shows_end(old, turn, text)), None)
        if old.pinned:
            raise Conflict(pin_report(old, showing.id, showing.text) if showing else "it is pinned")
        if not showing:
            raise Conflict("the newer words do not show that it has changed, so both stay")
        change = Change(
            action="supersede",
            id=new.id if new else "",
            text=text or old.text,
            replaces=(old.id,),
            # With no new note, forgetting the message would not reach a reason that quotes it.
            reason=reason if new and reason else "The user said that it had changed.",
            at=showing.at,
            evidence=showing.id,
        )
        self._make(change)

    def _shows_end(self, old: Note, turn: Turn, new: str) -> bool:
        if turn.author != "user" or turn.at < old.at or turn.id in old.sources:
            return False
        if any(source.speaker != turn.speaker for source in self._sources_of(old)):
            return False
        is_plan = revisions.is_plan(old.text, filed_so=old.kind in plans.KINDS)
        last = self._spoken_of_last(old, turn)
        return revisions.ends(old.text, turn.typed, new=new, plan=is_plan, last=last)

    def _spoken_of_last(self, note: Note, turn: Turn) -> bool:
        """Tell whether the exchange just before a turn gave the note, or named its subject."""
        same = [each for each in self._turns.values() if each.conversation == turn.conversation]
        for before in reversed(list(takewhile(lambda each: each is not turn, same))):
            if before.id in note.sources or casual_changes.mentions(before.text, note.text):
                return True
            if before.author == "user":
                break
        return False

    # Merges, lessons and strikes

    def _merge(self, group: Group) -> None:
        notes = self._group(group)
        text = citations.keep_only(group.text) or max((note.text for note in notes), key=len)
        if any(note.expires_at for note in notes):
            raise Conflict("a note that expires is not merged")
        if not revisions.merges([note.text for note in notes], text):
            raise Conflict("the text would not say just what the notes do, so they stay")
        self._make(self._working.merged(notes, text))

    def _promote(self, group: Group) -> None:
        notes, text = self._group(group), complete(citations.keep_only(group.text))
        said = " ".join(note.text for note in notes)
        if grounding.unsupported(text, said):
            raise Conflict("it has a name or a number that the notes lack")
        ids = dict.fromkeys([*group.ids, *self._new_notes.details_from(text, said)])
        at = max(note.at for note in notes)
        lesson = Change(action="promote", text=text, kind="lesson", sources=tuple(ids), at=at)
        if self._working.is_new(lesson):
            self._make(lesson)

    def _group(self, group: Group) -> list[Note]:
        notes = [self._current(id, shown=True) for id in dict.fromkeys(group.ids)]
        if len(notes) < 2 or any(note.pinned for note in notes):
            raise Conflict("it takes two notes or more, and none that is pinned")
        return notes

    def _strike(self, strike: Strike) -> None:
        quote = ignoring_style(strike.quote).lower()
        entries = [
            entry
            for entry in self._shown.statements.get(strike.id, ())
            if quote in entry.text.lower() or ignoring_style(entry.text).lower() in quote
        ]
        if not entries:
            raise Conflict("it is no statement of the profile that has a sign of play near it")
        reason = complete(strike.reason)
        for entry in entries:
            struck = Change(action="strike", id=entry.id, text=entry.text, entry=entry)
            if all(change.entry != entry for change in self.changes):
                self._make(attrs.evolve(struck, reason=reason))
            for note in list(self._working.notes.values()):
                is_ours = note.id in self._working.made and not note.pinned
                if is_ours and entry.id in note.sources and _overlap(note.text, entry.text):
                    gone = Change(action="supersede", id="", text=note.text, replaces=(note.id,))
                    self._make(attrs.evolve(gone, reason=reason))

    def _current(self, id: str, *, shown: bool = False) -> Note:
        if id not in self._working.notes or (shown and id not in self._note_ids):
            raise Conflict("it names a note that is not current, or that the model was not shown")
        return self._working.notes[id]


def _overlap(one: str, other: str) -> bool:
    return bool(citations.words(one) & citations.words(other) - {"user"})
