"""The command that takes transcripts in."""

import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import click

from lossless_memory import Imported, Memory, ModelError
from lossless_memory.adapter import import_files
from lossless_memory.interfaces.cli import terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, hint, say

_MOST_LISTED = 10


@command("Conversations", "import")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("-c", "--conversation", metavar="ID", help="Store it all as this one conversation.")
@click.option("--redact", is_flag=True, help="Replace keys, tokens and passwords with a marker.")
def import_(
    session: Session, files: Sequence[Path], conversation: str | None, redact: bool
) -> None:
    """Store transcripts. Importing one again adds only what is new.

    Reads JSON or JSON Lines of providers' messages; the logs of Claude Code, Codex, Gemini CLI,
    OpenCode and OpenClaw; the exports of ChatGPT and claude.ai, zipped or not, and of mem0; and
    ShareGPT data. A folder stands for its JSON files, and - for stdin. A bad file among many is
    reported, and the rest are stored.
    """
    if conversation is not None and (len(files) > 1 or files[0].expanduser().is_dir()):
        raise click.UsageError("--conversation takes one file. Join the files, or leave it out.")

    @cache  # On first use, so that a bad file leaves no trace, not even a new store.
    def memories() -> list[Memory]:
        return session.with_others(session.open_or_create())

    def memory_for(ids: set[str]) -> Memory:
        """A conversation stays in the scope that has it, which knows what of it was forgotten."""
        own, *others = memories()
        holders = (each for each in others if ids & {*each.conversations(forgotten=True)})
        return next(holders, own)

    with terminal.progress("Importing") as progress:
        imported = import_files(
            files,
            memory_for,
            stdin=sys.stdin.buffer,
            conversation=conversation,
            redact=redact,
            progress=progress,
        )
    for memory in memories():
        if session.project is not None:
            memory.lessons()  # It reads them now, as a hook has no time to.
        embed(memory)
    session.answer(imported, show_imported)
    if imported.skipped:
        hint(f"Passed over, as they hold no transcript: {terminal.some(imported.skipped)}.")
    if imported.errors:
        raise click.ClickException(f"{count(len(imported.errors), 'file')} could not be imported.")


def embed(memory: Memory) -> None:
    try:
        with terminal.progress("Making vectors") as progress:
            memory.embed_pending(progress=progress)
    except ModelError as error:  # The import has succeeded, and its words can be searched.
        terminal.warn_of({"The embedder": str(error)})


def show_imported(imported: Sequence[Imported]) -> None:
    chats = [each for each in imported if each.conversation]
    notes = sum(each.notes for each in imported)
    redacted = sum(each.redacted for each in imported)
    if chats:
        _show_conversations(chats)
    if notes:
        added = sum(each.added for each in imported if each.notes)
        say(f"Imported {count(added, 'note')}{_known(notes - added)}")
    if redacted:
        say(f"Replaced {count(redacted, 'secret')} with a marker.")


def _show_conversations(imported: Sequence[Imported]) -> None:
    added = sum(each.added for each in imported)
    known = sum(each.messages for each in imported) - added
    several = len(imported) > 1
    into = count(len(imported), "conversation") if several else (imported[0].conversation, "cyan")
    if added:
        say(f"Imported {count(added, 'message')} into ", into, _known(known))
    else:
        say("Nothing new in ", into, f": {count(known, 'message')} had been imported before.")
    if 1 < len(imported) <= _MOST_LISTED:
        rows = [((each.conversation, "cyan"), each.messages, each.added) for each in imported]
        terminal.table(("conversation", "messages", "new"), rows)


def _known(known: int) -> str:
    return f"; {known:,} had been imported before." if known else "."
