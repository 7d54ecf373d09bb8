"""What the author of an interface needs beside `Memory`.

It checks input as the library does, reads messages of any format, writes results as JSON, and
moves files and rows into a store.
"""

from lossless_memory.api.health.sizes import ScopeSize, scope_size
from lossless_memory.api.imports import import_files
from lossless_memory.api.scope import Scope, dump_lines
from lossless_memory.api.serialize import record_fields, to_json
from lossless_memory.api.statements import pick_statement
from lossless_memory.backend.local_files import atomic_write, local_path
from lossless_memory.backend.outage import limit_outage_wait
from lossless_memory.config import load_config, without_password
from lossless_memory.facts.lessons.said import subject_of, words_of
from lossless_memory.history import markup
from lossless_memory.history.runs.subagents import subagent_conversation
from lossless_memory.importing.growing_log import conversation_of_log
from lossless_memory.importing.transcripts import logs
from lossless_memory.journal import backup
from lossless_memory.journal.records import CONTENT_TYPES
from lossless_memory.journal.records.base import ID_PATTERN
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.journal.where import Where, parse_where, read_where
from lossless_memory.messages import formats, session_items
from lossless_memory.messages.content import Json, readable, signature, well_formed
from lossless_memory.messages.formats.neutral import ROLES, Call, Result, Thinking, part_text
from lossless_memory.messages.redaction import redact
from lossless_memory.messages.tokens.estimate import clip, estimate_tokens
from lossless_memory.messages.validate import Incoming
from lossless_memory.protocols import CountTokens
from lossless_memory.text import times, validation
from lossless_memory.text.textfiles import read_text

__all__ = [
    "CONTENT_TYPES",
    "ID_PATTERN",
    "ROLES",
    "Call",
    "CountTokens",
    "Incoming",
    "Json",
    "Result",
    "Scope",
    "ScopeSize",
    "Thinking",
    "Where",
    "atomic_write",
    "backup",
    "clip",
    "conversation_of_log",
    "dump_lines",
    "estimate_tokens",
    "formats",
    "import_files",
    "limit_outage_wait",
    "load_config",
    "local_path",
    "logs",
    "markup",
    "open_store",
    "parse_where",
    "part_text",
    "pick_statement",
    "read_text",
    "read_where",
    "readable",
    "record_fields",
    "redact",
    "scope_size",
    "session_items",
    "signature",
    "subagent_conversation",
    "subject_of",
    "times",
    "to_json",
    "validation",
    "well_formed",
    "without_password",
    "words_of",
]
