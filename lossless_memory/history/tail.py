"""Read and shorten the end of a conversation, at a cost that does not grow with its length."""

from lossless_memory.history.index import ConversationIndex, to_spans
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Branch, Message
from lossless_memory.journal.view import View


def latest(journal: Journal, conversation: str, count: int) -> list[Message]:
    """Return the last `count` messages of the active branch."""
    with journal.read() as view:
        live = view.project(ConversationIndex).history(conversation).live
        records = view.records(ref.seq for ref in live[max(len(live) - count, 0) :])
        return [record for record in records if isinstance(record, Message)]


def pop(journal: Journal, conversation: str) -> Message | None:
    """Take the last message off the active branch, and return it. The journal keeps it."""
    popped: list[Message] = []

    def plan(view: View) -> list[Branch]:
        popped.clear()
        history = view.project(ConversationIndex).history(conversation)
        spans = list(history.spans)
        while history.live and not popped:  # Forgotten messages after it go with it.
            start, stop = spans.pop()
            spans += [(start, stop - 1)] if start < stop - 1 else []
            if (ref := history.refs[stop - 1]) is history.live[-1]:
                popped.extend(r for r in view.records([ref.seq]) if isinstance(r, Message))
        dropped = (n for n in sorted(history.dropped) if any(a <= n < b for a, b in spans))
        branch = Branch(
            conversation=conversation,
            at=journal.now(),
            active=tuple(spans),
            dropped=to_spans(dropped),
        )
        return [branch] if popped else []

    journal.commit(plan)
    return popped[0] if popped else None
