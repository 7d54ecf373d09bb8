"""Propose candidates for the ranker."""
