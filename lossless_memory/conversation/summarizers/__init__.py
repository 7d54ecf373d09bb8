"""Writing summaries, with a model or without one."""
