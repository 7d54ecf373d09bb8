"""The conversation that users hold."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from lossless_memory import tracing
from lossless_memory.context import recent
from lossless_memory.context.builder import build_context
from lossless_memory.context.compaction.background import Background
from lossless_memory.context.compaction.compactor import Compaction, Compactor
from lossless_memory.context.request import read_context_request
from lossless_memory.context.result import Context
from lossless_memory.context.services import ScopeServices
from lossless_memory.errors import Conflict, NotFound
from lossless_memory.facts.notes import selection
from lossless_memory.forgetting.erasure import Receipt
from lossless_memory.forgetting.operations import Forgetting
from lossless_memory.history import tail
from lossless_memory.history.append import Additions, warn_of_replays
from lossless_memory.history.index import ConversationIndex
from lossless_memory.history.outline import Outline, outline
from lossless_memory.history.runs import follow as runs
from lossless_memory.history.sync.run import sync_history
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message, Rollover
from lossless_memory.journal.view import View
from lossless_memory.messages.formats import Format
from lossless_memory.messages.validate import Incoming, admit, admit_all, checked_metadata
from lossless_memory.synthesis.export.run import export_as_configured
from lossless_memory.text import validation


class Conversation:
    """A sequence of messages. Get it from `Memory.conversation`; threads may share it."""

    def __init__(
        self, id: str, compactor: Compactor, background: Background, forgetting: Forgetting
    ) -> None:
        self._id = validation.name(id, "The conversation's id")
        self._compactor = compactor
        self._background = background
        self._forgetting = forgetting
        self._services = compactor.services
        self._journal = compactor.services.journal

    def __repr__(self) -> str:
        return f"<Conversation {self._id!r} in the scope {self._journal.scope!r}>"

    @property
    def id(self) -> str:
        return self._id

    def append(self, message: object, *, metadata: Mapping[str, Any] | None = None) -> Message:
        """Store an OpenAI or Anthropic message, as a dict or an SDK object.

        Its `at` says when it was said. Its `id` makes a repeat a no-op, and other content under
        that id a `Conflict`. `metadata` is kept beside it; an `origin` there says that a program
        wrote it in the user's place.
        """
        incoming = admit(message, "The message")
        stored = self._store([incoming], metadata)
        if not stored:
            raise Conflict(
                f"The message {validation.brief(incoming.external_id)} was forgotten, "
                "and stays so. To store it again, give it a new id."
            )
        return stored[0]

    def extend(
        self, messages: Iterable[object], *, metadata: Mapping[str, Any] | None = None
    ) -> list[Message]:
        """Store several messages, all or none. A forgotten one is left out, with a warning."""
        incoming = admit_all(messages, "messages")
        stored = self._store(incoming, metadata)
        warn_of_replays(self._id, len(incoming) - len(stored))
        return stored

    def sync(
        self,
        history: Iterable[object],
        *,
        boundary: Literal["rewind", "compression"] | None = None,
        edits: bool = False,
        metadata: Mapping[str, Any] | None = None,
    ) -> list[Message]:
        """Take a host's whole history, as often as it comes, and return the messages that are new.

        An edited or regenerated turn starts a branch. A history that merely stops early changes
        nothing unless `boundary` is "rewind"; with "compression", what it lacks stays active. Other
        words under a stored `id` are a `Conflict`, or with `edits` an edit.
        """
        if boundary is not None:
            validation.choice(boundary, "boundary", ("rewind", "compression"))
        with tracing.span("sync") as span:
            recent.save_snapshot(self._journal, self._id)
            new = sync_history(
                self._journal,
                self._id,
                history,
                boundary=boundary,
                edits=bool(edits),
                metadata=checked_metadata(metadata),
            )
            span["stored"] = len(new)
            if new:
                self._services.after_write()
        return new

    def follow(self, messages: Iterable[object]) -> list[Message]:
        """Take the messages that an agent framework holds for a run, and return the new ones.

        They may be the whole conversation, its end, or only this run's. Afterwards the active
        branch ends as they do, with their edits, and keeps what came before them.
        """
        run = runs.with_ids(messages)
        with self._journal.read() as view:
            step = runs.plan_step(Additions(view, self._id, self._journal.now(), edits=True), run)
        if step.is_branch:
            return self.sync(step.messages, boundary="rewind", edits=True)
        return self._store(admit_all(step.messages, "messages")) if step.messages else []

    def messages(
        self,
        *,
        active: bool = False,
        last: int | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Message]:
        """Return every original in order, or with `active` only those of the current branch.

        `last` keeps that many of the latest, and `limit` and `offset` a page. No others are loaded.
        """
        if last is not None:
            validation.integer(last, "last", least=0)
        page = selection.page(limit, offset)
        return tail.messages(self._journal, self._id, active=active, last=last, page=page)

    def pop(self) -> Message | None:
        """Take the last message off the active branch, and return it. It stays stored."""
        return tail.pop(self._journal, self._id)

    def outline(self) -> Outline:
        """Return the ids of the messages and top summaries, without loading any of them."""
        with self._journal.read() as view:
            return outline(view, self._id)

    def context(
        self,
        budget: int,
        *,
        query: str | bool | None = None,
        recall: Mapping[str, Any] | None = None,
        profile: bool | int = False,
        system: str | None = None,
        format: Format = "openai",
        compact: bool = True,
        dry_run: bool = False,
        timezone: str | None = None,
        merge: bool = True,
    ) -> Context:
        """Return a valid request of at most `budget` tokens, summarizing older turns if it must.

        `query` brings back the originals and notes that bear on it. With `query=True` it is the
        user's last message, read with the turns before. `recall` holds arguments of
        `Memory.recall` for that search. `profile` adds what holds about the user, in up to 45% of
        the budget or in that many tokens. `system` is a prompt for this request alone.

        With `compact=False`, or in background mode, it waits for no model: a summary that cannot
        wait is extracted instead. `dry_run` also stores nothing, for a preview.

        `timezone` names the user's zone for this request. With `merge=False` each block of ours is
        a message of its own, for adapters that put the host's messages back in place of ours.
        """
        request = read_context_request(
            self._services,
            self._id,
            budget,
            query=query,
            recall=recall,
            profile=profile,
            system=system,
            format=format,
            compact=compact,
            dry_run=dry_run,
            timezone=timezone,
            merge=merge,
        )
        return build_context(self._compactor, self._background, request)

    def compact(self, budget: int, *, focus: str | None = None) -> Compaction:
        """Summarize now if the history is near `budget`, so that later contexts need not.

        The model also rewrites the extracts that stand in for its summaries at this budget.
        `focus` names a topic for the summaries to favour.
        """
        if focus is not None:
            validation.text(focus, "focus", most=validation.MAX_QUERY_CHARS)
        return self._compactor.catch_up(
            read_context_request(self._services, self._id, budget), focus
        )

    def forget(self, *, dry_run: bool = False) -> Receipt:
        """Erase all that `messages` returns, inherited ones too, and what derives from them."""
        return update_export(
            self._services, self._forgetting.conversation(self._id, dry_run=dry_run)
        )

    def _store(self, incoming: Sequence[Incoming], metadata: object = None) -> list[Message]:
        shared = checked_metadata(metadata)
        stored: list[Message] = []

        def plan(view: View) -> list[Record]:
            additions = Additions(view, self._id, self._journal.now(), metadata=shared)
            stored[:] = filter(None, map(additions.append, incoming))
            new = additions.messages
            return [*recent.snapshot_for(view, new[0]), *new] if new else []

        with tracing.span("append", messages=len(incoming)) as span:
            records = self._journal.commit(plan)
            committed = {each.id: each for each in records if isinstance(each, Message)}
            span["stored"] = len(committed)
            if committed:
                self._services.after_write()
        return [committed.get(message.id, message) for message in stored]


def update_export(services: ScopeServices, receipt: Receipt) -> Receipt:
    """Take what a forget erased out of the configured export too, and return its receipt."""
    if receipt.ids and not receipt.dry_run:
        export_as_configured(services, after_forget=True)
    return receipt


def roll_over(journal: Journal, conversation: str, continues: str) -> None:
    """Start `conversation` where `continues` stands. Doing so again changes nothing."""

    def plan(view: View) -> list[Rollover]:
        index = view.project(ConversationIndex)
        if continues in (conversation, index.continues(conversation)):
            return []
        if continues not in index:
            raise NotFound(
                f"No conversation {validation.brief(continues)} is in the scope {journal.scope!r}. "
                "Check its id, or leave continues= out to start empty."
            )
        if conversation in index:
            raise Conflict(
                f"The conversation {conversation!r} already has a history of its own, so it "
                f"cannot continue {continues!r}. Choose a new id."
            )
        return [Rollover(conversation=conversation, continues=continues, at=journal.now())]

    validation.name(continues, "continues")
    journal.commit(plan)
