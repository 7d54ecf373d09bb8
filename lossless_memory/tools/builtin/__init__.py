"""The tools on offer, one module for each group."""
