"""Finding the records that answer a question."""
