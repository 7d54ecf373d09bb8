"""Storing what the transcript readers found, adding only what is new."""
