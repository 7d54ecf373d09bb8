"""The tools that an agent calls, each declared once."""
