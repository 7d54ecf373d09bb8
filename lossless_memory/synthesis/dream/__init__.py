"""Have a model turn recent messages into notes, and tidy the notes."""
