"""Notes: which hold now, what replaced what, and where each came from."""
