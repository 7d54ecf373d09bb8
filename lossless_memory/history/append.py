"""Add messages to a conversation. A message that is stored under its id is not added again."""

import logging
from datetime import datetime

import attrs

from lossless_memory.errors import Conflict
from lossless_memory.history import forgotten
from lossless_memory.history.index import ConversationIndex, MessageRef
from lossless_memory.history.matching import Matcher
from lossless_memory.history.signatures import Signatures
from lossless_memory.history.strip_injected import Entry, HostMessage, strip_injected
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages import streams
from lossless_memory.messages.content import Json
from lossless_memory.messages.formats.call_ids import original_ids
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import validation

_log = logging.getLogger(__name__)


class Additions:
    """The messages that one commit adds to one conversation. Make it anew for each try.

    `from_file` says that the messages' times are their own, and can tell them apart. With `edits`,
    other words under a stored id are a new message, and no conflict. Each gets the `metadata`.
    """

    def __init__(
        self,
        view: View,
        conversation: str,
        now: datetime,
        *,
        from_file: bool = False,
        edits: bool = False,
        metadata: Json | None = None,
    ) -> None:
        self.view = view
        self.conversation = conversation
        self.now = now
        self.history = view.project(ConversationIndex).history(conversation)
        self.matcher = Matcher(view, self.history, by_time=from_file)
        self.refs: list[MessageRef] = []
        self.replays = 0
        """How many messages of a history were passed over, since they are forgotten ones."""
        self._edits = edits
        self._metadata = metadata or {}
        self._added_by_id: dict[str, list[MessageRef]] = {}

    @property
    def messages(self) -> list[Message]:
        """The new messages, to be committed."""
        return list(self.matcher.unstored.values())

    def append(self, incoming: Incoming) -> Message | None:
        """Add a message at the tip, or return the stored one that it repeats under its id.

        Returns None for a replay of a forgotten message, which is not added.
        """
        ref = self.known(incoming)
        if ref is None and not forgotten.is_forgotten_anywhere(self.matcher, incoming):
            ref = self.add(incoming, self.refs[-1].id if self.refs else self.history.tip)
        return None if ref is None or ref.is_forgotten else self.matcher.load(ref)

    def add(self, incoming: Incoming, parent: str | None) -> MessageRef:
        """Add a message after `parent`, whatever is stored."""
        message = Message(
            conversation=self.conversation,
            raw=incoming.raw,
            parent=parent,
            external_id=incoming.external_id,
            at=incoming.at or self.now,
            metadata=self._metadata | incoming.metadata | self._word_start(incoming, parent),
        )
        ref = MessageRef.of(0, message)
        self.matcher.unstored[message.id] = message
        self.refs.append(ref)
        if ref.external_id is not None:
            self._added_by_id.setdefault(ref.external_id, []).append(ref)
        return ref

    def entries(self, incoming: Incoming) -> list[Entry]:
        """Return a message of a history as entries, without our own text.

        The copy of a message that was forgotten in another conversation has none.
        """
        known = self.known(incoming)
        if known is None and forgotten.is_forgotten_anywhere(self.matcher, incoming):
            self.replays += 1
            return []
        entries = strip_injected(self.view, incoming)
        if known and entries and isinstance(entries[-1], HostMessage):
            entries[-1] = attrs.evolve(entries[-1], stored_as=known)
        return entries

    def find(self, external_id: str | None) -> MessageRef | None:
        """Return the newest message under a caller's id, be it stored or added here."""
        versions = self._versions(external_id)
        return versions[-1] if versions else None

    def known(self, incoming: Incoming) -> MessageRef | None:
        """Return the message with the same id and words, which may be a forgotten one.

        Other words under the id of a message that is not forgotten are a `Conflict`.
        """
        versions = self._versions(incoming.external_id)
        for ref in reversed(versions):
            if self._repeats(ref, incoming):
                return ref
        if not self._edits and any(not ref.is_forgotten for ref in versions):
            raise id_conflict(self.conversation, incoming)
        return None

    def _word_start(self, incoming: Incoming, parent: str | None) -> Json:
        """Return the metadata that lets search find a word which a stream cut in two."""
        if not streams.is_chunk(incoming.raw):
            return {}
        before = streams.text_before(parent, self._message, streams.LONGEST_WORD)
        return streams.word_start(before, incoming.raw)

    def _message(self, id: str) -> Message | None:
        record = self.view.get(id) if id in self.view else self.matcher.unstored.get(id)
        return record if isinstance(record, Message) else None

    def _versions(self, external_id: str | None) -> list[MessageRef]:
        if external_id is None:
            return []
        return [*self.history.versions(external_id), *self._added_by_id.get(external_id, ())]

    def _repeats(self, ref: MessageRef, incoming: Incoming) -> bool:
        matcher = self.matcher
        if matcher.same_content(ref, Signatures(incoming.raw)):
            return True
        sent = [e for e in strip_injected(self.view, incoming) if isinstance(e, HostMessage)]
        if ref.is_forgotten:
            # A file's message is known by its time too, as a newer reader may word it differently.
            same_time = matcher.by_time and forgotten.has_time_of(self.view, ref, incoming)
            return same_time or any(forgotten.is_replay(matcher, ref, entry) for entry in sent)
        return any(
            ref.id in entry.excerpts
            or matcher.same_content(ref, map(original_ids, entry.signatures))
            for entry in sent
        )


def warn_of_replays(conversation: str, count: int) -> None:
    if count:
        _log.warning(
            "%d of the messages for the conversation %r were forgotten, and stay so. Take them out "
            "of your copy. To store the same words again, append them under new ids.",
            count,
            conversation,
        )


def id_conflict(conversation: str, incoming: Incoming) -> Conflict:
    return Conflict(
        f"{incoming.where or 'A message'}: the conversation {conversation!r} has other content "
        f"under the id {validation.brief(incoming.external_id)}. Give an edited or a new "
        "message an id of its own."
    )
