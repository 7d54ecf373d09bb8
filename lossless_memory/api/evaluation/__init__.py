"""Measuring a memory on questions whose evidence is known."""
