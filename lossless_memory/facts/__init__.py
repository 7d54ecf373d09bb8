"""What holds now: notes, the user's statements, and what replaced them."""
