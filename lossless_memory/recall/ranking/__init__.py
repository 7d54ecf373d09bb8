"""Score candidates and put them in order."""
