"""Commands that move whole stores. They act on every scope, unless some are named."""

import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import click

from lossless_memory import InvalidInput
from lossless_memory.adapter import backup
from lossless_memory.interfaces.cli import terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, say
from lossless_memory.interfaces.coding_agents.project import project_of
from lossless_memory.interfaces.coding_agents.registry import Registry


@command("Store")
@click.argument("file", default="-")
def dump(session: Session, file: str) -> None:
    """Back up the store as JSON Lines, while writers carry on.

    It has every scope, or those of --scope or --project. Without FILE it goes to stdout.
    """
    if file == "-" and sys.stdout.isatty():
        raise click.UsageError("Name a file for the dump, or send it down a pipe.")
    store, target = session.open_store(), sys.stdout.buffer if file == "-" else file
    with terminal.progress("Dumping") as progress:
        rows = backup.dump(store, target, scopes=session.scopes, progress=progress)
    if file != "-":
        session.answer(rows, partial(_show_moved, "Dumped"))


@command("Store")
@click.argument("file")
@click.option(
    "--overwrite",
    is_flag=True,
    help="Replace the one --scope. This revives what was forgotten since the dump, and erases "
    "what was written since.",
)
def restore(session: Session, file: str, overwrite: bool) -> None:
    """Load a dump into a new store, or into empty scopes.

    FILE is what `dump` wrote, or - for stdin. With --project, a dump of one project becomes part
    of that project's memory. To bring back a superseded note, see `reinstate`.
    """
    replaced = (session.scopes or []) if overwrite else []
    if overwrite and len(replaced) != 1:
        raise click.UsageError("--overwrite replaces one scope. Name it with --scope.")
    if file != "-" and not Path(file).exists():
        remedy = "For a note, use `reinstate`." if file.startswith("note_") else "Check the path."
        raise InvalidInput(f"There is no dump at {file}. {remedy}")
    source = sys.stdin.buffer if file == "-" else file
    open_target = partial(session.open_store, create=True)
    with terminal.progress("Restoring") as progress:
        if overwrite:
            rows = backup.overwrite(open_target, source, replaced[0], progress=progress)
        else:
            scopes = None if session.scope is None else [session.scope]
            rows = backup.restore(open_target, source, scopes=scopes, progress=progress)
    session.answer(rows, partial(_show_moved, "Restored"))
    if session.project is not None:
        strangers = Registry().adopt(list(rows), project_of(session.project))
        if strangers:
            terminal.hint(f"Of other projects, and read with --scope: {terminal.some(strangers)}.")
    if overwrite:
        terminal.warn(
            "This revives what was forgotten since the backup: forget again what must stay gone. "
            "What was written to the scope since the backup is erased."
        )


@command("Store")
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def copy(session: Session, source: str, target: str) -> None:
    """Copy a store to another URL, on any backend.

    Ids, times and lineage are kept. It copies every scope, or those of --scope or --project.
    """
    session.url = source
    store = session.open_store()
    open_target = partial(session.open_store, target, create=True)
    with terminal.progress("Copying") as progress:
        rows = backup.copy(store, open_target, scopes=session.scopes, progress=progress)
    session.answer(rows, partial(_show_moved, "Copied"))


def _show_moved(verb: str, rows: Mapping[str, int]) -> None:
    names = f": {terminal.some(list(rows))}" if rows else ""
    say(f"{verb} {count(sum(rows.values()), 'record')} of {count(len(rows), 'scope')}{names}.")
