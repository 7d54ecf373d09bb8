"""Recognise unchanged messages after the point where a host's history was changed.

Hosts rewrite their first message on each turn, or clear old tool results. What follows such a
change is still the same messages, and storing them again would grow with the square of the turns.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from lossless_memory.history.index import MessageRef
from lossless_memory.history.sync.matching import Matcher
from lossless_memory.history.sync.strip_injected import HostMessage


class Reusable:
    """The stored messages that the rest of a history may turn out to be. Each is taken once.

    `tail` is the active branch from the change on, `inactive` all that is on other branches, and
    `dropped` the ids in `tail` that the host compressed away earlier.
    """

    def __init__(
        self,
        matcher: Matcher,
        tail: Sequence[MessageRef],
        inactive: Sequence[MessageRef],
        dropped: Collection[str],
    ) -> None:
        self._matcher = matcher
        self._tail = tail
        self._dropped = dropped
        self._next = 0
        """The position in `tail` after the last message that was taken from it."""
        self._taken: set[str] = set()
        self._positions = {ref.id: position for position, ref in enumerate(tail)}
        self._by_content: defaultdict[int, list[int]] = defaultdict(list)
        for position, ref in enumerate(tail):
            if ref.fingerprint is None and ref.id not in dropped:
                self._by_content[matcher.content_hash(ref)].append(position)
        self._children: defaultdict[str | None, list[MessageRef]] = defaultdict(list)
        for ref in inactive:
            self._children[ref.parent].append(ref)
        # Without a change, the same words as a forgotten message are being said again.
        self._forgotten = [ref for ref in (*tail, *inactive) if ref.fingerprint] if tail else []

    def find(self, entry: HostMessage, parent: str | None) -> MessageRef | None:
        """Return the stored message that `entry` is, when it follows the message `parent`."""
        free = (ref for ref in self._candidates(entry, parent) if ref.id not in self._taken)
        return next((ref for ref in free if self._matcher.same(ref, entry)), None)

    def take(self, ref: MessageRef) -> list[MessageRef]:
        """Use up `ref`. Return it, after the compressed messages that stay active before it."""
        passed: Sequence[MessageRef] = ()
        if (position := self._positions.get(ref.id)) is not None:
            passed, self._next = self._tail[self._next : position], position + 1
        kept = [each for each in passed if each.id in self._dropped and each.id not in self._taken]
        self._taken.update(each.id for each in (*kept, ref))
        return [*kept, ref]

    def _candidates(self, entry: HostMessage, parent: str | None) -> Iterator[MessageRef]:
        """Yield the likeliest first: the same words further on, then other branches."""
        yield from (ref for ref in self._tail[self._next : self._next + 1] if ref.fingerprint)
        positions = sorted(n for each in entry.signatures for n in self._by_content[hash(each)])
        split = bisect_left(positions, self._next)
        yield from (self._tail[positions[n]] for n in range(split, len(positions)))
        yield from self._children[parent]
        for replaced in self._tail[self._next : self._next + 1]:
            yield from self._children[replaced.id]
        yield from (self._tail[positions[n]] for n in reversed(range(split)))
        yield from self._forgotten
