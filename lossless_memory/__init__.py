"""Memory for agents that keeps every message."""
