"""A scope in figures."""

from collections.abc import Mapping

import attrs

from lossless_memory.api.health.compression import Compression
from lossless_memory.api.runtime import Runtime
from lossless_memory.forgetting import erasure
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.journal import Tombstone
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.records.synthesis import Source
from lossless_memory.models.llm.usage import Usage, UsageTotals
from lossless_memory.synthesis.dream import reading


@attrs.frozen(kw_only=True)
class Status:
    """What a scope holds, what is still to do, and what its models were asked.

    `depth` counts the levels of summaries. `compression` is how many tokens of active messages
    each token of their most compact form stands for. `pending` counts records without "vectors",
    summaries that await "repairs", forgotten records that await "purges", and "compactions"
    running in the background. `unread` counts the messages that no dream has read. `models` has
    what each model was asked, and `jobs` the same by job, such as "dream".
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
    unread: int
    models: Mapping[str, Usage]
    jobs: Mapping[str, Usage]


def status(runtime: Runtime, journal: Journal) -> Status:
    vectors = runtime.engine.pending(journal)
    with journal.read() as view:
        log, counts = view.project(ConversationIndex), view.counts
        compression = view.project(Compression) if counts[Summary.type] else None
        return Status(
            scope=journal.scope,
            conversations=sum(1 for _ in log),
            messages=counts[Message.type],
            summaries=counts[Summary.type],
            notes=counts[Note.type],
            sources=counts[Source.type],
            forgotten=counts[Tombstone.type],
            depth=compression.depth if compression else 0,
            compression=compression.ratio(view, runtime.count) if compression else 1.0,
            embedder=runtime.embedder.name if runtime.embedder else None,
            pending={
                "vectors": vectors,
                "repairs": len(log.needing_repair),
                "purges": erasure.pending(view),
                "compactions": runtime.background.pending,
            },
            unread=len(reading.unread(view, journal.now())),
            models=dict(view.project(UsageTotals).by_model),
            jobs=dict(view.project(UsageTotals).by_job),
        )
