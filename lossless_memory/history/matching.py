"""Decide whether one entry of a host's history is one stored message."""

from collections.abc import Iterable

from lossless_memory.history import signatures
from lossless_memory.history.index import History, MessageRef
from lossless_memory.history.strip_injected import Entry, HostMessage
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages import content
from lossless_memory.messages.normalize_keys import time_key
from lossless_memory.messages.turns import read_stored
from lossless_memory.text import times


class Matcher:
    """Compares a host's messages with the stored ones of one conversation.

    With `by_time`, times tell messages apart. A file's do, but a host may stamp each request anew.
    """

    def __init__(self, view: View, history: History, *, by_time: bool = False) -> None:
        self.view = view
        self.by_time = by_time
        self.unstored: dict[str, Message] = {}
        """The messages that the commit in hand adds, by id."""
        self._hashes = history.content_hashes

    def load(self, ref: MessageRef) -> Message:
        return self.unstored.get(ref.id) or load_message(self.view, ref)

    def same(self, ref: MessageRef, entry: Entry) -> bool:
        """Compare by id where both have one, and otherwise by content, or our excerpt of it."""
        if not isinstance(entry, HostMessage):
            return entry == ref
        if ref.external_id is not None and entry.incoming.external_id is not None:
            return entry.stored_as == ref
        alike = self._is_excerpt(ref, entry) or self.same_content(ref, entry.signatures)
        return alike and not self.has_other_time(ref, entry)

    def same_content(self, ref: MessageRef, sent: Iterable[str]) -> bool:
        """Tell whether a stored message, forgotten or not, has one of these signatures."""
        if ref.is_forgotten:
            return any(content.fingerprint(each, salt=ref.id) == ref.fingerprint for each in sent)
        return self.content_hash(ref) in map(hash, sent)

    def content_hash(self, ref: MessageRef) -> int:
        """Return the hash of the signature of a message that is not forgotten."""
        if ref.id not in self._hashes:
            self._hashes[ref.id] = hash(signatures.of_stored(self.load(ref).raw))
        return self._hashes[ref.id]

    def has_other_time(self, ref: MessageRef, entry: Entry) -> bool:
        """Tell whether a file's message is dated so that it cannot be this stored one."""
        if not self.by_time or not isinstance(entry, HostMessage) or entry.incoming.at is None:
            return False
        record = self.unstored.get(ref.id) or self.view.record(ref.seq)
        if isinstance(record, Message):
            return record.at != entry.incoming.at and time_key(record.raw) is not None
        said_at = times.from_micros(self.view.at[ref.seq])
        return entry.incoming.at != said_at and entry.incoming.at > record.at  # After the forget.

    def _is_excerpt(self, ref: MessageRef, entry: HostMessage) -> bool:
        """Tell whether an entry stands for all of a message, and not for one of its results."""
        if ref.id not in entry.excerpts:
            return False
        stored = () if ref.is_forgotten else read_stored(self.load(ref)).results
        return len(stored) <= max(1, len(entry.message.results))


def load_message(view: View, ref: MessageRef) -> Message:
    message = view.record(ref.seq)
    assert isinstance(message, Message)
    return message
