"""Find the last context again, and tell whether the next one may extend it."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from lossless_memory.context import layout, remarks, snapshots
from lossless_memory.context.draft import Draft
from lossless_memory.context.layout import Position
from lossless_memory.context.prompt import preface
from lossless_memory.context.prompt.render import RenderedItem
from lossless_memory.context.recent import RecentContexts, Sent
from lossless_memory.context.request import ContextRequest, with_profile
from lossless_memory.context.services import ScopeServices
from lossless_memory.context.snapshots import Answered
from lossless_memory.facts.status import Facts
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import ContextSnapshot, Summary
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.recall.results import Hit
from lossless_memory.text import times


class Extension(NamedTuple):
    """The last context that got a reply, and the turns from there to `position`."""

    base: Sent
    turns: list[RenderedItem]
    position: Position

    @property
    def in_tool_loop(self) -> bool:
        return self.turns[-1].calls_tools


def find(services: ScopeServices, request: ContextRequest, answered: Answered) -> Extension | None:
    """Return what to extend, or None if the context has to start afresh.

    That is so if the answered context shows what was forgotten. Outside a tool loop, it is
    also so if its notes, profile, summaries, remarks or recalled text are out of date.
    """
    base = _draft_of(services, request, answered)
    if base is None:
        return None
    with services.journal.read(refresh=False) as view:
        stored = view.project(ConversationIndex).history(request.conversation)
        added = stored.live[base.position.length :]
        ends_there = added and stored.live[base.position.length - 1].id == base.position.tip
        if not ends_there:
            return None
        turns = request.renderer.items(view.records(ref.seq for ref in added))
        extension = Extension(base, turns, Position.of(view, stored))
    if not base.draft.can_take(turns):
        return None
    if extension.in_tool_loop or _is_untouched(services, extension):
        return extension
    return extension if _is_up_to_date(services, request, base.draft) else None


def count_forgotten(journals: Iterable[Journal]) -> tuple[int, ...]:
    counts = []
    for journal in journals:
        with journal.read(refresh=False) as view:
            counts.append(len(view.erased))
    return tuple(counts)


def _draft_of(services: ScopeServices, request: ContextRequest, answered: Answered) -> Sent | None:
    """Take the context from this process if it is there, and else render it from its snapshots."""
    forgotten = count_forgotten(services.shared)
    with services.journal.read(refresh=False) as view:
        stored = view.project(ConversationIndex).history(request.conversation)
        snapshot, length = answered
        recent = RecentContexts.of(view)
        sent = recent.find(view, request.conversation, snapshot.id, len(stored.live))
        if sent and sent.forgotten == forgotten:
            return sent
        chain, head = snapshots.chain(view, snapshot), view.head
    draft = _restore(services, with_profile(services, request), chain, length)
    if draft is None:
        return None
    return Sent(draft, snapshot.id, Position(snapshot.after, length, head), forgotten)


def _restore(
    services: ScopeServices, request: ContextRequest, chain: Sequence[ContextSnapshot], length: int
) -> Draft | None:
    ids, found = snapshots.quoted_ids(chain), snapshots.Found()
    for journal in (*services.shared, services.journal):  # One view at a time: each is a lock.
        with journal.read(refresh=False) as view:
            found |= {id: (view.get(id), view.scope) for id in ids if id in view}
    if len(found) < len(ids):
        return None
    with services.journal.read(refresh=False) as view:
        return snapshots.restore(view, request, chain, length, found)


def _is_up_to_date(services: ScopeServices, request: ContextRequest, draft: Draft) -> bool:
    with services.journal.read(refresh=False) as view:
        now = services.journal.now()
        pinned = layout.pinned_notes(view, request, now)
        summaries = view.all(Summary, after=draft.opening.head)
        compacted = any(summary.conversation == request.conversation for summary in summaries)
    if compacted or [note.id for note in pinned] != [note.id for note in draft.opening.notes]:
        return False
    if not _has_same_remarks(services, request, draft):
        return False
    hits = [hit for block in draft.recalled for hit in block.hits]
    for journal in (services.journal, *services.shared):
        with journal.read(refresh=False) as view:
            if not _still_hold(view, hits, request.search.as_of or now):
                return False
    return _has_same_profile(services, request, draft)


def _has_same_remarks(services: ScopeServices, request: ContextRequest, draft: Draft) -> bool:
    """Tell whether a draft marks just those of its turns that have an outdated fact."""
    if not request.wants_memories:
        return True
    with services.journal.read(refresh=False) as view:
        facts = Facts(view, request.search.as_of or services.journal.now())
        outdated = remarks.outdated(draft.history, facts)
    return outdated == {each.before for each in draft.opening.remarks if each.is_outdated}


def _still_hold(view: View, hits: Iterable[Hit], moment: datetime) -> bool:
    facts = Facts(view, moment)
    abandoned = facts.abandoned
    return all(
        hit.id in view
        and view.seq(hit.id) not in abandoned
        and facts.flags(hit.record) == hit.flags
        for hit in hits
        if hit.scope == view.scope
    )


def _has_same_profile(services: ScopeServices, request: ContextRequest, draft: Draft) -> bool:
    """Tell whether all that a draft's profile shows still holds, and it lacks nothing new.

    The conversation's own new statements may reorder the rest. That alone is not worth a new start.
    """
    ranked, opening = with_profile(services, request).profile, draft.opening
    if not set(ranked).issuperset(opening.profile):
        return False
    with services.journal.read(refresh=False) as view:
        stored = view.project(ConversationIndex).history(request.conversation)
        own = {ref.id for ref in takewhile(lambda r: r.seq > opening.head, reversed(stored.live))}
        entries = layout.unseen(ranked, draft.seen | own)
        older = {each.id for each in entries if 0 < (view.find(each.id) or 0) <= opening.head}
    chosen = preface.fit_profile(entries, opening.profile_room, request.renderer)
    added = set(chosen).difference(opening.profile)
    return all(each.id in older and not each.id.startswith(Note.prefix) for each in added)


def _is_untouched(services: ScopeServices, extension: Extension) -> bool:
    """Tell whether the scope has gained only the new turns since the base was last checked."""
    base = extension.base
    if base.checked_at is None or services.shared:
        return False
    with services.journal.read(refresh=False) as view:
        written = view.types[base.position.head + 1 :]
        next_change = Facts(view, base.checked_at).next_change()
        now = times.to_micros(services.journal.now())
    new_messages = extension.position.length - base.position.length
    return len(written) - written.count(ContextSnapshot.type) == new_messages and now < next_change
