"""Find the people, places and things that records mention, and how they relate."""
