"""The facade: opening a store, and reaching its scopes and their tools."""

import inspect
import os
from collections.abc import Sequence
from typing import Self

from lossless_memory.api.runtime import Runtime
from lossless_memory.api.scope import Scope, Strings
from lossless_memory.config import ConfigSource, load_config
from lossless_memory.models.embedders.factory import DEFAULT, EmbedderSource
from lossless_memory.protocols import CountTokens, LlmCall, Reranker, Retriever, Store, Summarizer
from lossless_memory.text import validation
from lossless_memory.tools.toolset import Toolset


class Memory(Scope):
    """One scope of a store: its conversations, its notes, and all that derives from them.

    Get one from `Memory.open`. Threads may share it, and processes may share its store.
    """

    def __init__(
        self,
        runtime: Runtime,
        scope: str,
        reads: tuple[str, ...] = (),
        *,
        owns_runtime: bool = False,
    ) -> None:
        super().__init__(runtime, scope, reads)
        self._owns_runtime = owns_runtime

    @classmethod
    def open(
        cls,
        url: str | os.PathLike[str] | None = None,
        *,
        config: ConfigSource = None,
        store: Store | None = None,
        embedder: EmbedderSource = DEFAULT,
        llm: LlmCall | Sequence[LlmCall] | None = None,
        summarizer: Summarizer | None = None,
        retrievers: Sequence[str | Retriever] | None = None,
        reranker: Reranker | None = None,
        count_tokens: CountTokens | None = None,
    ) -> Self:
        """Open or create a store, and return its scope "default". Nothing is downloaded yet.

        `url` is a path (DuckDB), `duckdb://PATH`, `lancedb://PATH`, `postgresql://...`,
        `s3://BUCKET/PREFIX` or `memory://`; by default that of `config` or `LOSSLESS_MEMORY_URL`.
        `embedder=None` means no vectors. With `llm` and no `summarizer`, that model summarizes.
        `reranker` orders the hits of `recall(deep=True)`.
        """
        runtime = Runtime(
            url,
            load_config(config),
            store=store,
            embedder=embedder,
            llm=llm,
            summarizer=summarizer,
            retrievers=retrievers,
            reranker=reranker,
            count_tokens=count_tokens,
        )
        return cls(runtime, "default", owns_runtime=True)

    def close(self) -> None:
        """Close all scopes, if this is what `open` returned. A `store=` stays open."""
        if self._owns_runtime:
            self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Memory: the scope {self._scope!r} in a {type(self._store()).__name__}>"

    def scope(self, name: str, *, reads: Strings = ()) -> "Memory":
        """Return a memory on the same store that writes to the scope `name` alone.

        It sees no other scope but those in `reads`: `recall`, `context`, `profile`, the tools and
        the methods that read a record by its id draw on them too.
        """
        validation.name(name, "The scope's name")
        shared = tuple(other for other in validation.names(reads, "reads") if other != name)
        return Memory(self._runtime, name, shared)

    def tools(
        self,
        names: Strings | None = None,
        *,
        starter: bool = False,
        read_only: bool = False,
        forget: bool = False,
        conversation: str | None = None,
        budget: int = 32_000,
        max_tokens: int = 4_000,
    ) -> Toolset:
        """Return tools for a model to call, bound to this scope: by default, all but `forget`.

        `names`, `starter` and `read_only` choose fewer. The lcm tools default to `conversation`,
        and compact it for `budget`. Each result is paged to `max_tokens`.
        """
        return Toolset(
            self,
            {name: self.scope(name) for name in (self._scope, *self._reads)},
            names,
            starter=starter,
            read_only=read_only,
            forget=forget,
            conversation=conversation,
            budget=budget,
            max_tokens=max_tokens,
            count_tokens=self._runtime.count,
        )


# Python's error for a wrong argument names the method, which users know as one of `Memory`.
for _name, _method in inspect.getmembers(Scope, inspect.isfunction):
    _method.__qualname__ = f"Memory.{_name}"
