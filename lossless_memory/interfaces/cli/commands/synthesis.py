"""Commands that take documents in, and derive knowledge from the journal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from lossless_memory import Dream, Export, LosslessMemoryError, Source, Synthesis
from lossless_memory.interfaces.cli import options, render_records, terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.lookup import given
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, hint, say


@command("Knowledge")
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-t", "--text", help="A text, in place of files.")
@click.option("-d", "--description", help="What it holds. An image, a sound or a scan needs one.")
def memorize(
    session: Session, files: Sequence[Path], text: str | None, description: str | None
) -> None:
    """Store files or a text as sources for recall.

    A file's new content supersedes its old.
    """
    if bool(files) == (text is not None):
        raise click.UsageError("Name what to memorize: either files or --text.")
    things: Sequence[Path | str] = files if text is None else [text]
    memory = session.open_or_create(lambda m: m.memorize(things[0], description=description))
    stored: list[Source] = []
    with terminal.progress("Memorizing") as progress:
        for thing in things:
            try:
                stored.append(memory.memorize(thing, description=description))
            except LosslessMemoryError as error:
                if stored:
                    error.add_note(f"Stored before {thing}: {count(len(stored), 'file')}.")
                raise
            progress(len(stored), len(things))
    session.answer(stored, _show_sources)


def _show_sources(sources: Sequence[Source]) -> None:
    render_records.show_all((s, terminal.one_line(s.description or s.text, 160)) for s in sources)


@command("Knowledge")
@click.argument("question", required=False)
@click.option("--period", help='As in "today", "last week" or "last 6 hours".')
@click.option("--timezone", help="Where days begin. By default, recall.timezone.")
@options.period
@click.option("--around", metavar="ID", help="The hours around this record.")
@click.option("--hours", type=float, help="How many, on either side.  [default: 12]")
@click.option("-q", "--query", help="The records that are nearest to this.")
@options.conversation
def synthesize(session: Session, **window: Any) -> None:
    """Have a model sum up a period or answer a question."""
    memory = session.open()
    with terminal.progress("Synthesizing"):
        written = memory.synthesize(**given([memory], window))
    session.answer(written, _show_synthesis)
    terminal.warn_of(written.errors)


def _show_synthesis(written: Synthesis) -> None:
    say(written.text)
    how = "cached" if written.cached else f"{written.seconds:.1f} s"
    sources = count(len(written.sources), "record")
    hint(f"\n{written.id}: by {written.model} from {sources} ({how}).")


@command("Knowledge")
@options.dry_run
def dream(session: Session, dry_run: bool) -> None:
    """Draw notes from new messages, and merge or retire old notes.

    Nothing is forgotten. Without a model it only merges notes that are safely the same. Exits with
    1 if a stage failed.
    """
    memory = session.open()
    with terminal.progress("Dreaming") as progress:
        report = memory.dream(dry_run=dry_run, progress=progress)
    session.answer(report, _show_dream)
    if not report.ok:
        failures = " ".join(f"{stage} failed: {why}" for stage, why in report.errors.items())
        raise click.ClickException(f"The dream is unfinished; run it again. {failures}")


def _show_dream(report: Dream) -> None:
    for change in report.changes:
        replaces = f"  replaces {terminal.some(change.replaces)}" if change.replaces else ""
        say((change.action, "bold"), "  ", (change.id, "cyan"), (replaces, "dim"))
        say(change.text, indent=2)
    for why in report.skipped:
        hint(f"Skipped {why}")
    made = f"{'would make' if report.dry_run else 'made'} {count(len(report.changes), 'change')}"
    say(f"Read {count(report.read, 'message')}, and {made}.")
    if report.unread and report.ok:
        hint(f"Still unread: {count(report.unread, 'message')}. That takes a model in llm.chain.")


@command("Knowledge")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--synthesize", is_flag=True, help="Have a model write MEMORY.md and the skills.")
@click.option("--force", is_flag=True, help="Overwrite files that were edited by hand.")
def export(session: Session, folder: Path, **how: bool) -> None:
    """Write the current notes to a folder as Markdown files.

    Only what changed is written. Exits with 1 if a file had to be left alone.
    """
    memory = session.open()
    with terminal.progress("Exporting") as progress:
        report = memory.export(folder, progress=progress, **how)
    session.answer(report, _show_export)
    if not report.ok:
        raise click.ClickException(f"{count(len(report.conflicts), 'file')} had to be left alone.")


def _show_export(report: Export) -> None:
    rows = [(("written", "green"), path) for path in report.written]
    rows += [(("removed", "red"), path) for path in report.removed]
    rows += [(("kept", "yellow"), f"{path}: {why}") for path, why in report.conflicts.items()]
    terminal.table((), rows)
    changed = f"{len(report.written):,} written, {len(report.removed):,} removed"
    say(f"{report.folder}: {changed}, {len(report.unchanged):,} unchanged.")
