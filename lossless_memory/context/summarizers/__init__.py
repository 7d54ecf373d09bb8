"""The built-in summarizers, and the order in which they are tried."""
