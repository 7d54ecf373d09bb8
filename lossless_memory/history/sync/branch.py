"""The active branch that a `sync` builds, and the records that store it."""

from collections.abc import Iterable

from lossless_memory.history.append import Additions
from lossless_memory.history.index import MessageRef, to_spans
from lossless_memory.history.strip_injected import Entry, HostMessage, ReturnedSummary
from lossless_memory.journal.records.conversation import Branch, Message


class NewBranch:
    """A conversation's next active branch. It starts empty, and holds each message once."""

    def __init__(self, additions: Additions) -> None:
        history = additions.history
        self.additions = additions
        self.matcher = additions.matcher
        self.dropped = {history.refs[position].id for position in history.dropped}
        """The ids of the active messages that the host has compressed away."""
        self.can_append_next = True
        """Whether a history that only grows from here on can simply be appended."""
        self._ids: dict[str, None] = {}

    def __contains__(self, ref: MessageRef) -> bool:
        return ref.id in self._ids

    @property
    def tip(self) -> str | None:
        return next(reversed(self._ids), None)

    def all_refs(self) -> list[MessageRef]:
        """Return the conversation's messages on any branch, with those added so far."""
        return [*self.additions.history.refs, *self.additions.refs]

    def keep(self, refs: Iterable[MessageRef]) -> None:
        """Put stored messages at the end of the branch."""
        self._ids.update((ref.id, None) for ref in refs)

    def add(self, entry: HostMessage) -> MessageRef:
        """Store a new message at the end of the branch."""
        ref = self.additions.add(entry.incoming, self.tip)
        self.keep([ref])
        return ref

    def extend(self, entries: Iterable[Entry]) -> None:
        """Put entries at the end of the branch, storing those that name no stored message."""
        for entry in entries:
            ref = self.named_by(entry)
            if ref is not None:
                self.keep([ref])
                self.additions.replays += ref.is_forgotten
            elif isinstance(entry, HostMessage):
                self.add(entry)

    def named_by(self, entry: Entry) -> MessageRef | None:
        """Return the stored message that an entry names: by its id, or as our excerpt of it."""
        if isinstance(entry, ReturnedSummary):
            return None
        if isinstance(entry, MessageRef):
            return entry
        known = entry.stored_as or self.additions.known(entry.incoming)
        if known or not entry.excerpts:
            return known
        is_only_excerpt = entry.signatures.given.startswith(f"{entry.role}\n<excerpt ")
        shown = (ref for ref in self.all_refs() if ref.id in entry.excerpts)
        return next((ref for ref in shown if is_only_excerpt or ref.is_forgotten), None)

    def positions(self) -> tuple[list[int], set[int]]:
        """Return the new `active` and `dropped` of the conversation's `History`."""
        position = {ref.id: n for n, ref in enumerate(self.all_refs())}
        active = [position[id] for id in self._ids]
        return active, {position[id] for id in self.dropped if id in self._ids}

    def records(self) -> list[Message | Branch]:
        """Return the new messages, and a `Branch` unless appending them says it all."""
        additions, history = self.additions, self.additions.history
        active, dropped = self.positions()
        added = range(len(history.refs), len(history.refs) + len(additions.refs))
        if active == [*history.active, *added] and dropped == history.dropped:
            return [*additions.messages]
        branch = Branch(
            conversation=additions.conversation,
            at=additions.now,
            active=to_spans(active),
            dropped=to_spans(sorted(dropped)),
        )
        return [*additions.messages, branch]
