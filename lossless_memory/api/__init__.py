"""The public names that stand below `Memory`. The package's root exports them all."""

from lossless_memory.api.conversation import Conversation
from lossless_memory.api.evaluation.results import Evaluation
from lossless_memory.api.evaluation.run import evaluate
from lossless_memory.api.health.doctor import Diagnosis
from lossless_memory.api.health.status import Status
from lossless_memory.config import Config
from lossless_memory.context.compaction.compactor import Compaction
from lossless_memory.context.prompt.excerpts import Page
from lossless_memory.context.result import Context, LeftOut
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
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.facts.lessons.results import Lesson
from lossless_memory.facts.provenance import Provenance
from lossless_memory.forgetting.erasure import Receipt
from lossless_memory.history.outline import Outline
from lossless_memory.importing.importer import Imported, Imports
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.notes import Note, Relation, Supersession
from lossless_memory.journal.records.synthesis import Source, Synthesis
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
from lossless_memory.recall.excerpts import Excerpt
from lossless_memory.recall.results import Hit, Match, Recall
from lossless_memory.synthesis.dream.report import Dream
from lossless_memory.synthesis.export.report import Export

__all__ = [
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
    "Excerpt",
    "Export",
    "Graph",
    "HeadMoved",
    "Hit",
    "Imported",
    "Imports",
    "IncompatibleStore",
    "InvalidInput",
    "LeftOut",
    "Lesson",
    "LlmCall",
    "LosslessMemoryError",
    "Match",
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
    "evaluate",
]
