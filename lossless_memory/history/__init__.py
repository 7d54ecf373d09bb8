"""Conversations: their messages, their branches, and adding to them."""
