"""How a scope is doing: its figures, and its faults."""
