"""Which messages of a scope hold statements, kept up to date and saved for the next process."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from lossless_memory.facts.statements import rules
from lossless_memory.facts.statements.own_words import UserStatement, statements_in
from lossless_memory.journal import saved_segments
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.protocols import Segment, Store

_PRODUCER = "statements/1"  # Raise the number when the rules come to find more.
_SEGMENT_ROWS = 1_000


class IndexedStatement(NamedTuple):
    seq: int
    conversation: str
    speaker: str | None
    said: UserStatement
    meaning: rules.Meaning


class StatementIndex:
    """The statements in a view's rows, in journal order.

    A saved segment lists only the row numbers of the messages that hold one. So it has no
    content, and a new process reads those few messages in place of all.
    """

    def __init__(self) -> None:
        self.statements: list[IndexedStatement] = []
        self._scanned = 0
        self._unsaved: list[int] = []
        self._saved: dict[int, tuple[int, list[int]]] | None = None

    @classmethod
    def catch_up(cls, journal: Journal) -> None:
        """Read a long backlog a segment at a time, letting other threads in between."""
        while True:
            with journal.read() as view:
                segment = view.attach(cls, cls)._advance(journal.store, view)
            if segment is None:
                return
            saved_segments.save(journal, segment)

    @classmethod
    def of(cls, store: Store, view: View) -> "StatementIndex":
        index = view.attach(cls, cls)
        while index._advance(store, view):
            pass
        return index

    def _advance(self, store: Store, view: View) -> Segment | None:
        """Read on until the head, or until a new segment is full. Return that segment."""
        if self._saved is None:
            self._saved = {
                rows.start: (rows[-1], json.loads(bytes(parts[0])))
                for rows, parts in saved_segments.load(store, view, _PRODUCER)
            }
        while self._scanned < view.head:
            if self._scanned + 1 in self._saved:
                last, seqs = self._saved[self._scanned + 1]
                self._read(view, seqs)
                self._scanned = last
                continue
            first = self._scanned - self._scanned % _SEGMENT_ROWS + 1
            rows = range(first, first + _SEGMENT_ROWS)
            last = min(rows[-1], view.head)
            self._unsaved += self._read(view, range(self._scanned + 1, last + 1))
            self._scanned = last
            if last == rows[-1]:
                listed, self._unsaved = json.dumps(self._unsaved).encode(), []
                return saved_segments.seal(_PRODUCER, rows, view.head, [listed])
        return None

    def _read(self, view: View, seqs: Iterable[int]) -> list[int]:
        """Take in the statements of these rows, and return the rows that have any."""
        messages = [seq for seq in seqs if view.types[seq] == Message.type]
        found = [
            IndexedStatement(seq, m.conversation, _name(m), said, rules.meaning_of(said.text))
            for seq, m in zip(messages, view.records(messages), strict=True)
            if isinstance(m, Message)
            for said in statements_in(m)
        ]
        self.statements += found
        return sorted({each.seq for each in found})


def _name(message: Message) -> str | None:
    return None if message.speaker == message.author else message.speaker
