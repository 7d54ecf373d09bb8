"""Follow a history from the point where it was edited, storing only the messages that changed.

Hosts rewrite their first message on each turn, or clear old tool results. What follows such a
change is still the same messages, and storing them again would grow with the square of the turns.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lossless_memory.history.index import MessageRef
from lossless_memory.history.strip_injected import Entry, HostMessage
from lossless_memory.history.sync.branch import NewBranch


def fork(branch: NewBranch, missing: Sequence[MessageRef], rest: Sequence[Entry]) -> None:
    """Put the `rest` of a history on the branch, in place of the `missing` messages."""
    old = _OldMessages(branch, missing)
    for entry in rest:
        ref = branch.named_by(entry)
        if ref is None and isinstance(entry, HostMessage):
            ref = old.find(entry) or branch.add(entry)
        if ref is not None:
            branch.keep([*old.pass_up_to(ref), ref])
            branch.additions.replays += ref.is_forgotten


class _OldMessages:
    """The stored messages that are not on the new branch, which an entry may turn out to be."""

    def __init__(self, branch: NewBranch, missing: Sequence[MessageRef]) -> None:
        self._branch = branch
        self._missing = missing
        self._next = 0
        """The position in `missing` after the last of them that the history has shown."""
        self._positions = {ref.id: position for position, ref in enumerate(missing)}
        self._by_content: defaultdict[int, list[int]] = defaultdict(list)
        for position, ref in enumerate(missing):
            if not ref.is_forgotten and ref.id not in branch.dropped:
                self._by_content[branch.matcher.content_hash(ref)].append(position)
        self._other_children: defaultdict[str | None, list[MessageRef]] = defaultdict(list)
        for ref in branch.all_refs():
            if ref not in branch and ref.id not in self._positions:
                self._other_children[ref.parent].append(ref)

    def find(self, entry: HostMessage) -> MessageRef | None:
        """Return the stored message that `entry` is, if one is left."""
        for ref in self._candidates(entry):
            if ref not in self._branch and self._branch.matcher.same(ref, entry):
                return ref
        return None

    def pass_up_to(self, ref: MessageRef) -> list[MessageRef]:
        """Move on to `ref`, and return the compressed messages before it, which stay active."""
        position = self._positions.get(ref.id)
        if position is None:
            return []
        passed = self._missing[self._next : position]
        self._next = position + 1
        return [each for each in passed if each.id in self._branch.dropped]

    def _candidates(self, entry: HostMessage) -> Iterator[MessageRef]:
        """Yield the likeliest first: the same words further on, other branches, then earlier."""
        replaced = self._missing[self._next : self._next + 1]
        yield from (ref for ref in replaced if ref.is_forgotten)
        alike = self._positions_of_content(entry)
        first_ahead = bisect_left(alike, self._next)
        yield from (self._missing[alike[n]] for n in range(first_ahead, len(alike)))
        yield from self._other_children[self._branch.tip]
        for ref in replaced:
            yield from self._other_children[ref.id]
        yield from (self._missing[alike[n]] for n in reversed(range(first_ahead)))

    def _positions_of_content(self, entry: HostMessage) -> list[int]:
        if not self._by_content:
            return []
        found = (self._by_content.get(hash(signature)) for signature in entry.signatures)
        return next(filter(None, found), [])
