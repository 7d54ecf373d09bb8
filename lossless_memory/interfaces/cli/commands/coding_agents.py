"""Commands that give a coding agent its memory."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import attrs
import click

from lossless_memory import Memory
from lossless_memory.config import load_config, without_password
from lossless_memory.errors import LosslessMemoryError, require
from lossless_memory.interfaces.cli import options, terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.commands.importing import embed, show_imported
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, hint, say
from lossless_memory.interfaces.coding_agents import capture, project, settings
from lossless_memory.interfaces.coding_agents.hook import Hook
from lossless_memory.interfaces.coding_agents.hosts import HOSTS, Host
from lossless_memory.interfaces.coding_agents.pending import PendingFiles
from lossless_memory.journal.journal import Journal

_STORE_WAIT = 5.0  # Seconds that a hook waits for another process to let go of the store.
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@command("Coding agents")
@click.argument("name", metavar="HOST", type=click.Choice(list(HOSTS)))
@click.option("-y", "--yes", is_flag=True, help="Answer yes to every question.")
@options.dry_run
@click.option("--remove", is_flag=True, help="Take the hooks and the server out again.")
@click.option("--no-import", is_flag=True, help="Leave the host's past logs out.")
def setup(
    session: Session, name: str, yes: bool, dry_run: bool, remove: bool, no_import: bool
) -> None:
    """Give claude-code, codex or gemini a memory of each project.

    Adds hooks and an MCP server to the host's settings, after showing the change, and offers to
    import its past logs. The store is in your data folder, unless --url names one.
    """
    host = HOSTS[name]
    configured = load_config(session.config).url if session.config else None
    session.url = project.absolute_url(session.url or configured or project.default_url())
    if not remove:
        require("mcp", extra="mcp")
        _check_url(session.url)
    wanted = None if remove else _options(session)
    changes = settings.plan(host, wanted)
    session.answer([{"path": c.path, "diff": c.diff} for c in changes], _show_changes)
    if dry_run or (changes and not _agreed("Make this change?", yes, required=True)):
        hint("Nothing was changed.")
        return
    if not remove:
        project.make_data_folder()
        memory = session.open_or_create()  # A store that cannot open fails now, not in each hook.
    for change in settings.plan(host, wanted):  # The host may have written its files meanwhile.
        change.apply()
    if remove:
        hint(f"{host.title} no longer uses the memory. What it stored is kept.")
        return
    hint(f"From its next session on, {host.title} remembers, in {session.url}. {host.advice}")
    _fetch_model(session)
    logs = [] if no_import else capture.past_logs(host)
    if logs and _agreed(f"Import {count(len(logs), 'past log')}, with secrets replaced?", yes):
        _import_past_logs(session, memory, host)


def _check_url(url: str) -> None:
    if without_password(url) != url:
        raise click.ClickException(
            "The URL has a password, which would be in the host's settings and in each hook's "
            "command line. Leave it out, and put it in PGPASSWORD or ~/.pgpass."
        )


def _options(session: Session) -> list[str]:
    config = session.config or os.environ.get("LOSSLESS_MEMORY_CONFIG")
    given = {
        "--url": session.url,
        "--config": config and str(Path(config).expanduser().absolute()),
        "--scope": session.scope,
    }
    return [word for option, value in given.items() if value for word in (option, value)]


def _show_changes(changes: Sequence[dict[str, object]]) -> None:
    for line in (line for change in changes for line in str(change["diff"]).splitlines()):
        click.secho(terminal.safe(line), fg=_COLOURS.get(line[:1]))
    if not changes:
        say("The settings need no change.")


def _agreed(question: str, yes: bool, *, required: bool = False) -> bool:
    try:
        return yes or click.confirm(question, err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
    if required:
        raise click.ClickException("No answer came, so nothing was changed. Pass --yes.")
    return False


def _fetch_model(session: Session) -> None:
    """Have the embedder download its model now, as a hook has no time to."""
    with (
        terminal.progress("Loading the model"),
        Memory.open("memory://", config=session.config) as empty,
    ):
        empty.remember("A first text to embed.")
        terminal.warn_of(empty.recall("text").errors)


def _import_past_logs(session: Session, memory: Memory, host: Host) -> None:
    scopes: dict[str, Memory] = {}

    def journal_of(folder: Path) -> Journal:
        name = session.scope or project.project_of(folder).scope
        return scopes.setdefault(name, memory.scope(name))._journal()

    with terminal.progress("Importing") as progress:
        imported = capture.import_past_logs(host, journal_of, progress)
    if imported and not session.json:
        show_imported(imported)
    hint(f"They are of {count(len(scopes), 'project')}. Ctrl-C is safe from here on.")
    for scoped in scopes.values():
        embed(scoped)


@command("Coding agents")
@click.argument("name", metavar="HOST")
def hook(session: Session, name: str) -> None:
    """Answer a hook of the host, whose payload is on stdin. `setup` has the host run this."""
    if name not in HOSTS:
        raise click.ClickException(f"HOST must be one of {', '.join(HOSTS)}.")
    scope, session.project = session.scope, "."  # With a project, the store has a default.
    try:
        url = session.location()
    except LosslessMemoryError:  # The settings are at fault, and `open_memory` will say so.
        url = session.url or project.default_url()

    def open_memory() -> Memory:
        config = load_config(session.config)
        store = attrs.evolve(config.store, timeout=min(config.store.timeout, _STORE_WAIT))
        recall = attrs.evolve(config.recall, wait=min(config.recall.wait, 0.2))
        if url == project.default_url():
            project.make_data_folder()
        return Memory.open(url, config=attrs.evolve(config, store=store, recall=recall))

    code = Hook(HOSTS[name], PendingFiles(url), open_memory, scope).run(sys.stdin.buffer)
    click.get_current_context().exit(code)
