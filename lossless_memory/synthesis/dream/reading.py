"""Which messages a dream has yet to read, and what it may learn from each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.facts.profile import retired_statements
from lossless_memory.facts.statements.own_words import own_words
from lossless_memory.facts.status import Facts
from lossless_memory.history import markup
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note, Supersession
from lossless_memory.journal.records.synthesis import Dreamed
from lossless_memory.journal.view import View
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES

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
    typed: str
    """The part of it that the user typed, without attachments. Only this can retire a note."""

    @classmethod
    def of(cls, view: View, message: Message, now: datetime) -> "Turn":
        text = "" if message.author in SYSTEM_ROLES else _without_injected(view, message.text)
        own = own_words(message)
        typed = "\n".join(message.text[start:end] for start, end in own.spans)
        for statement in retired_statements(view, message, now):
            text, typed = text.replace(statement, ""), typed.replace(statement, "")
        return cls(
            id=message.id,
            conversation=message.conversation,
            parent=message.parent,
            author=message.author,
            speaker=own.speaker or message.speaker,
            at=min(message.at, now),
            text=text,
            typed=typed,
        )


class Shown(NamedTuple):
    """All that one prompt shows. `unreviewed` has the ids of the notes that no model has seen."""

    new: Sequence[Turn]
    earlier: Sequence[Turn]
    notes: Sequence[Note]
    unreviewed: Sequence[str]
    statements: Mapping[str, Sequence[ProfileEntry]]
    """The profile's entries in those messages that may be play or someone else's, by id."""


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
        parent = view.get_or_none(turn.parent)
        if not isinstance(parent, Message):
            return
        turn = Turn.of(view, parent, now)
        if turn.text.strip() and turn.author != "tool":
            yield turn


def users_turns(turns: Iterable[Turn], conversation: str) -> list[Turn]:
    return [turn for turn in turns if turn.conversation == conversation and turn.author == "user"]


def _without_injected(view: View, text: str) -> str:
    """Leave out what a context quoted from memory, or it would be learned all over again."""
    for block in reversed(list(markup.blocks(text))):
        if view.find(block.id):
            text = text[: block.start] + text[block.stop :]
    return text
