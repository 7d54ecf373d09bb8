"""A conversation's index, its compaction, and the context that a model sees."""
