"""The `lossless-memory` command."""

import importlib

from lossless_memory.interfaces.cli.app import main

# Importing a module adds its commands, and the help lists them in this order.
_MODULES = "conversations search entities notes synthesis health backup serve"
for _module in _MODULES.split():
    importlib.import_module(f"{__name__}.commands.{_module}")

__all__ = ["main"]
