"""Adding messages to a conversation, each caller's id once."""

from datetime import datetime

from lossless_memory import validation
from lossless_memory.conversation.history import Log, Slot
from lossless_memory.conversation.sync.alignment import Matcher
from lossless_memory.conversation.sync.strip_injected import Said, read_back
from lossless_memory.errors import Conflict
from lossless_memory.journal.view import View
from lossless_memory.messages import content
from lossless_memory.messages.validate import Incoming
from lossless_memory.records.conversation import Message


class Additions:
    """The messages that one commit adds to one conversation. Make it anew for each try."""

    def __init__(
        self, view: View, conversation: str, now: datetime, *, by_time: bool = False
    ) -> None:
        self.view = view
        self.conversation = conversation
        self.now = now
        self.thread = view.project(Log).thread(conversation)
        self.matcher = Matcher(self.load, self.thread.signatures, by_time)
        self.slots: list[Slot] = []
        self.messages: dict[str, Message] = {}
        self._by_external_id: dict[str, Slot] = {}

    def append(self, incoming: Incoming) -> Message | None:
        """Add a message at the tip, or return the one with its id. None if that is forgotten."""
        if known := self.known(incoming):
            return self.load(known) if known.fingerprint is None else None
        return self.load(self.add(incoming, self.slots[-1].id if self.slots else self.thread.tip))

    def add(self, incoming: Incoming, parent: str | None) -> Slot:
        message = Message(
            conversation=self.conversation,
            raw=incoming.raw,
            parent=parent,
            external_id=incoming.external_id,
            at=incoming.at or self.now,
        )
        slot = Slot.of(0, message)
        self.messages[message.id] = message
        self.slots.append(slot)
        if slot.external_id is not None:
            self._by_external_id[slot.external_id] = slot
        return slot

    def known(self, incoming: Incoming) -> Slot | None:
        """Return the message stored under the same id, which must then have the same content."""
        if (id := incoming.external_id) is None:
            return None
        stored = self.thread.by_external_id.get(id)
        slot = self._by_external_id.get(id) if stored is None else self.thread.slots[stored]
        if slot and not slot.fingerprint and not self._repeats(slot, incoming):
            raise Conflict(
                f"The conversation {self.conversation!r} has other content under the id "
                f"{validation.brief(id)}. Give an edited or a new message an id of its own."
            )
        return slot

    def load(self, slot: Slot) -> Message:
        message = self.messages.get(slot.id) or self.view.record(slot.seq)
        assert isinstance(message, Message)
        return message

    def _repeats(self, slot: Slot, incoming: Incoming) -> bool:
        same = self.matcher.same_content
        return same(slot, content.signature(incoming.raw)) or any(
            slot.id in entry.excerpts or same(slot, entry.signature)
            for entry in read_back(self.view, incoming)
            if isinstance(entry, Said)
        )
