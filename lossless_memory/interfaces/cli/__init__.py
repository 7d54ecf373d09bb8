"""The `lossless-memory` command."""

# ruff: noqa: F401, I001 - Importing a module adds its commands, and the help keeps this order.
from lossless_memory.interfaces.cli.app import main
from lossless_memory.interfaces.cli.commands import conversations, search, entities, notes
from lossless_memory.interfaces.cli.commands import synthesis, health, backup, serve

__all__ = ["main"]
