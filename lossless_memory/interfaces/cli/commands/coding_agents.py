"""Commands that give a coding agent its memory."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import attrs
import click

from lossless_memory import Config, Conflict, Imports, InvalidInput, Memory, Toolset
from lossless_memory.adapter import load_config, without_password
from lossless_memory.errors import LosslessMemoryError, require
from lossless_memory.interfaces.cli import options, terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.commands.importing import embed, show_imported
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, hint, say, some
from lossless_memory.interfaces.coding_agents import project, settings, variables
from lossless_memory.interfaces.coding_agents.capture import Capture
from lossless_memory.interfaces.coding_agents.command import run
from lossless_memory.interfaces.coding_agents.hook import Hook
from lossless_memory.interfaces.coding_agents.hosts import HOSTS
from lossless_memory.interfaces.coding_agents.pending import PendingFiles
from lossless_memory.interfaces.coding_agents.projects import Projects
from lossless_memory.interfaces.coding_agents.registry import Registry

_STORE_WAIT = 5.0  # Seconds that a hook waits for another process to let go of the store.
_VECTORS_WAIT = 0.2  # And for new messages to get their vectors.
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@command("Coding agents")
@click.argument("name", metavar="HOST", type=click.Choice(list(HOSTS)))
@click.option("-y", "--yes", is_flag=True, help="Answer yes to every question.")
@options.dry_run
@click.option("--remove", is_flag=True, help="Take the hooks and the server out again.")
@click.option("--no-import", is_flag=True, help="Leave the host's past logs out.")
@click.option("--no-additions", is_flag=True, help="Add nothing at prompts; keep all the rest.")
def setup(
    session: Session,
    name: str,
    yes: bool,
    dry_run: bool,
    remove: bool,
    no_import: bool,
    no_additions: bool,
) -> None:
    """Give claude-code, codex or gemini a memory of each project.

    Adds hooks and an MCP server to the host's settings, after showing the change, and offers to
    import its past logs. The store is in your data folder, unless --url names one.
    """
    if session.project is not None:
        raise click.UsageError("setup is for all projects. To leave one out, use `exclude`.")
    host = HOSTS[name]
    configured = load_config(session.config).url if session.config else None
    session.url = project.absolute_url(session.url or configured or project.default_url())
    wanted = None
    if not remove:
        require("mcp", extra="mcp")
        _check_url(session.url)
        needed = variables.needed_by(session.settings(), session.url)
        wanted = settings.Setup(_options(session), needed, additions=not no_additions)
    changes = settings.plan(host, wanted)
    session.answer([{"path": c.path, "diff": c.diff} for c in changes], _show_changes)
    if dry_run or (changes and not _agreed("Make this change?", yes, required=True)):
        hint("Nothing was changed.")
        return
    if not remove:
        project.make_data_folder()
        # A store that cannot open fails now, and not in each hook.
        opened = session.open_whole(attrs.evolve(session.settings(), redact=True))
        memory = click.get_current_context().with_resource(opened)
    for change in settings.plan(host, wanted):  # The host may have written its files meanwhile.
        change.apply()
    if remove:
        hint(f"{host.title} no longer uses the memory. What it stored is kept.")
        return
    hint(f"From its next session on, {host.title} remembers, in {session.url}.{host.advice}")
    _fetch_model(session)
    logs = [] if no_import else host.past_logs()
    if logs and _agreed(f"Import {count(len(logs), 'past log')}, with secrets replaced?", yes):
        _import_past_logs(session, memory, logs)


def _check_url(url: str) -> None:
    if without_password(url) != url:
        raise click.ClickException(
            "The URL has a password, which would be in the host's settings and in each hook's "
            "command line. Leave it out, and put it in PGPASSWORD or ~/.pgpass."
        )


def _options(session: Session) -> list[str]:
    config = session.config or os.environ.get("LOSSLESS_MEMORY_CONFIG")
    given = [
        ("--url", session.url),
        ("--config", config and str(Path(config).expanduser().absolute())),
        ("--scope", session.scope),
        *(("--reads", name) for name in session.reads),
    ]
    return [word for option, value in given if value for word in (option, value)]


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


def _import_past_logs(session: Session, memory: Memory, logs: Sequence[Path]) -> None:
    past, imported = Capture(memory, Projects(memory, session.choice)), Imports()
    with terminal.progress("Importing") as progress:
        for done, log in enumerate(logs, 1):
            try:
                stored = past.store(log)
                imported += stored
                imported.skipped += stored.skipped
            except (InvalidInput, Conflict) as error:
                terminal.warn(f"{log} was not imported. {error}")
            progress(done, len(logs))
    if imported and not session.json:
        show_imported(imported)
    remarks = {
        "Passed over, as they hold no conversation": imported.skipped,
        "Left out, as you asked": sorted(past.excluded),
        "Gone, so that only --project with the old path finds their sessions": sorted(past.gone),
    }
    for remark, paths in remarks.items():
        if paths:
            hint(f"{remark}: {some(paths)}.")
    hint(f"They are of {count(len(past.scopes), 'project')}. Ctrl-C is safe from here on.")
    for name in sorted(past.scopes):
        memory.scope(name).lessons()  # It reads them now, as a hook has no time to.
    for name in sorted(past.scopes):
        embed(memory.scope(name))


@command("Coding agents")
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False))
@click.option("--undo", is_flag=True, help="Remember the project again.")
def exclude(session: Session, folder: str | None, undo: bool) -> None:
    """Leave a project out of the coding agents' memory.

    FOLDER is any folder of the project, by default this one, or a folder that holds projects.
    What is stored already stays, until `forget --all --project FOLDER`.
    """
    chosen, registry = project.project_of(folder or session.project or "."), Registry()
    registry.exclude(chosen, excluded=not undo)
    covering = registry.excluded_by(chosen)
    if undo and covering:
        raise click.ClickException(
            f"{chosen.root} is in {covering}, which is left out. Run this on that folder."
        )
    state = "is remembered again" if undo else "is left out: nothing is stored or added there"
    result = {"project": chosen.root, "excluded": not undo}
    session.answer(result, lambda _: say(f"{chosen.root} {state}."))


@command("Coding agents")
@click.argument("name", metavar="HOST")
@click.option("--if-behind", is_flag=True, hidden=True)
def hook(session: Session, name: str, if_behind: bool) -> None:
    """Answer a hook of the host, whose payload is on stdin. `setup` has the host run this."""
    if name not in HOSTS:
        raise click.ClickException(f"HOST must be one of {', '.join(HOSTS)}.")
    session.project = "."  # With a project, the store has a default.
    try:
        url = session.location()
    except LosslessMemoryError:  # The settings are at fault, and opening the store will say so.
        url = session.url or project.default_url()
    with ExitStack() as opened:

        def open_memory() -> Memory:
            return opened.enter_context(session.open_whole(_impatient(session.settings())))

        files = PendingFiles(url)
        answering = Hook(HOSTS[name], files, open_memory, session.choice, if_behind=if_behind)
        code = run(answering, HOSTS[name], sys.stdin.buffer, opened.close)
    click.get_current_context().exit(code)


def serve_project(session: Session, tools_of: Callable[[Memory], Toolset]) -> None:
    """Offer a project's tools over MCP, and answer its host's hooks there too."""
    from lossless_memory.interfaces.coding_agents.server import ProjectServer
    from lossless_memory.interfaces.mcp import serve

    chosen, files = project.project_of(session.project or "."), PendingFiles(session.location())
    with session.open_whole(_impatient(session.settings())) as memory:
        server = ProjectServer(memory, chosen, session.choice, files, tools_of)
        with closing(server):
            serve(server.tools, call=server.call)


def _impatient(config: Config) -> Config:
    store = attrs.evolve(config.store, timeout=min(config.store.timeout, _STORE_WAIT))
    recall = attrs.evolve(config.recall, wait=min(config.recall.wait, _VECTORS_WAIT))
    return attrs.evolve(config, store=store, recall=recall)
