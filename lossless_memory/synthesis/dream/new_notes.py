"""Checking a proposed note against the messages, and giving it its sources, date and kind."""

import re
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from functools import cached_property

from lossless_memory.errors import Conflict
from lossless_memory.facts import casual_changes, endings, revisions
from lossless_memory.facts.notes.state import PROFILE_KINDS
from lossless_memory.journal.records.notes import Note
from lossless_memory.models.llm import grounding
from lossless_memory.synthesis import citations
from lossless_memory.synthesis.dream import plans, prompts
from lossless_memory.synthesis.dream.changes import Change
from lossless_memory.synthesis.dream.proposal import NewNote, complete
from lossless_memory.synthesis.dream.reading import Shown, Turn
from lossless_memory.text import times

_LABEL = re.compile(r"^(?:\w{3} \d{4}-\d\d-\d\d \w+|user): ")  # A small model copies the prompt's.
_EXCHANGE = 3  # Turns.
_MOST_HOLDERS = 3  # A word that is in more of a prompt's records is no detail of any.
# What models word their notes with, whatever the messages say.
_FRAMING = """live work take use own like love prefer enjoy want need plan decide move start locate
    mention state ask interested favorite favourite currently recently usually longer"""


class NewNotes:
    """Traces notes to what one prompt showed."""

    def __init__(self, shown: Shown, zone: tzinfo) -> None:
        self._shown, self._zone = shown, zone
        self._new = {turn.id: turn for turn in shown.new}
        self._turns = {turn.id: turn for turn in (*shown.earlier, *shown.new)}
        self._words = {id: _words(turn.text) for id, turn in self._turns.items()}

    def change_for(self, new: NewNote) -> Change:
        """Return the change that makes a note, or raise `Conflict` if no message bears it out."""
        text = complete(_LABEL.sub("", citations.keep_only(new.text)))
        cited = citations.support(text, (*new.sources, *citations.cited(new.text)), self._words)
        origin = self._origin(text, cited)
        sources = list(dict.fromkeys([*cited, origin.id]))
        said = "\n".join(f"{self._turns[id].speaker}: {self._turns[id].text}" for id in sources)
        day = times.local(origin.at, self._zone).date()
        if not self._is_borne_out(text, origin):
            raise Conflict("no new message bears it out")
        if revisions.is_play(origin.typed, text):
            raise Conflict("the words that it comes from are play")
        if self._restates_older(text, origin):
            raise Conflict("only an older record says it, and it would pass for the latest")
        if plans.relative_days(text, day) and not plans.names_a_day(said, day):
            raise Conflict("its messages name no day")
        sources += self._borrowed_from(text, said)
        sources += self.details_from(text, said)
        kind = new.kind.lower() if new.kind.lower() in prompts.KINDS else "fact"
        planned = plans.last_day(text, day) if kind in plans.KINDS else None
        text = plans.with_dates(text, day)
        may_be_misfiled = kind not in PROFILE_KINDS and not planned
        if may_be_misfiled and revisions.bears_on_safety(origin.typed, text):
            kind = "profile"
        return Change(
            action="remember",
            text=text,
            kind=kind,
            sources=tuple(dict.fromkeys(sources)),
            at=origin.at,
            metadata={plans.PLANNED_FOR: planned.isoformat()} if planned else {},
        )

    def details_from(self, text: str, said: str) -> Iterator[str]:
        """Yield the records that gave a note a word which `said` lacks, for `forget` to find.

        The assistant's turns don't count: they repeat the user, and have every common word.
        """
        known = _words(said)
        unexplained = " ".join(word for word in text.split() if not _words(word) <= known)
        for term in sorted(endings.terms(unexplained) - endings.terms(f"{said} {_FRAMING}")):
            holders = [id for id, terms in self._terms.items() if term in terms]
            if len(holders) <= _MOST_HOLDERS:
                yield from holders[:1]

    @cached_property
    def _terms(self) -> dict[str, frozenset[int]]:
        turns = [turn for turn in self._turns.values() if turn.author != "assistant"]
        records: list[Turn | Note] = [*turns, *self._shown.notes]
        return {record.id: endings.terms(record.text) for record in records}

    def _origin(self, text: str, cited: Sequence[str]) -> Turn:
        """Return the new message that says most of a note. The note dates from that one."""
        cited = [id for id in cited if id in self._new]
        if not cited:
            raise Conflict("no new message bears it out")
        # A small model cites the wrong message, or more than it drew on. Ties go to the first here.
        users = [turn.id for turn in self._shown.new if turn.author == "user"]
        candidates, said = [*reversed(cited), *users], _words(text)
        return self._new[max(candidates, key=lambda id: len(self._words[id] & said))]

    def _is_borne_out(self, text: str, origin: Turn) -> bool:
        """Tell whether a note has a word of its message, or of the turns that it may answer."""
        same = [turn for turn in self._turns.values() if turn.conversation == origin.conversation]
        exchange = same[: same.index(origin) + 1][-_EXCHANGE:]
        if any(_words(text) & self._words[turn.id] for turn in exchange):
            return True
        return casual_changes.may_reword(text, origin.text)

    def _restates_older(self, text: str, origin: Turn) -> bool:
        """Tell whether a note is mostly an older record, with nothing that its message adds."""
        if endings.is_negative(text):
            return False
        said, heard = _words(text), self._words[origin.id]
        said -= _words(origin.speaker)
        older = [note.text for note in self._shown.notes]
        older += [turn.text for turn in self._shown.earlier if turn.author == "user"]
        for known in map(_words, older):
            borrows = (said & known) - heard
            adds = (said & heard) - known
            if borrows and not adds and 2 * len(said & known) >= min(len(said), len(known)):
                return True
        return False

    def _borrowed_from(self, text: str, said: str) -> Iterator[str]:
        """Yield the records that gave a note its other names and numbers, for `forget` to find."""
        others = [(turn.id, f"{turn.speaker} {turn.text}") for turn in self._turns.values()]
        others += [(note.id, note.text) for note in self._shown.notes]
        years = " ".join({str(turn.at.year) for turn in self._turns.values()})
        for word in grounding.unsupported(text, f"{said} {years}"):
            having = (id for id, other in others if not grounding.unsupported(f"a {word}", other))
            source = next(having, None)
            if source is None:
                raise Conflict(f"nothing that the model was shown has {word!r}")
            yield source


def _words(text: str) -> frozenset[str]:
    return (citations.words(text) | grounding.numbers(text)) - {"user", "0"}
