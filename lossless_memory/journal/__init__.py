"""The append-only journal: commits, the per-scope view, the codec and erasure."""
