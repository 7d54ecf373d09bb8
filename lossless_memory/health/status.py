"""A scope in figures."""

from collections import Counter
from collections.abc import Mapping

import attrs

from lossless_memory.conversation.history import ConversationIndex
from lossless_memory.journal import erasure
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.view import View
from lossless_memory.llm.usage import Usage, usage
from lossless_memory.protocols import CountTokens
from lossless_memory.records.conversation import Message, Summary
from lossless_memory.records.notes import Note
from lossless_memory.records.synthesis import Source
from lossless_memory.runtime import Runtime


@attrs.frozen(kw_only=True)
class Status:
    """What a scope holds, what is still to do, and what its models were asked.

    `depth` counts the levels of summaries. `compression` is how many tokens of active messages
    each token of their most compact form stands for. `pending` counts records without "vectors",
    summaries that await "repairs", forgotten records that await "purges", and "compactions"
    running in the background.
    """

    scope: str
    conversations: int
    messages: int
    summaries: int
    notes: int
    sources: int
    forgotten: int
    depth: int
    compression: float
    embedder: str | None
    pending: Mapping[str, int]
    models: Mapping[str, Usage]


def status(runtime: Runtime, journal: Journal) -> Status:
    vectors = runtime.engine.pending(journal)
    with journal.read() as view:
        log, counts = view.project(ConversationIndex), Counter(view.types)
        return Status(
            scope=journal.scope,
            conversations=sum(1 for _ in log),
            messages=counts[Message.type],
            summaries=counts[Summary.type],
            notes=counts[Note.type],
            sources=counts[Source.type],
            forgotten=len(view.erased),
            depth=max((summary.depth + 1 for summary in view.all(Summary)), default=0),
            compression=_compression(view, log, runtime.count) if counts[Summary.type] else 1.0,
            embedder=runtime.embedder.name if runtime.embedder else None,
            pending={
                "vectors": vectors,
                "repairs": len(log.needing_repair),
                "purges": erasure.pending(view),
                "compactions": runtime.background.pending,
            },
            models=usage(view),
        )


def _compression(view: View, log: ConversationIndex, count: CountTokens) -> float:
    originals: set[int] = set()
    covers: set[int] = set()
    for thread in map(log.history, log):
        originals.update(ref.seq for ref in thread.live[thread.system_count :])
        covers.update(map(view.seq, log.cover(thread)))
    before, after = (sum(count(r.text) for r in view.records(seqs)) for seqs in (originals, covers))
    return round(before / after, 2) if after else 1.0
