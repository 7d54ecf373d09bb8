"""The in-memory index of a scope, and how it is built and saved."""
