"""The contexts that this process handed out last, kept so that the next one costs only what is new.

All of it can be made again from the journal's snapshots, and a `forget` drops it.
"""

import logging
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from lossless_memory.context.draft import Draft
from lossless_memory.context.layout import Position
from lossless_memory.context.request import ContextRequest
from lossless_memory.errors import StoreError
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Branch, ContextSnapshot, Message
from lossless_memory.journal.view import View

_KEPT_TOKENS = 500_000
_BYTES_PER_TOKEN = 40  # The records, their neutral form and the rendered messages.
_KEPT_CONVERSATIONS = 256
_KEPT_OPTIONS = 2  # A host may ask for several contexts in one turn, as for a router and a writer.

_log = logging.getLogger("lossless_memory")


class Sent(NamedTuple):
    """A draft, which is the context of the `snapshot` followed by the messages up to `position`."""

    draft: Draft
    snapshot: str
    position: Position
    forgotten: tuple[int, ...]
    """How many records each shared scope had forgotten by then."""
    checked_at: datetime | None = None
    """When its notes, profile and quotes were last checked. A tool loop skips that check."""


class RecentContexts:
    """Use it only while the view is held."""

    def __init__(self) -> None:
        from cachetools import LRUCache  # Importing the package loads no other.

        self._sent: LRUCache[str, tuple[Sent, ...]] = LRUCache(_KEPT_TOKENS, getsizeof=_tokens)
        self._unsaved: LRUCache[str, list[ContextSnapshot]] = LRUCache(_KEPT_CONVERSATIONS)

    @classmethod
    def of(cls, view: View) -> "RecentContexts":
        return view.attach(cls, cls)

    @property
    def nbytes(self) -> int:
        return int(self._sent.currsize) * _BYTES_PER_TOKEN

    def keep(self, conversation: str, latest: Sent, base: Sent | None) -> None:
        """Keep a context, and the one that it extends, which a repeated call extends again."""
        self._sent[conversation] = (latest, base) if base else (latest,)

    def find(self, view: View, conversation: str, snapshot: str, length: int) -> Sent | None:
        """Return a context that follows from a snapshot, and has fewer than `length` messages."""
        for sent in self._sent.get(conversation, ()):
            edited = any(view.seqs(Branch.type, after=sent.position.head))
            if sent.snapshot == snapshot and sent.position.length < length and not edited:
                return sent
        return None

    def defer(self, request: ContextRequest, snapshot: ContextSnapshot | None) -> None:
        """Hold a request's snapshot back, to be stored in the same commit as its reply."""
        held = self._unsaved.get(request.conversation, [])
        others = [each for each in held[-_KEPT_OPTIONS:] if each.options != request.options]
        self._unsaved[request.conversation] = [*others, snapshot] if snapshot else others

    def conversations_with_unsaved(self) -> list[str]:
        return [conversation for conversation, held in self._unsaved.items() if held]

    def unsaved(self, view: View, conversation: str, tip: str | None) -> list[ContextSnapshot]:
        """Return the snapshots that were held back, and end with the message `tip`."""
        held = self._unsaved.get(conversation, [])
        return [each for each in held if each.after == tip and each.id not in view]


def snapshot_for(view: View, message: Message) -> list[ContextSnapshot]:
    """Return what must be stored just before a new message: for a reply, its context's snapshot."""
    if message.role != "assistant":
        return []
    return RecentContexts.of(view).unsaved(view, message.conversation, message.parent)


def save_snapshot(journal: Journal, conversation: str) -> None:
    """Store the snapshot that was held back, ahead of a write that may bring its reply."""

    def plan(view: View) -> list[ContextSnapshot]:
        tip = view.project(ConversationIndex).history(conversation).tip
        return RecentContexts.of(view).unsaved(view, conversation, tip)

    with journal.read(refresh=False) as view:
        is_due = bool(plan(view))
    if is_due:
        journal.commit(plan)


def save_all_snapshots(journals: Iterable[Journal]) -> None:
    """Store all that was held back, for a process that writes and ends before a reply comes."""
    for journal in journals:
        if not journal.committed:
            continue
        try:
            with journal.read(refresh=False) as view:
                conversations = RecentContexts.of(view).conversations_with_unsaved()
            for conversation in conversations:
                save_snapshot(journal, conversation)
        except StoreError as error:
            _log.warning("The next request may lose the prompt cache: %s", error)


def _tokens(kept: tuple[Sent, ...]) -> int:
    return min(kept[0].draft.tokens + 1, _KEPT_TOKENS)
