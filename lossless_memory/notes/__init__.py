"""Notes, what replaced what, where each came from, and the entity graph."""
