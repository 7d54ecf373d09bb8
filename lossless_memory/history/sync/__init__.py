"""`sync`: bringing a conversation in line with a host's history. Read `run`, and then `plan`."""
