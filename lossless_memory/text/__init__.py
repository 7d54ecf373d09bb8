"""Words, dates and passages in plain text."""
