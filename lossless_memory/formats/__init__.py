"""Providers' message shapes, and the files that transcripts come in."""
