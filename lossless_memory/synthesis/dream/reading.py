"""Which messages a dream has yet to read, and what it may learn from each."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from lossless_memory.facts.profile import ProfileEntry, retired_statements
from lossless_memory.facts.status import Facts
from lossless_memory.history import markup
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note, Supersession
from lossless_memory.journal.records.synthesis import Dreamed
from lossless_memory.journal.view import View
from lossless_memory.messages.validate import SYSTEM_ROLES

_TURNS_BEFORE = 4


class Turn(NamedTuple):
    """A message, with only the text that a dream may learn from."""

    id: str
    conversation: str
    parent: str | None
    author: str
    speaker: str
    at: datetime
    text: str

    @classmethod
    def of(cls, view: View, message: Message, now: datetime) -> "Turn":
        text = "" if message.author in SYSTEM_ROLES else _without_injected(view, message.text)
        for statement in retired_statements(view, message, now):
            text = text.replace(statement, "")
        who = message.author, message.speaker
        return cls(
            message.id, message.conversation, message.parent, *who, min(message.at, now), text
        )


class Shown(NamedTuple):
    """All that one prompt shows. `unreviewed` has the ids of the notes that no model has seen."""

    new: Sequence[Turn]
    earlier: Sequence[Turn]
    notes: Sequence[Note]
    unreviewed: Sequence[str]
    statements: Mapping[str, Sequence[ProfileEntry]]
    """The profile's entries in these messages, by message id."""


class DreamLog:
    """The projection of what dreams have read, and of the notes that they made."""

    types = (Dreamed.type, Supersession.type)

    def __init__(self) -> None:
        self.read: set[str] = set()
        self.made: set[str] = set()
        self.outdated: dict[str, str] = {}
        """Each note that stands retired by a dream, with the record that showed the change."""

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Dreamed):
            self.read.update(record.read, record.made)
            self.made.update(record.made)
            self.outdated.update(record.outdated)
        elif isinstance(record, Supersession):
            self.outdated.pop(record.target, None)


class _Backlog:
    """The rows of unread messages. It decodes none, so that asking after each turn is cheap."""

    def __init__(self) -> None:
        self.seqs: list[int] = []
        self.head = 0


def unread(view: View, now: datetime) -> list[int]:
    """Return the `seq` of each message that no dream has read, but for those edited away."""
    backlog, read = view.attach(_Backlog, _Backlog), view.project(DreamLog).read
    candidates = (*backlog.seqs, *view.seqs(Message.type, after=backlog.head))
    backlog.seqs = [seq for seq in candidates if view.ids[seq] not in read]
    backlog.head = view.head
    abandoned = Facts(view, now).abandoned
    return [seq for seq in backlog.seqs if seq not in abandoned]


def turns_before(view: View, turn: Turn, now: datetime) -> Iterator[Turn]:
    """Yield the few turns that lead up to one, the latest first."""
    for _ in range(_TURNS_BEFORE):
        parent = view.get(turn.parent) if turn.parent and turn.parent in view else None
        if not isinstance(parent, Message):
            return
        turn = Turn.of(view, parent, now)
        if turn.text.strip() and turn.author != "tool":
            yield turn


def _without_injected(view: View, text: str) -> str:
    """Leave out what a context quoted from memory, or it would be learned all over again."""
    for block in reversed(list(markup.blocks(text))):
        if view.find(block.id):
            text = text[: block.start] + text[block.stop :]
    return text
