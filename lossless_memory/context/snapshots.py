"""The journal's account of the contexts that were handed out. It holds ids and no content.

A context that starts afresh lists all its parts. One that extends another lists only what it adds
to the stored messages, and has no snapshot if that is nothing. So a reply was made with the last
snapshot before it, followed by the stored messages as they are.
"""

from collections.abc import Iterable, Sequence
from datetime import date, datetime
from typing import NamedTuple

import attrs

from lossless_memory.context import layout
from lossless_memory.context.draft import Draft, Opening
from lossless_memory.context.layout import Position
from lossless_memory.context.prompt import preface
from lossless_memory.context.prompt.blocks import Recalled, Remark
from lossless_memory.context.prompt.render import RenderedItem
from lossless_memory.context.request import ContextRequest
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.history.index import ConversationIndex, History
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import ContextSnapshot, Message
from lossless_memory.journal.records.display import keyed
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.messages.formats.cost import FRAMING_TOKENS
from lossless_memory.recall.results import Hit

_NEAR = 64  # The rows that are searched for a snapshot where nothing else bounds the search.
_KEPT = 32

Found = dict[str, tuple[Record, str]]
"""Records by id, each with the name of its scope."""


class Answered(NamedTuple):
    """A context that got a reply, and how many of the live messages it covers."""

    snapshot: ContextSnapshot
    length: int


class _Decoded:
    """The snapshots that were read last. Each turn reads them again, and they cannot change."""

    def __init__(self) -> None:
        from cachetools import FIFOCache  # Importing the package loads no other.

        self._by_seq: FIFOCache[int, ContextSnapshot] = FIFOCache(_KEPT)

    def get(self, view: View, seq: int) -> ContextSnapshot:
        if seq not in self._by_seq:
            self._by_seq[seq] = _snapshot(view.record(seq))
        return self._by_seq[seq]


def digests(view: View, items: Iterable[RenderedItem], format: str) -> dict[str, str]:
    """Return, by the id of a reply, the digest of the context that it was made with."""
    found = {}
    for item in items:
        snapshot = _last(_before_reply(view, item.records[0]), format)
        if snapshot:
            found[item.records[0].id] = snapshot.digest
    return found


def last_answered(view: View, stored: History, request: ContextRequest) -> Answered | None:
    """Return the last snapshot that a reply follows, unless it had other options than these."""
    live = stored.live
    reach = request.budget // FRAMING_TOKENS  # No more messages than this can be added to it.
    for length in reversed(range(max(len(live) - reach, 1), len(live))):
        before, reply = live[length - 1].seq, live[length].seq
        if ContextSnapshot.type not in view.types[before:reply]:
            continue
        answered = _before_reply(view, view.record(reply))
        if answered:
            alike = [each for each in answered if each.options == request.options]
            return Answered(alike[-1], length) if alike else None
    return None


def account_for(
    view: View, draft: Draft, position: Position, base: tuple[Draft, str] | None, at: datetime
) -> tuple[str, ContextSnapshot | None]:
    """Return the id of the snapshot that a draft follows from, and that snapshot if it is new.

    `base` is the draft that this one extends, with the id of its snapshot.
    """
    base_draft, base_id = base or (None, None)
    new = _describe(draft, position, at, base_draft, base_id)
    tip_row = (view.find(position.tip) or 0) if position.tip else view.head
    rows = range(max(tip_row, view.head - _NEAR), view.head + 1)
    last = _last(_between(view, position.tip, rows), new.format)
    if last and _comparison_key(last) == _comparison_key(new):
        return last.id, None
    adds_nothing = not (new.asked or new.shortened) and draft.prefix.is_known(position.tip, None)
    is_only_one_at_tip = last is None and tip_row in rows  # Which the reply would be matched with.
    needs_no_start = new.extends or not position.tip
    if adds_nothing and is_only_one_at_tip and needs_no_start:
        return new.extends or "", None
    return new.id, new


def _before_reply(view: View, reply: Record) -> list[ContextSnapshot]:
    """Return the snapshots that lie between a reply and the message before it."""
    if not isinstance(reply, Message) or reply.role != "assistant":
        return []
    stop = view.find(reply.id) or 0
    start = view.find(reply.parent) if reply.parent else None
    return _between(view, reply.parent, range(start or max(stop - _NEAR, 0), stop))


def _between(view: View, after: str | None, rows: range) -> list[ContextSnapshot]:
    decoded = view.attach(_Decoded, _Decoded)
    found = [decoded.get(view, seq) for seq in rows if view.types[seq] == ContextSnapshot.type]
    return [each for each in found if each.after == after]


def _last(snapshots: Sequence[ContextSnapshot], format: str) -> ContextSnapshot | None:
    """Return the last snapshot in this format, or else the last of all."""
    alike = [each for each in snapshots if each.format == format] or snapshots
    return alike[-1] if alike else None


def _comparison_key(snapshot: ContextSnapshot) -> tuple[str, str, str]:
    return snapshot.digest, snapshot.options, snapshot.asked


