"""Remember the history that a host sent last, so that the next `sync` reads only what follows."""

import copy
from collections.abc import Sequence

import attrs

from lossless_memory.history.index import History
from lossless_memory.journal.view import View
from lossless_memory.messages.validate import Incoming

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

    def holds_for(self, messages: list[object], history: History) -> bool:
        """Tell whether both the host's messages and the stored branch have only grown since."""
        return (
            history.dropped == self.dropped
            and history.active[: len(self.active)] == self.active
            and messages[: len(self.messages)] == self.messages
        )


class Checkpoints:
    """The checkpoints of the conversations in one scope that were synced last."""

    def __init__(self) -> None:
        self._kept: dict[str, Checkpoint] = {}

    @classmethod
    def of(cls, view: View) -> "Checkpoints":
        """Return the view's checkpoints. A `forget` drops them all, since they hold text."""
        return view.attach(cls, cls)

    @property
    def nbytes(self) -> int:
        return sum(checkpoint.nbytes for checkpoint in self._kept.values())

    def get(self, conversation: str) -> Checkpoint | None:
        return self._kept.get(conversation)

    def put(self, conversation: str, checkpoint: Checkpoint | None) -> None:
        kept = {name: each for name, each in self._kept.items() if name != conversation}
        if checkpoint:
            kept[conversation] = checkpoint
        self._kept = dict(list(kept.items())[-_KEPT_CONVERSATIONS:])


def size(messages: Sequence[Incoming]) -> int:
    """Estimate the memory that copies of these messages take."""
    return sum(_BYTES_PER_MESSAGE + len(str(each.raw)) for each in messages)


def copied(messages: Sequence[object]) -> list[object]:
    """Return copies of the messages. One that cannot be copied equals nothing that comes later."""
    try:
        return copy.deepcopy(list(messages))
    except (TypeError, copy.Error):  # A read-only mapping, for one.
        return [object() for _ in messages]
