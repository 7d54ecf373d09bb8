"""Which statements were taken out of the profile: by `supersede`, or by a note made of them."""

from collections.abc import Iterable
from datetime import datetime

from lossless_memory.facts.notes.state import NoteState, is_message
from lossless_memory.facts.statements.index import StatementIndex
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
        said = (id for id in (*self._state.timelines, *self._state.statements) if id in view)
        for message in view.records(view.seq(id) for id in said if is_message(id)):
            if isinstance(message, Message):
                self._add_wordings(message)

    def _add_wordings(self, message: Message) -> None:
        view, seq = self._view, self._view.seq(message.id)
        spans = self._state.retired_spans(message.id, self._moment)
        if self._state.superseded(message.id, self._moment):
            reading = StatementIndex.of(view).readings(view, [seq])[seq]
            retired = (each for each in reading.statements if self._is_superseded(message.id, each))
            spans += [(start, end) for start, end, _ in retired]
        for start, end in spans:
            key = (own_words(message).speaker, ignoring_style(message.text[start:end]))
            self._wordings[key] = max((view.at[seq], seq), self._wordings.get(key, (0, 0)))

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

    def implied(self, seq: int, reading: Reading) -> list[Statement]:
        """Return the statements that are outdated only by way of another record."""
        id = self._view.ids[seq]
        return [
            each
            for each in reading.statements
            if not self._is_superseded(id, each) and self._is_outdated(seq, reading, each)
        ]

    def _is_retired(self, seq: int, reading: Reading, statement: Statement) -> bool:
        id, text = self._view.ids[seq], reading.text[statement.start : statement.end]
        if self._is_superseded(id, statement) or self._is_outdated(seq, reading, statement):
            return True
        return any(self._stands_for(note, text) for note in self._state.notes_by_source.get(id, ()))

    def _is_superseded(self, id: str, statement: Statement) -> bool:
        span = statement.start, statement.end
        return self._state.statement_superseded(id, span, self._moment) is not None

    def _is_outdated(self, seq: int, reading: Reading, statement: Statement) -> bool:
        """Tell whether it was retired when it was said again, or with a note mostly made of it."""
        view, text = self._view, reading.text[statement.start : statement.end]
        repeated = self._wordings.get((reading.speaker, ignoring_style(text)))
        if repeated and repeated >= (view.at[seq], seq):
            return True
        notes = self._state.notes_by_source.get(view.ids[seq], ())
        retired = (view.get(id) for id in notes if self._has_given_way(id))
        return any(_is_mostly_in(text, note.text) for note in retired)

    def _has_given_way(self, id: str) -> bool:
        """Tell whether a note no longer holds, or the profile shows a merge in its place."""
        state, moment = self._state, self._moment
        merged = state.merged_into(id, moment)
        is_shown = merged != id and state.is_in_profile(merged, moment)
        return is_shown or state.is_retired(merged, moment)

    def _stands_for(self, id: str, statement: str) -> bool:
        """Tell whether a note in the profile takes the place of a statement that it was made of.

        It must keep all the statement's words, since a model may have garbled it.
        """
        state, moment = self._state, self._moment
        if not (state.is_current(id, moment) and state.is_in_profile(id, moment)):
            return False
        note, said = self._view.get(id).text, _terms(statement)
        return bool(said) and said <= _terms(note) and _negates(note) == _negates(statement)


def _is_mostly_in(statement: str, note: str) -> bool:
    said = _terms(statement)
    return 2 * len(said & _terms(note)) > len(said)


def _terms(text: str) -> set[int]:
    return {word.term for word in content_words(text)}


def _negates(text: str) -> bool:
    return not english.NEGATIONS.isdisjoint(words.words(text))