def _describe(
    draft: Draft, position: Position, at: datetime, base: Draft | None, extends: str | None
) -> ContextSnapshot:
    """Return a draft's snapshot: all of it, or what it adds to the `base` that it `extends`."""
    request, opening = draft.request, draft.opening
    items = draft.history[len(base.history) if base else 0 :]
    blocks = draft.recalled[len(base.recalled) if base else 0 :]
    block = blocks[0] if blocks else Recalled("", None)
    added = ContextSnapshot(
        at=at,
        conversation=request.conversation,
        after=position.tip,
        head=position.head,
        format=request.renderer.format.name,
        digest=draft.prefix.digest,
        options=request.options,
        extends=extends,
        shortened=tuple((i.records[0].id, i.cut_to) for i in items if i.cut_to is not None),
        asked=block.asked,
        before=block.before,
        today=_iso(block.today),
        recalled=tuple(
            (hit.id, hit.start, hit.start + len(hit.text), hit.score, hit.repeats, hit.flags)
            for hit in block.hits
        ),
        last_said=tuple((hit.id, hit.last_at) for hit in block.hits if hit.repeats > 1),
    )
    if base:
        return added
    return attrs.evolve(
        added,
        summaries=tuple(item.summary.id for item in items if item.summary),
        notes=tuple(note.id for note in opening.notes),
        profile=tuple(_span(entry) for entry in opening.profile),
        profile_room=opening.profile_room,
        remarks=tuple((id, _iso(day), outdated) for id, day, outdated in opening.remarks),
    )


def chain(view: View, last: ContextSnapshot) -> list[ContextSnapshot]:
    """Return a snapshot with those that it extends, oldest first."""
    found = [last]
    while found[-1].extends:
        found.append(_snapshot(view.get(found[-1].extends)))
    return found[::-1]


def quoted_ids(snapshots: Sequence[ContextSnapshot]) -> set[str]:
    """Return the ids of the records that `restore` needs."""
    first = snapshots[0]
    hits = (hit[0] for each in snapshots for hit in each.recalled)
    return {*first.summaries, *first.notes, *(entry[0] for entry in first.profile), *hits}


def restore(
    view: View,
    request: ContextRequest,
    snapshots: Sequence[ContextSnapshot],
    length: int,
    found: Found,
) -> Draft | None:
    """Render the context of a `chain` again, which covers the first `length` live messages.

    Returns None if it does not come out the same, as when one of those was edited or forgotten.
    """
    first, last = snapshots[0], snapshots[-1]
    stored = view.project(ConversationIndex).history(request.conversation)
    current = {_span(entry): entry for entry in request.profile}
    items = _items(view, stored, request, snapshots, length)
    entries = layout.unseen(request.profile, layout.whole_ids(items))
    opening = Opening(
        system=layout.system_prompt(view, stored, request),
        notes=[note for note, _ in map(found.__getitem__, first.notes) if isinstance(note, Note)],
        profile=[current.get(span) or _entry(span, found) for span in first.profile],
        profile_room=first.profile_room,
        profile_left_out=preface.count_left_out(entries, len(first.profile)),
        head=first.head,
        remarks=[Remark(id, _day(day), outdated) for id, day, outdated in first.remarks],
    )
    recalled = [_recalled(each, found) for each in snapshots if each.asked]
    known = digests(view, items, last.format)
    draft = Draft.of(request, opening, items, recalled, known)
    return draft if draft.prefix.digest == last.digest else None


def _items(
    view: View,
    stored: History,
    request: ContextRequest,
    snapshots: Sequence[ContextSnapshot],
    length: int,
) -> list[RenderedItem]:
    index, renderer = view.project(ConversationIndex), request.renderer
    ids, covered = list[str](), stored.system_count
    for id in index.cover(stored, only=set(snapshots[0].summaries)):
        if covered >= length or len(ids) > request.budget // FRAMING_TOKENS:
            break
        ids.append(id)
        covered += index.extents[id].length if id in index.extents else 1
    cuts = {id: tokens for each in snapshots for id, tokens in each.shortened}
    items = renderer.items(view.records(map(view.seq, ids)))
    return [
        renderer.shortened(item, cuts[item.records[0].id]) if item.records[0].id in cuts else item
        for item in items
    ]


def _span(entry: ProfileEntry) -> tuple[str, int, int]:
    return entry.id, entry.start, entry.start + len(entry.text)


def _entry(span: tuple[str, int, int], found: Found) -> ProfileEntry:
    """Make an entry again that has since left the profile, for a tool loop that began before."""
    id, start, stop = span
    record, scope = found[id]
    named = isinstance(record, Message) and record.speaker != record.author
    return ProfileEntry(
        id=id,
        text=keyed(record)[start:stop],
        start=start,
        kind="profile",
        at=record.at,
        sources=(),
        speaker=record.speaker if isinstance(record, Message) and named else None,
        scope=scope,
    )


def _recalled(snapshot: ContextSnapshot, found: Found) -> Recalled:
    last_said, hits = dict(snapshot.last_said), []
    for id, start, stop, score, repeats, flags in snapshot.recalled:
        record, scope = found[id]
        hits.append(
            Hit(
                record=record,
                text=record.text[start:stop],
                start=start,
                score=score,
                flags=flags,
                repeats=repeats,
                last_at=last_said.get(id, record.at),
                scope=scope,
            )
        )
    return Recalled(snapshot.asked, snapshot.before, _day(snapshot.today), hits)


def _iso(day: date | None) -> str | None:
    return day.isoformat() if day else None


def _day(iso: str | None) -> date | None:
    return date.fromisoformat(iso) if iso else None


def _snapshot(record: Record) -> ContextSnapshot:
    assert isinstance(record, ContextSnapshot)
    return record
