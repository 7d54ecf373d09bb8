"""Work out what a host's history adds to a conversation, and which branch it follows.

Throughout `sync`, `stored` is a run of the active branch, and `sent` a run of the host's history.
A stored message is a `MessageRef`, which stays in place once forgotten. A sent one is an `Entry`.
"""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

import attrs

from lossless_memory.history.append import Additions
from lossless_memory.history.index import MessageRef
from lossless_memory.history.signatures import Signatures
from lossless_memory.history.strip_injected import Entry, HostMessage, ReturnedSummary
from lossless_memory.history.sync import compression, edits, said_anew, system_prompt
from lossless_memory.history.sync.alignment import align
from lossless_memory.history.sync.branch import NewBranch
from lossless_memory.history.sync.replays import mark_forgotten
from lossless_memory.history.sync.reshaped import left_out_by_forgets
from lossless_memory.messages import streams
from lossless_memory.messages.validate import Incoming

Boundary: TypeAlias = Literal["rewind", "compression", "import"] | None
"""Why a history may lack stored messages. An import keeps them, and expects them back."""


def plan_sync(additions: Additions, history: Sequence[Incoming], boundary: Boundary) -> NewBranch:
    """Return the active branch that `history` leads to, with only its new messages added."""
    matcher, branch = additions.matcher, NewBranch(additions)

    # 1. Take our own text out of the history, and set the system prompts aside.
    entries = list(_entries(additions, history))
    prompts, stored, sent = system_prompt.set_aside(matcher, additions.history, entries)
    if boundary != "import" and said_anew.starts_afresh(matcher, stored, sent):
        system_prompt.start_branch(branch, prompts, [], sent, boundary)
        branch.extend(sent)
        return branch

    # 2. Find how far the history repeats the stored branch. Where it seems to stop, it may only
    #    hold a forgotten message in another shape.
    match = align(matcher, stored, sent, branch.dropped, boundary)
    marked = mark_forgotten(additions, stored, sent, match)
    optional = left_out_by_forgets(matcher, stored[match.last_sent :])
    if marked != sent or optional:
        sent = marked
        match = align(matcher, stored, sent, branch.dropped, boundary, optional)
    shared, missing, rest = stored[: match.stored], stored[match.stored :], sent[match.sent :]

    # 3. The new branch starts with the system prompt, and with what both have.
    system_prompt.start_branch(branch, prompts, shared, rest, boundary)
    branch.keep(shared)
    additions.replays += match.replays
    if boundary == "compression" and match.includes_dropped:
        branch.dropped.difference_update(ref.id for ref in shared)

    # 4. Settle the stored messages that the history lacks, and the entries that it has instead.
    if boundary in ("compression", "import") or _summarizes(rest, missing):
        compression.keep_both(branch, missing, rest, mark_dropped=boundary == "compression")
        branch.can_append_next = False
    elif rest:
        edits.fork(branch, missing, rest)
    elif missing and boundary != "rewind":  # The history merely stops early.
        branch.keep(missing)
        branch.can_append_next = False
    return branch


def _entries(additions: Additions, history: Sequence[Incoming]) -> Iterator[Entry]:
    """Yield the history's entries. A streamed chunk also matches as a commit would redact it."""
    redacted = streams.without_secrets([incoming.raw for incoming in history])
    for incoming, raw in zip(history, redacted, strict=True):
        for entry in additions.entries(incoming):
            if raw is not incoming.raw and isinstance(entry, HostMessage):
                entry = attrs.evolve(entry, signatures=Signatures(entry.incoming.raw, raw))
            yield entry


def _summarizes(rest: Sequence[Entry], missing: Sequence[MessageRef]) -> bool:
    """Tell whether the history lacks these messages because it has our summary of them."""
    ends = {entry.last for entry in rest if isinstance(entry, ReturnedSummary)}
    if not ends:
        return False
    return isinstance(rest[0], ReturnedSummary) or any(ref.id in ends for ref in missing)
