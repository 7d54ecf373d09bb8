"""The journal in one DuckDB file."""
