"""How far a scope's summaries compress its messages, kept up to date between calls."""

from collections import Counter

from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Branch, Message, Rollover, Summary
from lossless_memory.journal.view import View
from lossless_memory.protocols import CountTokens, Store


class Compression:
    """A projection. Conversations can share records, so each is counted once, by reference."""

    types = (Message.type, Summary.type, Branch.type, Rollover.type)

    def __init__(self) -> None:
        self.depth = 0
        """How many levels of summaries there are."""
        self._changed: set[str] = set()
        self._rolled_over: set[str] = set()
        self._covers: dict[str, set[str]] = {}
        self._in_covers: Counter[str] = Counter()
        self._under_covers: Counter[str] = Counter()
        self._cover_tokens = self._original_tokens = 0

    def resume(self, store: Store, view: View) -> int:
        """Start with every conversation as changed, which spares decoding the messages twice."""
        self._changed.update(view.project(ConversationIndex))
        for record in view.records(view.seqs(Summary.type, Rollover.type)):
            self.apply(0, record)
        return view.head

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Message | Summary | Branch | Rollover):
            self._changed.add(record.conversation)
        if isinstance(record, Rollover):
            self._rolled_over |= {record.conversation, record.continues}
        elif isinstance(record, Summary):
            self.depth = max(self.depth, record.depth + 1)
            self._changed |= self._rolled_over  # It may serve them as well.

    def ratio(self, view: View, count: CountTokens) -> float:
        """Return the tokens of the active messages for each token of their most compact form."""
        conversations = view.project(ConversationIndex)
        for name in list(self._changed):
            old = self._covers.get(name, set())
            new = set(conversations.cover(conversations.history(name)))
            for ids, step in ((new - old, 1), (old - new, -1)):
                for record in view.records(sorted(map(view.seq, ids))):
                    if _crosses_zero(self._in_covers, record.id, step):
                        self._cover_tokens += step * count(record.text)
                    self._count_originals(view, count, record, step)
            self._covers[name] = new
            self._changed.remove(name)
        return round(self._original_tokens / self._cover_tokens, 2) if self._cover_tokens else 1.0

    def _count_originals(self, view: View, count: CountTokens, top: Record, step: int) -> None:
        waiting = [top]
        while waiting:
            record = waiting.pop()
            if not _crosses_zero(self._under_covers, record.id, step):
                continue
            if isinstance(record, Summary):
                waiting += view.records(map(view.seq, record.sources))
            else:
                self._original_tokens += step * count(record.text)


def _crosses_zero(references: Counter[str], id: str, step: int) -> bool:
    """Add or remove a reference, and tell whether it was the first or the last."""
    references[id] += step
    return references[id] == max(step, 0)
