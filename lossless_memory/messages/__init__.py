"""Stored messages in any format: their checks, their text and their turns."""
