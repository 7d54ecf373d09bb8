"""Commands about who and what the records name."""

from collections.abc import Sequence
from typing import Any

import click

from lossless_memory import Entity
from lossless_memory.interfaces.cli import records, terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, hint, say


@command("Finding")
@click.argument("query", required=False)
@click.option("--match", type=click.Choice(["part", "prefix", "exact"]), default="part")
@click.option("--type", help="Only speaker, name, identifier, path, or a type that a model gave.")
@click.option("--limit", default=30, show_default=True, help="The most entities to show.")
@click.option("--offset", default=0, help="How many to skip.")
def entities(session: Session, query: str | None, **filters: Any) -> None:
    """List the people and things that are named most."""
    session.answer(session.open().entities(query, **filters), _show_entities)


def _show_entities(found: Sequence[Entity]) -> None:
    rows = [
        (
            (each.name, "bold"),
            each.type,
            each.count,
            *(str(at.date()) for at in (each.first_at, each.last_at)),
        )
        for each in found
    ]
    terminal.table(("entity", "type", "mentions", "first", "last"), rows)
    hint("`entity NAME` shows the mentions." if found else "No entity was found.")


@command("Finding")
@click.argument("name")
@click.option("--limit", default=10, show_default=True, help="The most mentions to show.")
@click.option("--offset", default=0, help="How many to skip.")
def entity(session: Session, name: str, limit: int, offset: int) -> None:
    """Show one entity, with its relations and mentions."""
    found = session.open().entity(name, limit=limit, offset=offset)
    session.answer(found, _show_entity)
    if offset + limit < found.count and not session.json:
        hint(f"\nGo on with --offset {offset + limit}.")


def _show_entity(found: Entity) -> None:
    aliases = f", also called {terminal.some(found.aliases)}" if found.aliases else ""
    say((found.name, "bold"), f" ({found.type}{aliases}): {count(found.count, 'mention')}")
    for relation in found.relations:
        say(relation.subject, (f" {relation.predicate} ", "dim"), relation.object, indent=2)
    for record in found.mentions:
        start = record.text.find(found.name)
        marked = [(start, start + len(found.name))] if start >= 0 else []
        say()
        say(*records.heading(record))
        say(*records.excerpt(record.text, marked, 160), indent=2)
