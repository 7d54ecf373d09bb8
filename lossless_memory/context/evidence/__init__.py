"""Find what bears on a request, and choose how much of it to quote."""
