"""Replace old messages with summaries, so that a conversation fits its budget."""
