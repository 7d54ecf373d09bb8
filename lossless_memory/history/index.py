"""Which messages each conversation has, which of them are active, and what summarizes them."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import attrs

from lossless_memory.history import saved_refs
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Branch, Message, Rollover, Summary
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES, Text
from lossless_memory.protocols import Segment, Store

_CACHED_HISTORIES = 256


class MessageRef(NamedTuple):
    """Where a message is in the journal. Only a forgotten one has a `fingerprint`."""

    seq: int
    id: str
    parent: str | None
    external_id: str | None
    system: bool = False
    fingerprint: str | None = None

    @property
    def is_forgotten(self) -> bool:
        return self.fingerprint is not None

    @classmethod
    def of(cls, seq: int, message: Message) -> "MessageRef":
        system = message.role in SYSTEM_ROLES
        return cls(seq, message.id, message.parent, message.external_id, system)


class Extent(NamedTuple):
    """The run of messages under a summary.

    `checksum` adds up their ids' hashes, so one subtraction tells if a branch holds that very run.
    """

    first: str
    last: str
    length: int
    checksum: int


class History:
    """One conversation: all its `refs`, and the indexes of those on the `active` branch."""

    def __init__(self) -> None:
        self.refs: list[MessageRef] = []
        self.active: list[int] = []
        self.spans: list[tuple[int, int]] = []
        """`active` again, as `[start, stop)` runs."""
        self.dropped: set[int] = set()
        """The active indexes that the host no longer sends."""
        self.inherited = 0
        """How many of the `refs` come from the conversation that this one continues."""
        self.by_external_id: dict[str, int] = {}
        """The index of the newest message under each of the caller's ids."""
        self.content_hashes: dict[str, int] = {}
        """A cache for `sync`: the hash of each message's signature, by id."""
        self.uses_tools: dict[str, bool] = {}
        """A cache for `follow`: whether each message has a call or a result, by id."""
        self._earlier_versions: dict[str, list[int]] = {}
        self._live: list[MessageRef] = []
        self._sums = [0]
        self._scanned = 0
        self._request: int | None = None
        self._searched = 0

    def follow(self, events: Iterable[MessageRef | Branch]) -> None:
        added: list[MessageRef] = []
        for event in events:
            if isinstance(event, MessageRef):
                added.append(event)
            else:
                self._add(added)
                self._switch_to(event)
                added = []
        self._add(added)

    def _add(self, refs: Sequence[MessageRef]) -> None:
        if not refs:
            return
        first, stop = len(self.refs), len(self.refs) + len(refs)
        for index, ref in enumerate(refs, first):
            id = ref.external_id
            if id is not None:
                if id in self.by_external_id:
                    self._earlier_versions.setdefault(id, []).append(self.by_external_id[id])
                self.by_external_id[id] = index
        start = self.spans.pop()[0] if self.spans and self.spans[-1][1] == first else first
        self.spans.append((start, stop))
        self.active += range(first, stop)
        self.refs += refs

    def versions(self, external_id: str) -> list[MessageRef]:
        """Return the messages under one of the caller's ids, oldest first."""
        if external_id not in self.by_external_id:
            return []
        indexes = [*self._earlier_versions.get(external_id, ()), self.by_external_id[external_id]]
        return [self.refs[index] for index in indexes]

    def _switch_to(self, branch: Branch) -> None:
        """Keep what was worked out for the start that both branches share."""
        shared, rest = 0, list(branch.active)
        for (start, stop), (new_start, new_stop) in zip(self.spans, branch.active, strict=False):
            if start != new_start:
                break
            length = min(stop, new_stop) - start
            shared += length
            rest[:1] = [(start + length, new_stop)] if start + length < new_stop else []
            if stop != new_stop:
                break
        left = (self.refs[index] for index in self.active[shared : self._scanned])
        live = len(self._live) - sum(not ref.is_forgotten for ref in left)
        del self._live[live:], self._sums[live + 1 :]
        self.active[shared:] = from_spans(rest)
        self.spans, self.dropped = list(branch.active), set(from_spans(branch.dropped))
        self._scanned = min(self._scanned, shared)
        self._request, self._searched = None, 0

    @property
    def tip(self) -> str | None:
        return self.refs[self.active[-1]].id if self.active else None

    def branch(self) -> list[MessageRef]:
        """Return the active messages, forgotten ones too."""
        return [self.refs[index] for index in self.active]

    @property
    def live(self) -> Sequence[MessageRef]:
        """The active messages that are not forgotten."""
        if self._scanned < len(self.active):
            added = (self.refs[index] for index in self.active[self._scanned :])
            kept = [ref for ref in added if ref.fingerprint is None]
            self._sums[-1:] = accumulate((hash(ref.id) for ref in kept), initial=self._sums[-1])
            self._live += kept
            self._scanned = len(self.active)
        return self._live

    @property
    def system_count(self) -> int:
        """How many system messages lead the active branch."""
        return next((n for n, ref in enumerate(self.live) if not ref.system), len(self.live))

    @property
    def abandoned(self) -> set[str]:
        """The ids of the messages that are off the active branch."""
        if len(self.active) == len(self.refs):
            return set()
        return {self.refs[n].id for n in set(range(len(self.refs))).difference(self.active)}

    def open_request(self, load: Callable[[int], Record]) -> int | None:
        """Return where in `live` the user last said something. A tool's result does not count."""
        live = self.live
        added = reversed(range(self._searched, len(live)))
        self._request = next((n for n in added if is_request(load(live[n].seq))), self._request)
        self._searched = len(live)
        return self._request

    def holds(self, extent: Extent, start: int) -> bool:
        """Tell whether the live messages from `start` on are those under a summary."""
        stop = start + extent.length
        return stop <= len(self.live) and self._sums[stop] - self._sums[start] == extent.checksum


