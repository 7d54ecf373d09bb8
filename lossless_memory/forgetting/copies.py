"""Find the copies of a message on other branches, so that `forget` reaches them too.

A user who goes back and says the same thing again makes such a copy. A store of version 0.1 also
has one of all that followed a changed message without an id.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from lossless_memory.history.index import ConversationIndex, History
from lossless_memory.history.matching import Matcher
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View


def with_copies(view: View, ids: Iterable[str]) -> list[str]:
    """Return `ids`, followed by the ids of the copies of each message among them."""
    ids, by_conversation = list(ids), defaultdict(set)
    for record in (view.get(id) for id in ids if id in view):
        if isinstance(record, Message) and record.external_id is None:
            by_conversation[record.conversation].add(record.id)
    if not by_conversation:
        return ids
    index = view.project(ConversationIndex)
    for conversation in index:  # Each comes before its successors.
        by_conversation[conversation] |= by_conversation[index.continues(conversation) or ""]
        wanted = by_conversation[conversation]
        if wanted:
            ids += _copies(view, index.history(conversation), wanted)
    return ids


def _copies(view: View, history: History, wanted: set[str]) -> Iterator[str]:
    """Yield the ids of the messages that equal a wanted one, and follow as many equal ones.

    So the second "yes" of a conversation is no copy of the first.
    """
    if len(history.active) == len(history.refs):
        return
    matcher = Matcher(view, history)
    unnamed = (ref for ref in history.refs if ref.external_id is None and not ref.is_forgotten)
    contents = {ref.id: matcher.content_hash(ref) for ref in unnamed}
    sought = {contents[id] for id in wanted if id in contents}
    turns = _occurrences(history, {id: each for id, each in contents.items() if each in sought})
    originals = {turns[id] for id in wanted if id in turns}
    active = {ref.id for ref in history.branch()}
    on_active_branch = {turns[id] for id in wanted & active if id in turns}
    for id, turn in turns.items():
        if turn in originals and not (id in active and turn in on_active_branch):
            yield id


def _occurrences(history: History, contents: Mapping[str, int]) -> dict[str, tuple[int, int]]:
    """Return each message's content, with how many of its ancestors have that content."""
    children = defaultdict(list)
    for ref in history.refs:
        children[ref.parent].append(ref.id)
    found, above = {}, defaultdict[int, int](int)
    stack = [(id, True) for id in children[None]]
    while stack:
        id, entering = stack.pop()
        if entering and id in contents:
            found[id] = contents[id], above[contents[id]]
            stack.append((id, False))
        if id in contents:
            above[contents[id]] += 1 if entering else -1
        if entering:
            stack += [(child, True) for child in children[id]]
    return found
