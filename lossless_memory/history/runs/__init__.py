"""Follow an agent framework, which may hold all of a conversation, a part, or just one run."""
