"""Commands that offer the memory to other programs."""

import logging
import signal
import sys
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from lossless_memory import Memory, Toolset
from lossless_memory.interfaces.cli import terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.session import Session

_token = click.option(
    "--token", envvar="LOSSLESS_MEMORY_TOKEN", show_envvar=True, help="Require this bearer token."
)
_read_only = click.option("--read-only", is_flag=True, help="Refuse all that writes.")


@contextmanager
def _closing_on_sigterm() -> Iterator[None]:
    """Unwind when a supervisor stops the server, so that the store is closed and saved."""
    if threading.current_thread() is not threading.main_thread():  # Only that one gets signals.
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@command("Servers")
@click.option("--tool", "names", metavar="NAME", multiple=True, help="Offer this tool. Repeatable.")
@click.option("--starter", is_flag=True, help="Offer only the few tools that most agents need.")
@_read_only
@click.option("--allow-forget", "forget", is_flag=True, help="Let the agent erase records.")
@click.option("-c", "--conversation", metavar="ID", help="The conversation that tools default to.")
@click.option("--max-tokens", default=4_000, show_default=True, help="The most in one result.")
def mcp(session: Session, names: Sequence[str], **settings: Any) -> None:
    """Offer the agent tools to an MCP client, over stdio."""
    from lossless_memory.interfaces.cli.commands.coding_agents import serve_project
    from lossless_memory.interfaces.mcp import serve

    def tools_of(memory: Memory) -> Toolset:
        return memory.tools(names or None, **settings)

    with _closing_on_sigterm():
        if session.project is None:
            serve(tools_of(session.open_or_create()))
        else:
            serve_project(session, tools_of)


@command("Servers")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8765, show_default=True, help="0 picks a free one.")
@_token
@click.option(
    "--tokens", metavar="FILE", type=Path, help="Serve many scopes, to this file's tokens."
)
@click.option("--allow-host", "hosts", metavar="NAME", multiple=True, help="Accept this Host too.")
@click.option(
    "--allow-origin", "origins", metavar="URL", multiple=True, help="Accept this Origin too."
)
@_read_only
@click.option("--max-body-bytes", default=2**20, show_default=True, help="The largest request.")
@click.option("--workers", default=1, show_default=True, help="How many processes answer.")
@click.option("--access-log", is_flag=True, help="Log a line for each request.")
def serve(session: Session, workers: int, **settings: Any) -> None:
    """Offer the memory over HTTP, until Ctrl-C."""
    from lossless_memory.interfaces import http

    def ready(url: str) -> None:
        terminal.hint(f"Serving until Ctrl-C at {url}")
        logging.getLogger("lossless_memory").handlers.clear()  # The server's own log has times.

    if workers > 1 and session.location().lower().startswith("memory://"):
        raise click.UsageError("Workers cannot share memory://. Name a store with --url.")
    with _closing_on_sigterm():
        if workers == 1:
            http.serve(session.open_or_create(), ready=ready, **settings)
        else:
            http.serve_in_workers(partial(_opened, session), workers, ready=ready, **settings)


@contextmanager
def _opened(session: Session) -> Iterator[Memory]:
    """Open the session's memory, also in a process that runs no command."""
    with click.Context(serve):
        yield session.open_or_create()


@command("Servers")
@click.option("--port", default=8766, show_default=True, help="0 picks a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@_token
@_read_only
def ui(session: Session, no_browser: bool, **settings: Any) -> None:
    """See and correct what is remembered, in a browser."""
    from lossless_memory.interfaces import viewer

    def ready(url: str) -> None:
        session.answer({"url": url}, lambda _: click.echo(url))
        terminal.hint("The viewer runs until Ctrl-C.")
        if not no_browser:  # On a thread, since a browser in the terminal returns only at its end.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    with _closing_on_sigterm():
        viewer.serve(session.open(), reads=session.reads, ready=ready, **settings)
