"""The command line, servers and framework adapters, all on the facade."""
