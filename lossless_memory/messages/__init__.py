"""What a message says in any provider's shape, and whether it may be stored."""
