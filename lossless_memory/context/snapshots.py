"""The journal's account of the contexts that were handed out, by the message that each ended with.

A snapshot is written only for a context that is more than the one before plus the messages since.
So a reply was made with the last snapshot before it, followed by the stored messages as they are.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import dropwhile
from typing import NamedTuple

import attrs

from lossless_memory.facts.profile import ProfileEntry
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal import shared_scopes
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import ContextSnapshot, Message
from lossless_memory.journal.records.display import keyed
from lossless_memory.journal.view import View
from lossless_memory.recall.results import Hit

_MOST_DEFERRED = 256


class SnapshotRef(NamedTuple):
    seq: int
    head: int
    format: str
    digest: str


class SnapshotIndex:
    types = (ContextSnapshot.type,)

    def __init__(self) -> None:
        self.deferred: dict[str, ContextSnapshot] = {}
        """Each conversation's last snapshot, if it matters only should the model begin to think."""
        self._after: defaultdict[str, list[SnapshotRef]] = defaultdict(list)

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, ContextSnapshot):
            ref = SnapshotRef(seq, record.head, record.format, record.digest)
            self._after[record.after or record.conversation].append(ref)

    def find(self, after: str, before: int, format: str) -> SnapshotRef | None:
        """Return the last snapshot that ends with a message, and was taken before a `seq`."""
        earlier = [ref for ref in self._after.get(after, ()) if ref.head < before]
        return max(earlier, key=lambda r: (r.format == format, r.head, r.seq), default=None)

    def defer(self, conversation: str, snapshot: ContextSnapshot | None) -> None:
        self.deferred.pop(conversation, None)
        if snapshot:
            self.deferred[conversation] = snapshot
        if len(self.deferred) > _MOST_DEFERRED:
            del self.deferred[next(iter(self.deferred))]


def governing(view: View, conversation: str, reply: str, format: str) -> ContextSnapshot:
    """Return the snapshot that a reply was made with, or an empty one if there is none."""
    index, stop = view.project(SnapshotIndex), view.seq(reply)
    live = view.project(ConversationIndex).history(conversation).live
    for ref in dropwhile(lambda ref: ref.seq != stop, reversed(live)):
        found = index.find(ref.parent or conversation, ref.seq, format)
        if found and isinstance(snapshot := view.record(found.seq), ContextSnapshot):
            return snapshot
    return ContextSnapshot(conversation=conversation, after=None, head=0, format=format, digest="")


def save_deferred(journal: Journal, conversation: str) -> bool:
    with journal.read() as view:
        snapshot = view.project(SnapshotIndex).deferred.pop(conversation, None)
    return bool(snapshot and journal.commit(lambda _: [snapshot]))


def profile_spans(view: View, entries: Sequence[ProfileEntry]) -> tuple[tuple[str, int, int], ...]:
    starts = (keyed(view.get(e.id)).find(e.text) if e.id in view else 0 for e in entries)
    return tuple((e.id, n, n + len(e.text)) for e, n in zip(entries, starts, strict=True))


def profile_entries(
    view: View, snapshot: ContextSnapshot, current: Sequence[ProfileEntry]
) -> list[ProfileEntry]:
    """Return the entries that a snapshot showed. One of a shared scope must still be `current`."""
    shared = {(e.id, len(e.text)): e for e in current if e.scope != view.scope}
    entries = []
    for id, start, stop in snapshot.profile:
        if (id, stop - start) in shared:
            entries.append(shared[id, stop - start])
            continue
        record = view.get(id)
        named = isinstance(record, Message) and record.speaker != record.role
        speaker = record.speaker if isinstance(record, Message) and named else None
        text = keyed(record)[start:stop]
        entries.append(
            ProfileEntry(
                id=id, text=text, kind="profile", at=record.at, sources=(), speaker=speaker
            )
        )
    return entries


def hit_spans(hits: Sequence[Hit]) -> tuple[tuple[str, int, int, float, int, tuple[str, ...]], ...]:
    return tuple(
        (h.id, h.start, h.start + len(h.text), round(h.score, 3), h.repeats, h.flags) for h in hits
    )


def hits(own: Journal, shared: Sequence[Journal], snapshot: ContextSnapshot) -> list[Hit]:
    """Return the hits that a snapshot showed. Hold no view meanwhile: it locks other scopes'."""
    found = []
    with nullcontext() if shared else own.read():  # With one scope, one check of the store will do.
        for id, start, stop, score, repeats, flags in snapshot.recalled:
            with shared_scopes.holder(own, shared, id).read() as view:
                record = view.get(id)
            hit = Hit(record=record, text=record.text[start:stop], score=score, scope=view.scope)
            found.append(attrs.evolve(hit, flags=flags, start=start, repeats=repeats))
    return found
