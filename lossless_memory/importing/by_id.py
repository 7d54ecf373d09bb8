"""Planning the import of a conversation whose messages all have ids, as logs' and exports' do."""

from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime

import attrs

from lossless_memory.errors import Conflict
from lossless_memory.history.append import Additions
from lossless_memory.history.forgotten import is_forgotten_anywhere
from lossless_memory.history.index import ConversationIndex, MessageRef, to_spans
from lossless_memory.history.signatures import Signatures
from lossless_memory.importing.copies import Original
from lossless_memory.importing.transcripts.base import Structure
from lossless_memory.importing.transcripts.logs import digest
from lossless_memory.importing.transcripts.spool import Transcript
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Branch, Message, Rollover
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.journal.view import View
from lossless_memory.messages.validate import Incoming
from lossless_memory.text import times

_VERSION = "#version-"


def plan_by_id(
    view: View, transcript: Transcript, messages: Sequence[Incoming], now: datetime
) -> list[Record]:
    """Return the records that add these messages of a transcript, and set its active branch.

    A fork continues the stored one that it shares messages with.
    """
    structure = transcript.structure
    original = _forked_from(view, structure, messages, now)
    additions = Additions(view, original or structure.name, now, from_file=True)
    additions.conversation = structure.name
    stored = additions.history
    active = [stored.refs[index] for index in stored.active]
    inherited = stored.refs if original else stored.refs[: stored.inherited]
    copied = Original(additions.matcher, inherited if structure.forked_from else [])
    placed = _place(additions, transcript, messages, copied)
    in_file = set(placed.values())
    if original:  # What the original went on to say is no part of the fork.
        shared = [
            n for n, ref in enumerate(active) if ref in in_file or _file_id(ref) in transcript.ids
        ]
        active = active[: shared[-1] + 1] if shared else []
    others = [ref for ref in active if ref not in in_file]
    if original or not _is_outdated(additions, transcript, messages, others):
        active = _merged(active, placed, transcript)
    index = {ref.id: n for n, ref in enumerate([*stored.refs, *additions.refs])}
    positions = [index[ref.id] for ref in active]
    records: list[Record] = [*additions.messages]
    if positions != [*stored.active, *range(len(stored.refs), len(index))]:
        spans, dropped = to_spans(positions), to_spans(sorted(stored.dropped & {*positions}))
        at = structure.exported_at or now
        records.append(Branch(conversation=structure.name, at=at, active=spans, dropped=dropped))
    if original:
        records.insert(0, Rollover(conversation=structure.name, continues=original, at=now))
    return records


def reconciled(additions: Additions, message: Incoming, *, editable: bool) -> Incoming:
    """Return what to store for a message whose id may be taken, or raise a `Conflict`."""
    try:
        additions.known(message)
    except Conflict:
        if not editable:
            raise
        said = Signatures(message.raw).redacted
        version = attrs.evolve(
            message, external_id=f"{message.external_id}{_VERSION}{digest(said)}"
        )
        return reconciled(additions, version, editable=False)
    return message


def _place(
    additions: Additions, transcript: Transcript, messages: Sequence[Incoming], copied: Original
) -> dict[str, MessageRef]:
    """Add the new messages. Return each one's stored form, by its id in the file."""
    structure, stored = transcript.structure, additions.history
    earlier_ids = {later: earlier for earlier, later in structure.repeats.items()}
    without_id = deque(ref for ref in stored.refs if ref.external_id is None)
    placed: dict[str, MessageRef] = {}
    previous = stored.tip
    for given in messages:
        id = str(given.external_id)
        if id in structure.repeats:
            continue
        message = reconciled(additions, given, editable=structure.editable)
        ref = additions.known(message) or additions.find(earlier_ids.get(id))
        ref = copied.message_for(message, is_stored=ref is not None) or ref
        if ref is None and without_id:
            is_same = additions.matcher.same_content(without_id[0], Signatures(message.raw))
            ref = without_id.popleft() if is_same else None
        if ref is None and is_forgotten_anywhere(additions.matcher, message):
            continue
        if ref is None:
            follows = structure.parents.get(id, "")
            parent = placed.get(follows or "") or additions.find(follows)
            otherwise = None if follows is None and placed else previous
            ref = additions.add(message, parent.id if parent else otherwise)
        placed[id], previous = ref, ref.id
    return placed


def _merged(
    active: Sequence[MessageRef], placed: dict[str, MessageRef], transcript: Transcript
) -> list[MessageRef]:
    """Return the file's branch. Other active messages stay in place, if what they followed does."""
    inactive = transcript.structure.inactive
    kept = {ref.id: ref for id, ref in placed.items() if id not in inactive}
    known = {ref.id for ref in placed.values()}
    left: set[str | None] = set()  # The messages that leave the branch.
    following = defaultdict[str | None, list[MessageRef]](list)  # The others, by the last kept.
    last = None
    for ref in active:
        id = _file_id(ref)
        if ref.id in kept:
            last = ref.id
        elif ref.id in known or id in inactive or (ref.parent in left and id not in transcript.ids):
            left.add(ref.id)
        elif id not in placed:  # Otherwise a later version takes its place.
            following[last].append(ref)
    merged = following[None]
    for ref in kept.values():
        merged += [ref, *following[ref.id]]
    return merged


def _file_id(ref: MessageRef) -> str | None:
    return ref.external_id and ref.external_id.partition(_VERSION)[0]


def _is_outdated(
    additions: Additions,
    transcript: Transcript,
    messages: Sequence[Incoming],
    active: Sequence[MessageRef],
) -> bool:
    """Tell whether the store has seen a later state of the conversation than this file."""
    exported_at = transcript.structure.exported_at
    known = transcript.ids | transcript.structure.repeats.keys()
    lacked = [ref for ref in active if ref.external_id and _file_id(ref) not in known]
    if not additions.refs:
        return bool(lacked) or bool(exported_at and exported_at < _last_branched(additions))
    if not exported_at or len(additions.refs) == len(messages):
        return False
    return any(
        not ref.is_forgotten and additions.matcher.load(ref).at > exported_at for ref in lacked
    )


def _last_branched(additions: Additions) -> datetime:
    return additions.view.project(_Branchings).get(additions.conversation) or times.from_micros(0)


class _Branchings(dict[str, datetime]):
    """A projection: when each conversation's active branch was last set."""

    types = (Branch.type,)

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Branch):
            self[record.conversation] = record.at


class _Owners(dict[str | None, str]):
    """A projection: the conversation that first stored a message under each id."""

    types = (Message.type,)

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Message):
            self.setdefault(record.external_id, record.conversation)
        elif isinstance(record, Tombstone):
            self.setdefault(record.remains["external_id"], record.remains["conversation"])


def _forked_from(
    view: View, structure: Structure, messages: Sequence[Incoming], now: datetime
) -> str | None:
    """Return the stored conversation that a new one is a fork of.

    That is the one which the file names, or the one that holds the last of its stored messages.
    """
    index = view.project(ConversationIndex)
    if structure.name in index:
        return None
    if structure.forked_from:
        return next(iter(index.ending_in(structure.forked_from)), None)
    if not structure.forkable:
        return None
    owners = view.project(_Owners)
    shared = [message for message in messages if message.external_id in owners]
    if not shared:
        return None
    original = Additions(view, owners[shared[-1].external_id], now, from_file=True)
    try:
        for message in shared:
            reconciled(original, message, editable=False)
    except Conflict:  # Another conversation happens to number its messages in the same way.
        return None
    return original.conversation
