"""Add messages to a conversation. A message whose id is already stored is not added again."""

from datetime import datetime

from lossless_memory.errors import Conflict
from lossless_memory.history.index import ConversationIndex, MessageRef
from lossless_memory.history.sync.matching import Matcher, load_message
from lossless_memory.history.sync.strip_injected import HostMessage, strip_injected
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.messages.content import Json
from lossless_memory.messages.signatures import Signatures
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import validation


class Additions:
    """The messages that one commit adds to one conversation. Make it anew for each try."""

    def __init__(
        self,
        view: View,
        conversation: str,
        now: datetime,
        *,
        by_time: bool = False,
        metadata: Json | None = None,
    ) -> None:
        self.view = view
        self.conversation = conversation
        self.now = now
        self._metadata = metadata or {}
        self.history = view.project(ConversationIndex).history(conversation)
        self.matcher = Matcher(self.load, self.history.signatures, by_time)
        self.refs: list[MessageRef] = []
        self.messages: dict[str, Message] = {}
        self._by_external_id: dict[str, MessageRef] = {}

    def append(self, incoming: Incoming) -> Message | None:
        """Add a message at the tip, or return the one with its id. None if that is forgotten."""
        if known := self.known(incoming):
            return self.load(known) if known.fingerprint is None else None
        return self.load(self.add(incoming, self.refs[-1].id if self.refs else self.history.tip))

    def add(self, incoming: Incoming, parent: str | None) -> MessageRef:
        message = Message(
            conversation=self.conversation,
            raw=incoming.raw,
            parent=parent,
            external_id=incoming.external_id,
            at=incoming.at or self.now,
            metadata=self._metadata | incoming.metadata,
        )
        ref = MessageRef.of(0, message)
        self.messages[message.id] = message
        self.refs.append(ref)
        if ref.external_id is not None:
            self._by_external_id[ref.external_id] = ref
        return ref

    def find(self, external_id: str | None) -> MessageRef | None:
        """Return the message under a caller's id, be it stored or added here."""
        if external_id is None:
            return None
        stored = self.history.by_external_id.get(external_id)
        return (
            self._by_external_id.get(external_id) if stored is None else self.history.refs[stored]
        )

    def known(self, incoming: Incoming) -> MessageRef | None:
        """Return the message stored under the same id, which must then have the same content."""
        ref = self.find(incoming.external_id)
        if ref and not ref.fingerprint and not self._repeats(ref, incoming):
            raise id_conflict(self.conversation, incoming)
        return ref

    def load(self, ref: MessageRef) -> Message:
        return self.messages.get(ref.id) or load_message(self.view, ref)

    def _repeats(self, ref: MessageRef, incoming: Incoming) -> bool:
        same = self.matcher.same_content
        return same(ref, Signatures(incoming.raw)) or any(
            ref.id in entry.excerpts or same(ref, map(formats.original_ids, entry.signatures))
            for entry in strip_injected(self.view, incoming)
            if isinstance(entry, HostMessage)
        )


def id_conflict(conversation: str, incoming: Incoming) -> Conflict:
    return Conflict(
        f"{incoming.where or 'A message'}: the conversation {conversation!r} has other content "
        f"under the id {validation.brief(incoming.external_id)}. Give an edited or a new "
        "message an id of its own."
    )
