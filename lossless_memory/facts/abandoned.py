"""Which of a scope's messages were edited away or rewound."""

from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Branch
from lossless_memory.journal.view import View


class _Abandoned:
    """Only a `Branch` changes the answer, so a scope with none never has its messages read."""

    types = (Branch.type,)

    def __init__(self) -> None:
        self.changed: set[str] = set()
        self.by_conversation: dict[str, set[int]] = {}
        self.seqs: frozenset[int] = frozenset()

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Branch):
            self.changed.add(record.conversation)


def abandoned(view: View) -> frozenset[int]:
    """Return the `seq` of each message off an active branch: the same object until it changes."""
    known = view.project(_Abandoned)
    if known.changed:
        conversations = view.project(ConversationIndex)
        for name in known.changed:
            ids = conversations.history(name).abandoned
            known.by_conversation[name] = {view.seq(id) for id in ids if id in view}
        known.seqs, known.changed = frozenset().union(*known.by_conversation.values()), set()
    return known.seqs
