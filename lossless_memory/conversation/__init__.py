"""A conversation's log, its compaction, and the context that a model sees."""
