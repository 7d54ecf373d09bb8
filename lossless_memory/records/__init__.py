"""The journal's record types. Their fields are the stored format: add to them, never rename."""

# Importing a module registers its types with the codec.
from lossless_memory.records import conversation, journal, notes, synthesis

__all__ = ["conversation", "journal", "notes", "synthesis"]
