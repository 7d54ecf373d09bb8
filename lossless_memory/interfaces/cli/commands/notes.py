"""Commands for notes and their history."""

from collections.abc import Sequence
from typing import Any

import click

from lossless_memory import Memory, Note, ProfileEntry
from lossless_memory.adapter import pick_statement
from lossless_memory.interfaces.cli import options, render_records, terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.lookup import page_of
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import hint, say


@command("Notes")
@click.argument("text")
@click.option("--kind", default="fact", show_default=True, help="Or preference, goal, event...")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="A label. Repeatable.")
@click.option(
    "--source", "sources", metavar="ID", multiple=True, help="A record it came from. Repeatable."
)
@options.at
@click.option("--expires", "expires_at", metavar="TIME", help="When it stops being true.")
@click.option("--pin/--unpin", "pinned", default=None, help="Put it in every context.")
@click.option("--key", help="A name for the note. A new text under it supersedes the old.")
def remember(session: Session, text: str, **details: Any) -> None:
    """Keep a note. The same text again gives the same note."""

    def keep(memory: Memory) -> Note:
        return memory.remember(text, **details)

    session.answer(keep(session.open_or_create(keep)), render_records.show)


@command("Notes")
@click.option("--kind", "kinds", metavar="KIND", multiple=True, help="Only this kind. Repeatable.")
@options.tags
@options.where
@options.period
@options.as_of
@click.option("--all", "include_retired", is_flag=True, help="Add the superseded and expired.")
@options.page(None)
def notes(session: Session, **filters: Any) -> None:
    """List the notes that are current, or were at some time."""
    session.answer(page_of(session.open_with_shared(), Memory.notes, **filters), _show_notes)


def _show_notes(found: Sequence[Note]) -> None:
    render_records.show_all((note, note.text) for note in found)
    if not found:
        hint("No notes. `remember` adds one, and --all shows the superseded and expired too.")


@command("Notes")
@click.option("--budget", type=int, metavar="TOKENS", help="Only the most important that fit.")
def profile(session: Session, budget: int | None) -> None:
    """Show what holds about the user: their traits, preferences and instructions."""
    session.answer(session.open().profile(budget=budget), _show_profile)


def _show_profile(entries: Sequence[ProfileEntry]) -> None:
    rows = [((e.id, "cyan"), str(e.at.date()), " ".join(str(e).split())) for e in entries]
    terminal.table((), rows)
    if not entries:
        hint("The profile is empty. `remember TEXT --kind preference` adds to it.")


@command("Notes")
@click.argument("id")
@click.option("--by", metavar="ID", help="The note that replaces it, if any.")
@click.option("--statement", metavar="WORDS", help="Which one, if a message holds several.")
@options.reason
@options.at
def supersede(
    session: Session, id: str, by: str | None, statement: str | None, **details: Any
) -> None:
    """Retire a note, or a statement of the profile. It stays in the history."""
    memory = session.open_holder(id)
    event = memory.supersede(pick_statement(memory, id, statement), by, **details)
    done = f"Superseded {id} by {by}." if by else f"Superseded {id}."
    session.answer(event, lambda _: say(done, (f" `reinstate {event.id}` undoes this.", "dim")))


@command("Notes")
@click.argument("id")
@options.at
def reinstate(session: Session, id: str, at: str | None) -> None:
    """Make a superseded note current again."""
    event = session.open_holder(id).restore(id, at=at)
    session.answer(event, lambda _: say(f"{id} is current again."))


@command("Notes")
@click.argument("ids", nargs=-1, required=True)
@click.option("-t", "--text", required=True, help="The note that replaces them.")
@click.option("--kind", default="lesson", show_default=True, help="The new note's kind.")
@options.reason
@options.at
def consolidate(session: Session, ids: Sequence[str], text: str, **details: Any) -> None:
    """Replace several notes by one that names them as its sources."""
    note = session.open_holder(ids[0]).consolidate(ids, text, **details)
    session.answer(note, render_records.show)


@command("Notes")
@click.argument("id")
def provenance(session: Session, id: str) -> None:
    """Show where a record came from, and what became of it."""
    session.answer(session.open().provenance(id), lambda found: terminal.tree(str(found)))
