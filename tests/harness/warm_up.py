"""Imported by the fork server: does once what each new process would do on its first calls."""

import functools
import gc
from importlib import metadata

from lossless_memory import Memory
from lossless_memory.journal import scope_cache
from tests.harness.soak import embed

scope_cache.entry_points = functools.cache(metadata.entry_points)  # It reads every package.

with Memory.open("memory://", embedder=embed) as memory:
    chat = memory.conversation("c")
    said = chat.extend([{"role": "user", "content": f"Message {n} to Porto."} for n in range(60)])
    chat.context(300, query="Porto")
    memory.consolidate([memory.remember(text).id for text in "ab"], "c")
    memory.forget(said[0].id)
    memory.doctor(repair=True)

gc.freeze()  # Or each child's collector would copy all these pages.
