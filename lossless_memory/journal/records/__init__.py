"""The journal's record types. Their fields are the stored format: add to them, never rename."""

from lossless_memory.journal.records import conversation, journal, notes, synthesis
from lossless_memory.journal.records.base import Record, Trait

_CLASSES: tuple[type[Record], ...] = (
    *(conversation.Message, conversation.Summary, conversation.Branch, conversation.Rollover),
    conversation.ContextSnapshot,
    journal.Restart,
    *(journal.Tombstone, journal.Purge, journal.Claim, journal.ModelCall, journal.Unknown),
    *(notes.Note, notes.Amendment, notes.Supersession, notes.Extraction),
    notes.Repeat,
    *(synthesis.Source, synthesis.Synthesis, synthesis.FailedSynthesis),
    *(synthesis.Dreamed, synthesis.MemoryFiles),
)
RECORD_TYPES = {kind.type: kind for kind in _CLASSES}


def types_with(traits: Trait) -> tuple[str, ...]:
    """Return the names of the record types that have any of these traits."""
    return tuple(kind.type for kind in _CLASSES if kind._traits & traits)


CONTENT_TYPES = types_with(Trait.CONTENT)
"""The originals. Summaries and syntheses only repeat what these say."""
