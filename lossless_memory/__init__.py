"""Memory for agents that keeps every message. What this module exports is the public API."""

from typing import TYPE_CHECKING

from lossless_memory.api.conversation import Conversation
from lossless_memory.api.health.doctor import Diagnosis
from lossless_memory.api.health.status import Status
from lossless_memory.config import Config
from lossless_memory.context.assembly import Context
from lossless_memory.context.compaction.compactor import Compaction
from lossless_memory.context.prompt.excerpts import Page
from lossless_memory.entities.results import Entity, Graph
from lossless_memory.errors import (
    BudgetTooSmall,
    Conflict,
    HeadMoved,
    IncompatibleStore,
    InvalidInput,
    LosslessMemoryError,
    MissingExtra,
    ModelError,
    NotFound,
    StoreBusy,
    StoreError,
)
from lossless_memory.facts.profile import ProfileEntry
from lossless_memory.facts.provenance import Provenance
from lossless_memory.forgetting.erasure import Receipt
from lossless_memory.history.outline import Outline
from lossless_memory.importing.importer import Imported, Imports
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.notes import Note, Relation, Supersession
from lossless_memory.journal.records.synthesis import Source, Synthesis
from lossless_memory.memory import Memory
from lossless_memory.models.embedders.sentence_transformers import CrossEncoderReranker
from lossless_memory.protocols import (
    Embedder,
    LlmCall,
    Prompt,
    Query,
    Reply,
    Reranker,
    Retriever,
    Row,
    Segment,
    Store,
    Summarizer,
    SummaryRequest,
)
from lossless_memory.recall.evaluation import Evaluation, evaluate
from lossless_memory.recall.results import Hit, Match, Recall
from lossless_memory.synthesis.reports import Dream, Export
from lossless_memory.tools.toolset import Toolset

if TYPE_CHECKING:
    from lossless_memory.async_memory import AsyncConversation, AsyncMemory, AsyncToolset
else:

    def __getattr__(name: str) -> object:
        """Import the async classes on demand, since asyncio would slow every command."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from lossless_memory import async_memory

        return getattr(async_memory, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AsyncConversation",
    "AsyncMemory",
    "AsyncToolset",
    "BudgetTooSmall",
    "Compaction",
    "Config",
    "Conflict",
    "Context",
    "Conversation",
    "CrossEncoderReranker",
    "Diagnosis",
    "Dream",
    "Embedder",
    "Entity",
    "Evaluation",
    "Export",
    "Graph",
    "HeadMoved",
    "Hit",
    "Imported",
    "Imports",
    "IncompatibleStore",
    "InvalidInput",
    "LlmCall",
    "LosslessMemoryError",
    "Match",
    "Memory",
    "Message",
    "MissingExtra",
    "ModelError",
    "NotFound",
    "Note",
    "Outline",
    "Page",
    "ProfileEntry",
    "Prompt",
    "Provenance",
    "Query",
    "Recall",
    "Receipt",
    "Record",
    "Relation",
    "Reply",
    "Reranker",
    "Retriever",
    "Row",
    "Segment",
    "Source",
    "Status",
    "Store",
    "StoreBusy",
    "StoreError",
    "Summarizer",
    "Summary",
    "SummaryRequest",
    "Supersession",
    "Synthesis",
    "Toolset",
    "evaluate",
]
