"""The `lossless-memory` command."""

# ruff: noqa: F401, I001 - Importing a module adds its commands, and the help keeps this order.
from lossless_memory.interfaces.cli.app import main
from lossless_memory.interfaces.cli.commands import importing, conversations, search, entities
from lossless_memory.interfaces.cli.commands import notes, forgetting, synthesis, health, backup
from lossless_memory.interfaces.cli.commands import serve, coding_agents

__all__ = ["main"]
