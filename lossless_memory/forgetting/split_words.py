"""Find the streamed chunks that keep the start of a word from a chunk that is to be forgotten."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from lossless_memory.history.index import ConversationIndex, MessageRef
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages import streams


def with_split_words(view: View, ids: Iterable[str]) -> list[str]:
    """Return `ids`, followed by each streamed chunk that keeps the start of a word from one."""

    @cache
    def children(conversation: str) -> defaultdict[str | None, list[MessageRef]]:
        found = defaultdict(list)
        for ref in view.project(ConversationIndex).history(conversation).refs:
            found[ref.parent].append(ref)
        return found

    def next_texts(chunk: Message) -> Iterator[Message]:
        """Yield the chunks with text that come next on any branch, past empty or forgotten ones."""
        waiting = list(children(chunk.conversation)[chunk.id])
        while waiting:
            ref = waiting.pop()
            child = view.record(ref.seq)
            if isinstance(child, Message) and _has_streamed_text(child):
                yield child
            elif not isinstance(child, Message) or streams.is_chunk(child.raw):
                waiting += children(chunk.conversation)[ref.id]

    found = list(ids)
    known = set(found)
    seqs = (view.seq(id) for id in found if id in view)
    chunks = [r for r in view.records(seqs) if isinstance(r, Message) and _has_streamed_text(r)]
    for chunk in chunks:  # It also visits the chunks that it adds.
        for following in next_texts(chunk):
            if streams.WORD_START in following.metadata and following.id not in known:
                known.add(following.id)
                found.append(following.id)
                chunks.append(following)
    return found


def _has_streamed_text(message: Message) -> bool:
    return streams.is_chunk(message.raw) and bool(streams.text_of(message.raw))
