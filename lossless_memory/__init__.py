"""Memory for agents that keeps every message. What this module exports is the public API."""

from typing import TYPE_CHECKING

from lossless_memory import api
from lossless_memory.api import *  # noqa: F403
from lossless_memory.memory import Memory
from lossless_memory.tools.toolset import Toolset

if TYPE_CHECKING:
    from lossless_memory.async_memory import (
        AsyncConversation,
        AsyncMemory,
        AsyncToolset,
        MemoryThreads,
    )
else:

    def __getattr__(name: str) -> object:
        """Import the async classes on demand, since asyncio would slow every command."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from lossless_memory import async_memory

        return getattr(async_memory, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = ["AsyncConversation", "AsyncMemory", "AsyncToolset", "Memory", "MemoryThreads", "Toolset"]
__all__ += api.__all__
