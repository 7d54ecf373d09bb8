"""One run of a command: the shared options, opening the store, and printing the result."""

import json
import re
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import attrs
import click

from lossless_memory import Config, Memory, Store
from lossless_memory.adapter import load_config, open_store, to_json
from lossless_memory.errors import InvalidInput, NotFound
from lossless_memory.interfaces.cli import terminal
from lossless_memory.interfaces.cli.lookup import holder_of
from lossless_memory.interfaces.coding_agents.project import (
    default_url,
    make_data_folder,
    project_of,
)
from lossless_memory.interfaces.coding_agents.projects import Choice, Projects
from lossless_memory.interfaces.coding_agents.registry import Registry

_LOCAL = re.compile(
    r"(?:(?:duckdb|lancedb)://|(?![a-z][\w+.-]+://))(.+)", re.IGNORECASE | re.DOTALL
)

_T = TypeVar("_T")


@attrs.define
class Session:
    url: str | None = None
    config: str | None = None
    scope: str | None = None
    reads: tuple[str, ...] = ()
    project: str | None = None
    json: bool = False

    @property
    def scopes(self) -> list[str] | None:
        """The scope that was named, or else those of the project, or else None for all."""
        if self.project is None or self.scope is not None:
            return None if self.scope is None else [self.scope]
        url = self.location()
        existing = "memory://" if _is_missing(url) else url
        with Memory.open(existing, config=self.settings()) as memory:
            return Projects(memory, self.choice).scopes_of(project_of(self.project))

    @property
    def choice(self) -> Choice:
        return Choice(self.scope, self.reads)

    def settings(self) -> Config:
        """Return the settings. A project's memory never takes a secret, whatever they say."""
        config = load_config(self.config)
        return config if self.project is None else attrs.evolve(config, redact=True)

    def open_whole(self, config: Config) -> Memory:
        """Open or create the store, for a command that picks scopes itself, and closes it."""
        return Memory.open(self._located(self.url, config, create=True), config=config)

    def open(self) -> Memory:
        """Open a memory that exists, until the command ends."""
        config = self.settings()
        return self._open(self._located(self.url, config, create=False), config)

    def open_each(self) -> list[Memory]:
        """Like `open`, and then any other scopes that hold the project's memory."""
        return self.with_others(self.open())

    def open_with_shared(self) -> list[Memory]:
        """Like `open_each`, and then the scopes of `--reads`, for a command that only lists."""
        memories = self.open_each()
        shared = (name for name in dict.fromkeys(self.reads) if name != (self.scope or "default"))
        return [*memories, *map(memories[0].scope, shared)]

    def with_others(self, memory: Memory) -> list[Memory]:
        if self.project is None:
            return [memory]
        _, *others = Projects(memory, self.choice).scopes_of(project_of(self.project))
        return [memory, *map(memory.scope, others)]

    def open_holder(self, id: str) -> Memory:
        """Like `open`, but of a project's scopes return the one that has this record."""
        return holder_of(self.open_each(), id)

    def open_or_create(self, first: Callable[[Memory], object] = lambda _: None) -> Memory:
        """Like `open`, for a command that adds data, and whose `first` write may be refused.

        Before a store is created, that write is tried in memory: a refusal leaves nothing behind.
        """
        self._refuse_excluded()
        config = self.settings()
        url = self._located(self.url, config, create=True)
        if _is_missing(url):
            with Memory.open("memory://", config=Config(), embedder=None) as empty:
                first(self._scoped(empty))
        return self._open(url, config)

    def _refuse_excluded(self) -> None:
        folder = self.project is not None and Registry().excluded_by(project_of(self.project))
        if folder:
            raise InvalidInput(
                f"{folder} is left out, so nothing was stored. To take it back in, run "
                "`lossless-memory exclude --undo` on that folder."
            )

    def _open(self, url: str, config: Config) -> Memory:
        opened = Memory.open(url, config=config)
        return self._scoped(click.get_current_context().with_resource(opened))

    def _scoped(self, memory: Memory) -> Memory:
        if self.project is not None:
            return Projects(memory, self.choice).memory_of(project_of(self.project))
        return memory.scope("default" if self.scope is None else self.scope, reads=self.reads)

    def open_store(self, url: str | None = None, *, create: bool = False) -> Store:
        """Like `open`, for commands that move rows without reading them."""
        config = load_config(self.config)
        location = self._located(self.url if url is None else url, config, create=create)
        store = open_store(location, config.store)
        return click.get_current_context().with_resource(closing(store))

    def location(self) -> str:
        """Return the store's URL, whether or not there is a store."""
        return self._named(self.url, load_config(self.config))

    def _named(self, url: str | None, config: Config) -> str:
        if named := config.url if url is None else url:
            return named
        if url is None and self.project is not None:
            return default_url()
        raise InvalidInput(
            "No store is named. Pass --url agent.duckdb, or set LOSSLESS_MEMORY_URL. For a coding "
            "agent's memory, pass --project with its folder."
        )

    def _located(self, url: str | None, config: Config, *, create: bool) -> str:
        url = self._named(url, config)
        if url.lower().startswith("memory://"):
            terminal.warn("memory:// keeps nothing once this command ends.")
        if not create and _is_missing(url):
            raise NotFound(
                f"There is no store at {url}. Check the path, or start one with "
                "`lossless-memory import FILE`."
            )
        if self.project is not None and url == default_url():
            make_data_folder()
        return url

    def answer(self, result: _T, show: Callable[[_T], None]) -> None:
        """Print a result: as JSON if that was asked for, and otherwise with `show`."""
        if self.json:
            # As ASCII, which no terminal obeys and which can carry a lone surrogate.
            click.echo(json.dumps(to_json(result), indent=2))
        else:
            show(result)


def _is_missing(url: str) -> bool:
    local = _LOCAL.fullmatch(url)
    if local is None:
        return False
    path = Path(local[1]).expanduser()
    return not any(path.iterdir()) if path.is_dir() else not path.exists()
