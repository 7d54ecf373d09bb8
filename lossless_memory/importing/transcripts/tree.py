"""Finding the active branch among events that each name their parent."""

from lossless_memory.importing.transcripts.base import Structure

PREVIOUS = object()
"""In place of a parent's id: the event follows the last message."""


class Tree:
    """Fills in a structure's `parents` from a file's events, of which only some are messages."""

    def __init__(self, structure: Structure) -> None:
        self.last: str | None = None
        self._structure = structure
        self._latest: dict[str, str | None] = {}  # The last message up to each event.
        self._detached: set[str] = set()
        self._linked = False

    def add(self, id: str, parent: object, *, message: bool) -> None:
        """Note an event. With None as its parent it starts over, in a file that has used links."""
        if id in self._latest:
            return
        if isinstance(parent, str) and parent in self._latest:
            follows, self._linked = self._latest[parent], True
        else:
            follows = None if parent is None and self._linked else self.last
        if isinstance(parent, str) and (parent not in self._latest or parent in self._detached):
            detached = self._structure.detached if message else self._detached
            detached.add(id)
        self._latest[id] = id if message else follows
        if message:
            self._structure.parents[id], self.last = follows, id

    def off_branch(self, tip: object = None) -> set[str]:
        """Return the messages that do not lead to the event `tip`, or else to the last message."""
        off, id = set(self._structure.parents), self._latest.get(str(tip)) or self.last
        while id is not None:
            off.remove(id)
            id = self._structure.parents[id]
        return off
