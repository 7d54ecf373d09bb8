"""Decide whether a message that a host sends is one that is already stored."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import attrs

from lossless_memory.history.index import MessageRef
from lossless_memory.history.sync.strip_injected import HistoryEntry, HostMessage
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages import content, formats, signatures
from lossless_memory.messages.normalize_keys import time_key
from lossless_memory.messages.turns import group_turns, pair, read_stored


@attrs.frozen
class Matcher:
    """Compares a host's messages with the stored ones of one conversation."""

    load: Callable[[MessageRef], Message]
    signatures: dict[str, int]
    by_time: bool
    """Whether times tell messages apart. A file's do, but a host may stamp each request anew."""

    def same(self, ref: MessageRef, entry: HistoryEntry) -> bool:
        """Compare by id where both have one, and otherwise by content, or our excerpt of it."""
        if not isinstance(entry, HostMessage):
            return False
        if ref.external_id is not None and entry.incoming.external_id is not None:
            return ref.external_id == entry.incoming.external_id
        alike = self._is_excerpt(ref, entry) or self.same_content(ref, entry.signatures)
        return alike and not self._has_other_time(ref, entry)

    def same_content(self, ref: MessageRef, sent: Iterable[str]) -> bool:
        if ref.fingerprint is not None:
            return ref.fingerprint in (content.fingerprint(each, salt=ref.id) for each in sent)
        return self.content_hash(ref) in map(hash, sent)

    def content_hash(self, ref: MessageRef) -> int:
        """Return the hash of the signature of a message that is not forgotten."""
        if ref.id not in self.signatures:
            self.signatures[ref.id] = hash(signatures.of_stored(self.load(ref).raw))
        return self.signatures[ref.id]

    def reshaped(
        self, refs: Sequence[MessageRef], entries: Sequence[HistoryEntry]
    ) -> Iterator[tuple[int, int]]:
        """Yield (stored, sent) counts for each way in which both begin with the same turn.

        The turn may come back as we rendered it for a provider, or merged by the host.
        """
        if self._has_other_time(refs[0], entries[0]):
            return
        # A context that was made after a forget has closed the gap, and an earlier one has not.
        before = list(_until_forgotten(refs))
        live = [ref for ref in refs if ref.fingerprint is None]
        for seen in (before,) if before == live else (before, live):
            turn = next(group_turns(map(self.load, seen)), [])
            if not turn or _has_other_id(entries[0], turn):
                return
            used = refs.index(seen[len(turn) - 1]) + 1
            yield from ((used, shown) for shown in _renderings(turn, entries))
        if merged := self._merged(refs, entries[0]):
            yield merged, 1

    def ends_mid_turn(self, refs: Sequence[MessageRef]) -> bool:
        """Tell whether the last of these messages belongs to the turn of the one before."""
        since_forgotten = list(_until_forgotten(refs[::-1]))[::-1]
        *_, turn = group_turns(map(self.load, since_forgotten))
        return len(turn) > 1

    def _is_excerpt(self, ref: MessageRef, entry: HostMessage) -> bool:
        """Tell whether an entry stands for all of a message, and not for one of its results."""
        if ref.id not in entry.excerpts:
            return False
        stored = () if ref.fingerprint else read_stored(self.load(ref)).results
        return len(stored) <= max(1, len(formats.read(entry.incoming.raw).results))

    def _has_other_time(self, ref: MessageRef, entry: HistoryEntry) -> bool:
        at = entry.incoming.at if self.by_time and isinstance(entry, HostMessage) else None
        if at is None or ref.fingerprint is not None:
            return False
        stored = self.load(ref)
        return stored.at != at and time_key(stored.raw) is not None

    def _merged(self, refs: Sequence[MessageRef], entry: HistoryEntry) -> int:
        if not isinstance(entry, HostMessage):
            return 0
        return max(self._merged_into(refs, entry, each) for each in entry.signatures)

    def _merged_into(self, refs: Sequence[MessageRef], entry: HostMessage, signature: str) -> int:
        rest = "".join(signature.removeprefix(entry.role).split())
        for used, ref in enumerate(_until_forgotten(refs), 1):
            message = self.load(ref)
            words = "".join(content.signature(message.raw).removeprefix(message.role).split())
            joins = message.role == entry.role or (message.role, entry.role) == ("tool", "user")
            if not joins or not rest.startswith(words):
                break
            if not (rest := rest.removeprefix(words)):
                return used if used > 1 else 0
        return 0


def load_message(view: View, ref: MessageRef) -> Message:
    message = view.record(ref.seq)
    assert isinstance(message, Message)
    return message


def _until_forgotten(refs: Sequence[MessageRef]) -> Iterator[MessageRef]:
    for ref in refs:
        if ref.fingerprint is not None:
            return
        yield ref


def _renderings(turn: Sequence[Message], entries: Sequence[HistoryEntry]) -> Iterator[int]:
    """Yield how many entries show a turn, for each format in which they begin with it."""
    paired, _ = pair([read_stored(message) for message in turn])
    ids = {message.id for message in turn}
    for format in formats.FORMATS:
        shown = [content.signature(message) for message in format.render(paired)]
        sent = entries[: len(shown)]
        if len(sent) == len(shown) and all(map(_shows, sent, shown, [ids] * len(sent))):
            yield len(shown)


def _has_other_id(entry: HistoryEntry, turn: Sequence[Message]) -> bool:
    id = entry.incoming.external_id if isinstance(entry, HostMessage) else None
    stored = {message.external_id for message in turn}
    return id is not None and None not in stored and id not in stored


def _shows(entry: HistoryEntry, signature: str, ids: Collection[str]) -> bool:
    if not isinstance(entry, HostMessage):
        return False
    excerpted = any(id in ids for id in entry.excerpts) and signature.startswith(entry.role)
    return excerpted or formats.original_ids(signature) in map(
        formats.original_ids, entry.signatures
    )
