"""What the steps of one call of `context` share, and what they produce."""

from collections.abc import Sequence
from functools import cached_property

import attrs

from lossless_memory.context import previous, snapshots
from lossless_memory.context.compaction.compactor import Compaction, Compactor
from lossless_memory.context.draft import Draft
from lossless_memory.context.evidence.queries import open_request
from lossless_memory.context.evidence.search import search
from lossless_memory.context.evidence.selection import Choice, Selector, Shown
from lossless_memory.context.layout import Position
from lossless_memory.context.prompt.blocks import Recalled
from lossless_memory.context.prompt.render import RenderedItem
from lossless_memory.context.recent import RecentContexts, Sent
from lossless_memory.context.request import ContextRequest
from lossless_memory.history.index import ConversationIndex


@attrs.frozen
class Built:
    """A draft that ends at `position`, the context that it extends if any, and how it was made."""

    draft: Draft
    position: Position
    base: Sent | None = None
    choice: Choice | None = None
    compaction: Compaction = attrs.field(factory=Compaction)
    is_up_to_date: bool = True
    """False in a tool loop, where what was sent stays even if it has since been replaced."""


class ContextCall:
    """A request, with how its conversation stood when the call began.

    `open` is the user's last message, and `answered` the last context with these options that got
    a reply. `now` is when the request counts as asked, in the user's zone.
    """

    def __init__(self, compactor: Compactor, request: ContextRequest) -> None:
        self.compactor, self.request = compactor, request
        self.services, self.journal = compactor.services, compactor.journal
        self.forgotten = previous.count_forgotten(self.services.shared)
        with self.journal.read() as view:
            # Taken first: a `forget` during the call drops it, with all that we then put in it.
            self.recent = RecentContexts.of(view)
            stored = view.project(ConversationIndex).history(request.conversation)
            self.open = open_request(view, stored)
            self.answered = snapshots.last_answered(view, stored, request)
            self.started = self.journal.now()
        asked_at = self.open.at if self.open and request.query is True else self.started
        self.now = request.renderer.local(request.search.as_of or asked_at)
        self.asked = request.asked(self.open.id if self.open else None)

    @property
    def summarizes_later(self) -> bool:
        """Whether a model writes the summaries on a thread of its own."""
        return self.compactor.config.background and bool(self.compactor.summarizer.models)

    @cached_property
    def selector(self) -> Selector:
        """The search runs on first use, so never twice, and not in the steps of a tool loop."""
        running = self.answered is not None
        evidence = search(self.services, self.request, self.open, self.now, running=running)
        return Selector(self.services, self.request, self.open, evidence)

    def empty_block(self, before: str | None) -> Recalled:
        return Recalled(self.asked, before, self.now.date())

    def choose(
        self, shown: Shown, before: str | None, room: int, *, shows_memories: bool
    ) -> Choice:
        """Return the block for the open request: the date, and the hits that `room` allows."""
        return self.selector.choose(shown, self.empty_block(before), room, shows_memories)

    def own_block(self, draft: Draft) -> Recalled | None:
        """Return a draft's last block, if it was made for this query and this open request."""
        return (
            draft.recalled[-1]
            if draft.recalled and draft.recalled[-1].asked == self.asked
            else None
        )

    def digests(self, items: Sequence[RenderedItem]) -> dict[str, str]:
        with self.journal.read(refresh=False) as view:
            return snapshots.digests(view, items, self.request.renderer.format.name)