@attrs.define
class _Events:
    """A conversation's own events, after the first `inherited` of the one it `continues`."""

    continues: str | None = None
    inherited: int = 0
    events: list[MessageRef | Branch] = attrs.Factory(list)


class ConversationIndex:
    """The projection of every conversation in a scope.

    A summary belongs to its messages, not to a conversation: it serves any branch or successor
    that holds them all in a row.
    """

    types = (Message.type, Summary.type, Branch.type, Rollover.type)

    def __init__(self) -> None:
        from cachetools import LRUCache  # Importing the package loads no other.

        self.extents: dict[str, Extent] = {}
        self.needing_repair: dict[str, None] = {}
        """The summaries that await repair, sources before what condenses them."""
        self.forgotten: dict[MessageRef, str] = {}
        """Each forgotten message, with the conversation that it was stored in."""
        self._events: defaultdict[str, _Events] = defaultdict(_Events)
        self._histories: LRUCache[str, tuple[History, int]] = LRUCache(_CACHED_HISTORIES)
        self._starting_at: defaultdict[str, list[str]] = defaultdict(list)
        self._newest: dict[Extent, str] = {}
        self._unsaved: deque[tuple[int, str, str | None, str | None, bool]] = deque()

    def apply(self, seq: int, record: Record) -> None:
        match record:
            case Message():
                ref = MessageRef.of(seq, record)
                self._events[record.conversation].events.append(ref)
                self._unsaved.append(
                    (seq, record.conversation, ref.parent, ref.external_id, ref.system)
                )
            case Tombstone(was=Message.type, remains=kept):
                place = seq, record.target, kept["parent"], kept["external_id"]
                ref = MessageRef(*place, kept["role"] in SYSTEM_ROLES, kept["fingerprint"])
                self._events[kept["conversation"]].events.append(ref)
                self.forgotten[ref] = kept["conversation"]
            case Branch():
                self._events[record.conversation].events.append(record)
            case Rollover():
                inherited = len(self._events[record.continues].events)
                self._events[record.conversation] = _Events(record.continues, inherited)
                self._histories.pop(record.continues, None)
            case Summary():
                self._add_summary(record)

    def resume(self, store: Store, view: View) -> int:
        """Take in the rows up to the last saved block, decoding only the messages not in one."""
        done = 0
        for rows, places in saved_refs.load(store, view):
            ids = map(view.ids.__getitem__, places.seqs)
            columns = places.seqs, ids, places.parents, places.external_ids, places.system
            refs = list(map(MessageRef, *columns))
            others = sorted(set(range(done + 1, rows.stop)).difference(places.seqs))
            others = [seq for seq in others if view.types[seq] in self.types or seq in view.erased]
            start = 0
            for seq, record in zip(others, view.records(others), strict=True):
                stop = bisect_left(places.seqs, seq)
                self._add_refs(places.conversations[start:stop], refs[start:stop])
                self.apply(seq, record)
                start = stop
            self._add_refs(places.conversations[start:], refs[start:])
            done = rows[-1]
        return done

    def take_unsaved(self, view: View) -> Segment | None:
        """Return the next full block that was read from the rows, and count it as saved."""
        unsaved = self._unsaved
        if not unsaved:
            return None
        rows = saved_refs.block_of(unsaved[0][0])
        if rows[-1] > view.head:
            return None
        taken = []
        while unsaved and unsaved[0][0] in rows:
            taken.append(unsaved.popleft())
        return saved_refs.seal(view, saved_refs.Places(*zip(*taken, strict=True)))

    def _add_refs(self, conversations: Sequence[str], refs: Sequence[MessageRef]) -> None:
        for conversation, ref in zip(conversations, refs, strict=True):
            self._events[conversation].events.append(ref)

    def __contains__(self, conversation: object) -> bool:
        return conversation in self._events

    def __iter__(self) -> Iterator[str]:
        """Iterate over the conversations that hold a message which is not forgotten."""
        first_kept: dict[str, float] = {}
        for name, own in self._events.items():  # A conversation precedes its successors.
            events = enumerate(own.events)
            kept = (n for n, e in events if isinstance(e, MessageRef) and not e.is_forgotten)
            inherits = own.continues and first_kept[own.continues] < own.inherited
            first_kept[name] = -1 if inherits else next(kept, float("inf"))
        return (name for name, first in first_kept.items() if first < float("inf"))

    def last_seq(self, conversation: str) -> int:
        """Return the row of a conversation's last message, which may be an inherited one."""
        own = self._events[conversation]
        last = _first_message(reversed(own.events))
        while last is None:
            assert own.continues is not None
            inherited, own = own.inherited, self._events[own.continues]
            last = _first_message(reversed(own.events[:inherited]))
        return last.seq

    def ending_in(self, suffix: str) -> list[str]:
        """Return the conversations whose ids end so, be their messages forgotten or not."""
        return [name for name in self._events if name.endswith(suffix)]

    def ends(self) -> Iterator[tuple[str, MessageRef, MessageRef]]:
        """Yield each conversation with the first and the last message that were stored in it."""
        for name, own in self._events.items():
            first, last = _first_message(own.events), _first_message(reversed(own.events))
            if first and last:
                yield name, first, last

    def continues(self, conversation: str) -> str | None:
        return self._events.get(conversation, _Events()).continues

    def history(self, conversation: str) -> History:
        if conversation not in self._events:
            return History()
        own = self._events[conversation]
        kept = self._histories.pop(conversation, None)  # So that a failure leaves none half built.
        history, applied = kept or (self._inherit(own), 0)
        history.follow(own.events[applied:])
        self._histories[conversation] = history, len(own.events)
        return history

    def cover(
        self, history: History, keep: int | None = None, only: Container[str] | None = None
    ) -> Iterator[str]:
        """Yield the fewest summary and message ids that cover all after the system prompt.

        The last message is never covered by a summary, nor is the one at `keep` in `live`.
        `only` limits the summaries that may be used.
        """
        live, position = history.live, history.system_count
        while position < len(live):
            id, length = live[position].id, 0
            stop = keep if keep is not None and position <= keep else len(live) - 1
            for summary in self._starting_at.get(id, ()):
                extent = self.extents[summary]
                fits = length <= extent.length <= stop - position
                if fits and (only is None or summary in only) and history.holds(extent, position):
                    id, length = summary, extent.length
            yield id
            position += length or 1

    def newest(self, id: str) -> str:
        """Return the latest summary of the same messages as `id`, or `id` if it is a message."""
        return self._newest[self.extents[id]] if id in self.extents else id

    def summary_of(self, sources: Sequence[str]) -> str | None:
        """Return the latest other summary of exactly what these records cover, if there is one."""
        found = self._newest.get(self._extent(sources))
        return None if found in sources else found

    def _extent(self, sources: Sequence[str]) -> Extent:
        if self.extents.keys().isdisjoint(sources):
            return Extent(sources[0], sources[-1], len(sources), sum(map(hash, sources)))
        parts = [self.extents.get(id) or Extent(id, id, 1, hash(id)) for id in sources]
        length, checksum = sum(p.length for p in parts), sum(p.checksum for p in parts)
        return Extent(parts[0].first, parts[-1].last, length, checksum)

    def _add_summary(self, summary: Summary) -> None:
        extent = self.extents[summary.id] = self._extent(summary.sources)
        self._starting_at[extent.first].append(summary.id)
        self.needing_repair.pop(self._newest.get(extent, ""), None)
        self._newest[extent] = summary.id
        if summary.needs_repair:
            self.needing_repair[summary.id] = None

    def _inherit(self, own: _Events) -> History:
        lineage = []
        while own.continues is not None:
            inherited, own = own.inherited, self._events[own.continues]
            lineage.append(own.events[:inherited])
        history = History()
        for events in reversed(lineage):
            history.follow(events)
        history.inherited = len(history.refs)
        return history


def _first_message(events: Iterable[MessageRef | Branch]) -> MessageRef | None:
    return next((event for event in events if isinstance(event, MessageRef)), None)


def save_index(journal: Journal) -> None:
    """After a write of messages, save the blocks that it has filled."""
    while True:
        with journal.read(refresh=False) as view:
            is_due = view.head >= saved_refs.BLOCK and view.types[-1] == Message.type
            segment = view.project(ConversationIndex).take_unsaved(view) if is_due else None
        if segment is None or not journal.save_segment(segment):
            return


def is_request(record: Record) -> bool:
    """Tell whether a record is a message in which the user says something."""
    if not isinstance(record, Message) or record.role != "user":
        return False
    message = formats.read(record.raw)
    said = (part.text.strip() for part in message.parts if isinstance(part, Text))
    return not message.results and any(said)


def to_spans(indexes: Iterable[int]) -> tuple[tuple[int, int], ...]:
    spans: list[tuple[int, int]] = []
    for index in indexes:
        start = spans.pop()[0] if spans and spans[-1][1] == index else index
        spans.append((start, index + 1))
    return tuple(spans)


def from_spans(spans: Iterable[tuple[int, int]]) -> list[int]:
    return [index for start, stop in spans for index in range(start, stop)]
