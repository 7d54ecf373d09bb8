"""A shortcut: remember the history that a host sent last, and read only what follows it.

It changes no result. Whenever appending might not be right, the whole history is planned instead.
"""

import copy
import threading
from collections.abc import Sequence

import attrs

from lossless_memory.history.append import Additions
from lossless_memory.history.index import History
from lossless_memory.history.strip_injected import HostMessage
from lossless_memory.history.sync.branch import NewBranch
from lossless_memory.history.sync.replays import spans_turns
from lossless_memory.journal.view import View
from lossless_memory.messages.validate import Incoming, admit_all

_KEPT_CONVERSATIONS = 32
_BYTES_PER_MESSAGE = 300


@attrs.frozen
class Checkpoint:
    """The host's `messages` stood for the branch `active`, of which it had compressed `dropped`."""

    messages: list[object]
    """Copies, since hosts change their messages in place."""
    active: list[int]
    dropped: set[int]
    nbytes: int

    @classmethod
    def after(
        cls, messages: list[object], incoming: Sequence[Incoming], branch: NewBranch
    ) -> "Checkpoint":
        active, dropped = branch.positions()
        return cls(_copied(messages), active, dropped, _size(incoming))

    def holds_for(self, messages: list[object], history: History) -> bool:
        """Tell whether both the host's messages and the stored branch have only grown since."""
        return (
            history.dropped == self.dropped
            and history.active[: len(self.active)] == self.active
            and messages[: len(self.messages)] == self.messages
        )

    def append_rest(self, additions: Additions, messages: list[object]) -> "Checkpoint | None":
        """Add the messages that follow this checkpoint, and return the next one.

        Returns None, and adds nothing, if it takes more than appending them.
        """
        history, known = additions.history, len(self.messages)
        if not self.holds_for(messages, history) or _has_other_continuation(history):
            return None
        incoming = admit_all(messages[known:], "history", start=known)
        entries = _unchanged_entries(additions, incoming)
        # The host may have stored some of them by `append` meanwhile.
        appended = [history.refs[position] for position in history.active[len(self.active) :]]
        if entries is None or len(appended) > len(entries):
            return None
        new = entries[len(appended) :]
        if not all(map(additions.matcher.same, appended, entries)):
            return None
        may_be_replay = additions.view.erased and spans_turns(new)
        if may_be_replay or any(entry.stored_as for entry in new):
            return None
        for entry in new:
            additions.append(entry.incoming)
        added = range(len(history.refs), len(history.refs) + len(additions.refs))
        return Checkpoint(
            self.messages + _copied(messages[known:]),
            [*history.active, *added],
            self.dropped,
            self.nbytes + _size(incoming),
        )


class Checkpoints:
    """The checkpoints of the conversations in one scope that were synced last."""

    def __init__(self) -> None:
        from cachetools import LRUCache  # Importing the package loads no other.

        self._kept: LRUCache[str, Checkpoint] = LRUCache(_KEPT_CONVERSATIONS)
        self._lock = threading.Lock()  # One is put after its commit, when the view is not held.

    @classmethod
    def of(cls, view: View) -> "Checkpoints":
        """Return the view's checkpoints. A `forget` drops them all, since they hold text."""
        return view.attach(cls, cls)

    @property
    def nbytes(self) -> int:
        with self._lock:
            return sum(checkpoint.nbytes for checkpoint in self._kept.values())

    def get(self, conversation: str) -> Checkpoint | None:
        with self._lock:
            return self._kept.get(conversation)

    def put(self, conversation: str, checkpoint: Checkpoint | None) -> None:
        with self._lock:
            if checkpoint is None:
                self._kept.pop(conversation, None)
            else:
                self._kept[conversation] = checkpoint


def _has_other_continuation(history: History) -> bool:
    """Tell whether a branch that was left goes on from the tip. The host may be back on it."""
    later = history.refs[history.active[-1] + 1 :] if history.active else history.refs
    return any(ref.parent == history.tip for ref in later)


def _unchanged_entries(
    additions: Additions, incoming: Sequence[Incoming]
) -> list[HostMessage] | None:
    """Return the host's messages as entries, or None if one holds text of ours."""
    entries = []
    for message in incoming:
        match additions.entries(message):
            case [HostMessage(excerpts=()) as entry] if entry.incoming is message:
                entries.append(entry)
            case _:
                return None
    return entries


def _size(messages: Sequence[Incoming]) -> int:
    """Estimate the memory that copies of these messages take."""
    return sum(_BYTES_PER_MESSAGE + len(str(each.raw)) for each in messages)


def _copied(messages: Sequence[object]) -> list[object]:
    """Return copies of the messages. One that cannot be copied equals nothing that comes later."""
    try:
        return copy.deepcopy(list(messages))
    except (TypeError, copy.Error):  # A read-only mapping, for one.
        return [object() for _ in messages]
