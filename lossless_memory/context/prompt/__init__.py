"""Lay out summaries, turns and recalled text as one request within a budget."""
