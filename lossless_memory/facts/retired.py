"""Which statements were taken out of the profile: by `supersede`, or by a note made of them."""

from collections.abc import Iterable
from datetime import datetime

from lossless_memory.facts.notes.state import NoteState
from lossless_memory.facts.statements.own_words import own_words
from lossless_memory.facts.statements.reading import Reading, Statement
from lossless_memory.facts.statements.sketch import content_words
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.text import english, times, words
from lossless_memory.text.sameness import ignoring_style


class Retirements:
    """A scope's retired statements at one moment. Use it only while the view is held."""

    def __init__(self, view: View, now: datetime) -> None:
        self._view, self._state = view, view.project(NoteState)
        self._moment = times.to_micros(now)
        # To retire a statement retires the earlier times that it was said in the same words.
        self._wordings: dict[tuple[str | None, str], tuple[int, int]] = {}
        for id in self._state.statements:
            message = view.get_or_none(id)
            if isinstance(message, Message):
                self._add_wordings(message)

    def _add_wordings(self, message: Message) -> None:
        seq = self._view.seq(message.id)
        for start, end in self._state.retired_spans(message.id, self._moment):
            key = (own_words(message).speaker, ignoring_style(message.text[start:end]))
            self._wordings[key] = max((self._view.at[seq], seq), self._wordings.get(key, (0, 0)))

    def touches(self, seq: int, reading: Reading) -> bool:
        """Tell whether any part of a message is retired."""
        id, state = self._view.ids[seq], self._state
        if state.superseded(id, self._moment) or state.retired_spans(id, self._moment):
            return True
        if not self._wordings and id not in state.notes_by_source:
            return False
        return self.remaining(seq, reading, reading.statements) != reading.statements

    def remaining(self, seq: int, reading: Reading, said: Iterable[Statement]) -> list[Statement]:
        """Return those of a message's statements that are not retired."""
        return [each for each in said if not self._is_retired(seq, reading, each)]

    def _is_retired(self, seq: int, reading: Reading, statement: Statement) -> bool:
        id, (start, end, _) = self._view.ids[seq], statement
        if self._state.statement_superseded(id, (start, end), self._moment):
            return True
        text = reading.text[start:end]
        repeated = self._wordings.get((reading.speaker, ignoring_style(text)))
        if repeated and repeated >= (self._view.at[seq], seq):
            return True
        return any(self._stands_for(note, text) for note in self._state.notes_by_source.get(id, ()))

    def _stands_for(self, id: str, statement: str) -> bool:
        """Tell whether a note that was made of a message takes the place of one of its statements.

        A current note must keep all its words, since a model may have garbled it. A note that was
        retired takes with it the statement that it is mostly made of.
        """
        retired = self._state.is_retired(id, self._moment)
        shown = self._state.is_in_profile(id, self._moment)
        if not retired and not (shown and self._state.is_current(id, self._moment)):
            return False
        note = self._view.get(id).text
        noted, said = _terms(note), _terms(statement)
        if retired:
            return 2 * len(noted & said) > len(said)
        return bool(said) and said <= noted and _negates(note) == _negates(statement)


def _terms(text: str) -> set[int]:
    return {word.term for word in content_words(text)}


def _negates(text: str) -> bool:
    return not english.NEGATIONS.isdisjoint(words.words(text))
