"""Erasing records, with their copies and echoes and all that derives from them."""
