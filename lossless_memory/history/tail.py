"""Read and shorten the end of a conversation, at a cost that does not grow with its length."""

from itertools import islice

from lossless_memory.history.index import ConversationIndex, to_spans
from lossless_memory.history.matching import load_message
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Branch, Message
from lossless_memory.journal.view import View


def messages(
    journal: Journal, conversation: str, *, active: bool, last: int | None, page: slice
) -> list[Message]:
    """Return a page of the `last` messages that are not forgotten, or of all: active, or any."""
    with journal.read() as view:
        history = view.project(ConversationIndex).history(conversation)
        refs = history.live if active else history.refs
        newest_first = (ref.seq for ref in reversed(refs) if not ref.is_forgotten)
        seqs = list(islice(newest_first, None if last is None else min(last, len(refs))))
        return [record for record in view.records(seqs[::-1][page]) if isinstance(record, Message)]


def pop(journal: Journal, conversation: str) -> Message | None:
    """Take the last message off the active branch, and return it. The journal keeps it."""
    popped: Message | None = None

    def plan(view: View) -> list[Branch]:
        nonlocal popped
        history = view.project(ConversationIndex).history(conversation)
        if not history.live:
            popped = None
            return []
        last = history.live[-1]
        popped = load_message(view, last)
        spans = list(history.spans)
        removed = None
        while removed is not last:  # Forgotten messages after it go with it.
            start, stop = spans.pop()
            removed = history.refs[stop - 1]
            if start < stop - 1:
                spans.append((start, stop - 1))
        dropped = (n for n in sorted(history.dropped) if any(a <= n < b for a, b in spans))
        return [
            Branch(
                conversation=conversation,
                at=journal.now(),
                active=tuple(spans),
                dropped=to_spans(dropped),
            )
        ]

    journal.commit(plan)
    return popped
