"""Questions about when things were said."""
