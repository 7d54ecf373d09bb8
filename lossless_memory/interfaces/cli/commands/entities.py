"""Commands about who and what the records name."""

from collections.abc import Sequence
from typing import Any

import click

from lossless_memory import Entity, Graph, Relation
from lossless_memory.interfaces.cli import options, render_records, terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, hint, say


@command("Finding")
@click.argument("query", required=False)
@click.option("--match", type=click.Choice(["part", "prefix", "exact"]), default="part")
@click.option("--type", help="Only speaker, name, identifier, path, or a type that a model gave.")
@click.option("--extract", is_flag=True, help="First have a model find types and relations.")
@options.page(30)
def entities(session: Session, query: str | None, extract: bool, **filters: Any) -> None:
    """List the people and things that are named most."""
    memory = session.open()
    if extract:
        with terminal.progress("Extracting") as progress:
            read = memory.extract_entities(progress=progress)
        hint(f"The model read {count(read, 'new record')}.")
    session.answer(memory.entities(query, **filters), _show_entities)


@command("Finding")
@options.period
@click.option("--limit", default=20, show_default=True, help="The most to show.")
def topics(session: Session, **filters: Any) -> None:
    """List what was talked about most in a period."""
    session.answer(session.open().topics(**filters), _show_entities)


def _show_entities(found: Sequence[Entity]) -> None:
    rows = [
        ((e.name, "bold"), e.type, e.count, str(e.first_at.date()), str(e.last_at.date()))
        for e in found
    ]
    terminal.table(("entity", "type", "mentions", "first", "last"), rows)
    hint("`entity NAME` shows the mentions." if found else "No entity was found.")


@command("Finding")
@click.argument("name")
@options.page(10)
def entity(session: Session, name: str, limit: int, offset: int) -> None:
    """Show one entity, with its relations and mentions."""
    found = session.open().entity(name, limit=limit, offset=offset)
    session.answer(found, _show_entity)
    if offset + limit < found.count and not session.json:
        hint(f"\nGo on with --offset {offset + limit}.")


def _show_entity(found: Entity) -> None:
    aliases = f", also called {terminal.some(found.aliases)}" if found.aliases else ""
    say((found.name, "bold"), f" ({found.type}{aliases}): {count(found.count, 'mention')}")
    _show_relations(found.relations)
    for record in found.mentions:
        start = record.text.find(found.name)
        marked = [(start, start + len(found.name))] if start >= 0 else []
        say()
        say(*render_records.heading(record))
        say(*render_records.excerpt(record.text, marked, 160), indent=2)


@command("Finding")
@click.argument("name")
@click.option("--depth", default=1, show_default=True, help="How many links to follow, up to 3.")
@click.option("--limit", default=20, show_default=True, help="The most entities to reach.")
def graph(session: Session, name: str, **reach: int) -> None:
    """Show the links between an entity and those around it."""
    session.answer(session.open().graph(name, **reach), _show_graph)


def _show_graph(found: Graph) -> None:
    say((found.entities[0].name, "bold"), f" leads to {count(len(found.entities) - 1, 'entity')}.")
    _show_relations(found.relations)
    if found.truncated:
        hint("There are more. Raise --limit.")


def _show_relations(relations: Sequence[Relation]) -> None:
    for each in relations:
        say(each.subject, (f" {each.predicate} ", "dim"), each.object, indent=2)
