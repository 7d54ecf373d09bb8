"""Read chat exports and agents' logs."""
