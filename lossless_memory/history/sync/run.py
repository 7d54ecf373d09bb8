"""Commit what is new in a host's history."""

from collections.abc import Sequence

from lossless_memory.history.append import Additions, warn_of_replays
from lossless_memory.history.sync.checkpoint import Checkpoint, Checkpoints
from lossless_memory.history.sync.plan import Boundary, plan_sync
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Branch, Message
from lossless_memory.journal.view import View
from lossless_memory.messages.content import Json
from lossless_memory.messages.validate import admit_all, listed


def sync_history(
    journal: Journal,
    conversation: str,
    history: object,
    *,
    boundary: Boundary,
    edits: bool,
    metadata: Json,
) -> list[Message]:
    """Make `history` the conversation's active branch, and return the messages that were new."""
    messages = listed(history, "history")
    checkpoints: Checkpoints
    reached: Checkpoint | None
    additions: Additions

    def plan(view: View) -> Sequence[Message | Branch]:
        nonlocal checkpoints, reached, additions
        checkpoints = Checkpoints.of(view)
        additions = Additions(view, conversation, journal.now(), edits=edits, metadata=metadata)
        # The usual turn: the history has only grown since the last call, so its end is appended.
        last = None if boundary == "compression" else checkpoints.get(conversation)
        reached = last.append_rest(additions, messages) if last else None
        if reached:
            return additions.messages
        incoming = admit_all(messages, "history")
        branch = plan_sync(additions, incoming, boundary)
        if branch.can_append_next and messages:
            reached = Checkpoint.after(messages, incoming, branch)
        return branch.records()

    committed = journal.commit(plan)
    checkpoints.put(conversation, reached)
    warn_of_replays(conversation, additions.replays)
    return [record for record in committed if isinstance(record, Message)]
