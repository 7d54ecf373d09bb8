"""What the author of a backend needs."""
