"""Files that repeat a stored conversation under other ids: a fork's log, or a renamed file.

And files that only seem to, as they have the same name and greeting.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from lossless_memory.history.index import ConversationIndex, History, MessageRef
from lossless_memory.history.matching import Matcher
from lossless_memory.history.signatures import Signatures
from lossless_memory.importing.transcripts import logs
from lossless_memory.journal.view import View
from lossless_memory.messages.validate import Incoming

_MOST_MISSES = 3  # After so many messages that the original lacks, the copy has ended.
_DISTINCTIVE = 40  # Characters. A shorter message may well be said twice.
_OPENING_HASH = re.compile(r"-[0-9a-f]{6}$")


class Original:
    """Follows a file through the stored messages that it opens with a copy of."""

    def __init__(self, matcher: Matcher, refs: Sequence[MessageRef]) -> None:
        self._matcher = matcher
        self._refs = refs
        self._next = 0
        self._misses = 0

    def message_for(self, message: Incoming, *, is_stored: bool = False) -> MessageRef | None:
        """Return what the file's next message is a copy of, unless it `is_stored` on its own."""
        if self._misses >= _MOST_MISSES or self._next == len(self._refs):
            return None
        position = None if is_stored else self._find(Signatures(message.raw))
        if position is None:
            if "origin" not in message.metadata:  # A host writes notices of its own into a fork.
                self._misses += 1
            return None
        self._next, self._misses = position + 1, 0
        return self._refs[position]

    def _find(self, signatures: Signatures) -> int | None:
        is_distinctive = len(signatures.given) >= _DISTINCTIVE
        for position in range(self._next, len(self._refs)):
            ref = self._refs[position]
            is_next = position == self._next and not self._misses
            may_be = is_next or is_distinctive or ref.is_forgotten
            if may_be and self._matcher.same_content(ref, signatures):
                return position
        return None


def name_apart(view: View, name: str, messages: Iterable[Incoming]) -> str:
    """Return another name for a file's conversation, if the stored one shares only its opening.

    The user's second message decides. If that or an earlier one was forgotten, the two stay one
    conversation, which knows not to store it again.
    """
    ending, index = _OPENING_HASH.search(name), view.project(ConversationIndex)
    if ending is None or name not in index:
        return name
    prompts = ((n, each) for n, each in enumerate(messages) if logs.is_in_users_place(each))
    position, second = next(islice(prompts, 1, None), (0, None))
    if second is None:
        return name
    said, history = Signatures(second.raw), index.history(name)
    apart = f"{name.removesuffix(ending[0])}-{logs.digest(said.redacted)[:6]}{ending[0]}"
    if apart in index:
        return apart
    if _namesakes_with_forgotten(view, name):  # Then the stored one may lack that message.
        return name
    matcher = Matcher(view, history)
    opening = _opening(history, position + 1)
    is_same = any(ref.is_forgotten or matcher.same_content(ref, said) for ref in opening)
    return name if is_same or position >= len(history.active) else apart


def _opening(history: History, length: int) -> Iterator[MessageRef]:
    """Yield the first `length` messages of every branch."""
    depths: dict[str | None, int] = {}
    for ref in history.refs:
        depths[ref.id] = depths.get(ref.parent, 0) + 1
        if depths[ref.id] <= length:
            yield ref


def without_forgotten_of_namesakes(
    view: View, name: str, messages: Sequence[Incoming]
) -> Sequence[Incoming]:
    """Leave out what was forgotten from the same file when it had another name.

    A conversation that is named after its file ends in a hash of its opening, whatever the name.
    """
    for other in _namesakes_with_forgotten(view, name):
        history = view.project(ConversationIndex).history(other)
        original = Original(Matcher(view, history), history.refs)
        copies = [original.message_for(message) for message in messages]
        opening = history.refs[: history.system_count + 2]
        if copies[: len(opening)] == opening:  # Otherwise it only starts with the same greeting.
            pairs = zip(messages, copies, strict=True)
            messages = [message for message, ref in pairs if not (ref and ref.is_forgotten)]
    return messages


def _namesakes_with_forgotten(view: View, name: str) -> set[str]:
    """Return the other conversations with this one's opening, in which something was forgotten."""
    ending = _OPENING_HASH.search(name)
    if ending is None or not view.erased:
        return set()
    by_ending = view.attach(_with_forgotten, lambda: _with_forgotten(view))
    return by_ending.get(ending[0], set()) - {name}


def _with_forgotten(view: View) -> dict[str, set[str]]:
    """Return the conversations that have a forgotten message, by the last characters of the id."""
    names = defaultdict(set)
    for name in view.project(ConversationIndex).forgotten.values():
        names[name[-7:]].add(name)
    return names
