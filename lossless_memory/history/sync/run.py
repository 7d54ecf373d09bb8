"""Commit what is new in a host's history: by its end alone if it only grew, or else whole."""

from collections.abc import Sequence

from lossless_memory.history.append import Additions
from lossless_memory.history.sync.checkpoint import Checkpoint, Checkpoints, copied, size
from lossless_memory.history.sync.plan import Boundary, Sync
from lossless_memory.history.sync.strip_injected import HostMessage, strip_injected
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Branch, Message
from lossless_memory.journal.view import View
from lossless_memory.messages.content import Json
from lossless_memory.messages.validate import Incoming, admit_all, listed


def sync_history(
    journal: Journal, conversation: str, history: object, boundary: Boundary, metadata: Json
) -> list[Message]:
    """Make `history` the conversation's active branch, and return the messages that were new."""
    messages = listed(history, "history")
    reached: list[tuple[Checkpoints, Checkpoint | None]] = []

    def plan(view: View) -> Sequence[Message | Branch]:
        checkpoints = Checkpoints.of(view)
        additions = Additions(view, conversation, journal.now(), metadata=metadata)
        last = None if boundary else checkpoints.get(conversation)
        if last and (checkpoint := _append_end(additions, last, messages)):
            reached.append((checkpoints, checkpoint))
            return list(additions.messages.values())
        whole, incoming, checkpoint = Sync(additions), admit_all(messages, "history"), None
        if whole.follow(incoming, boundary) and messages:
            checkpoint = Checkpoint(copied(messages), *whole.positions(), size(incoming))
        reached.append((checkpoints, checkpoint))
        return whole.records()

    committed = journal.commit(plan)
    checkpoints, checkpoint = reached[-1]
    checkpoints.put(conversation, checkpoint)
    return [record for record in committed if isinstance(record, Message)]


def _append_end(
    additions: Additions, last: Checkpoint, messages: list[object]
) -> Checkpoint | None:
    """Add the messages that follow a checkpoint, unless it takes more than appending them."""
    history, known = additions.history, len(last.messages)
    if not last.holds_for(messages, history):
        return None
    incoming = admit_all(messages[known:], "history", start=known)
    entries = _plain_entries(additions.view, incoming)
    appended = [history.refs[position] for position in history.active[len(last.active) :]]
    if entries is None or len(appended) > len(entries):
        return None
    stored = [additions.known(entry.incoming) for entry in entries]
    if not all(map(additions.matcher.same, appended, entries)) or any(stored[len(appended) :]):
        return None
    later = history.refs[history.active[-1] + 1 :] if history.active else history.refs
    if any(ref.parent == history.tip for ref in later):  # The host may be back on that branch.
        return None
    for entry in entries[len(appended) :]:
        additions.append(entry.incoming)
    added = range(len(history.refs), len(history.refs) + len(additions.refs))
    return Checkpoint(
        last.messages + copied(messages[known:]),
        [*history.active, *added],
        last.dropped,
        last.nbytes + size(incoming),
    )


def _plain_entries(view: View, incoming: Sequence[Incoming]) -> list[HostMessage] | None:
    """Return the host's messages, or None if one holds text of ours."""
    entries = []
    for message in incoming:
        match list(strip_injected(view, message)):
            case [HostMessage(excerpts=()) as entry] if entry.incoming is message:
                entries.append(entry)
            case _:
                return None
    return entries
