"""Count tokens, by estimate or with the user's function."""
