"""Commands that find records and read them."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import click

from lossless_memory import InvalidInput, Match, Memory, Recall, Record
from lossless_memory.adapter import ID_PATTERN
from lossless_memory.interfaces.cli import options, render_records, terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.lookup import given, page_of, pick_conversation
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, hint, say

_EXCERPT_CHARS = 320
_PAGE_CHARS = 20_000


@command("Finding")
@click.argument("query", nargs=-1, required=True)
@click.option("-k", "--limit", "k", default=10, show_default=True, help="The most hits to show.")
@click.option("--min-score", default=0.0, help="Leave out hits below this score, from 0 to 1.")
@click.option("--budget", type=int, help="The most tokens that the hits may take.")
@click.option("--deep", is_flag=True, help="Search harder, and more slowly.")
@click.option("--mode", type=click.Choice(["hybrid", "full_text", "semantic"]), default="hybrid")
@options.role
@options.conversation
@options.kinds
@options.tags
@options.where
@options.period
@options.as_of
def recall(session: Session, query: Sequence[str], **filters: Any) -> None:
    """Find what answers a question, by words and by meaning."""
    memories = session.open_each()
    with terminal.progress("Searching"):  # The first reads the others.
        found = memories[0].recall(" ".join(query), **given(memories, filters))
    session.answer(found, lambda _: _show_hits(found, name_scopes=bool(session.reads)))
    terminal.warn_of(found.errors)


def _show_hits(found: Recall, *, name_scopes: bool) -> None:
    for hit in found:
        marks = (*hit.flags, f"in {hit.scope}") if name_scopes else hit.flags
        say((f"{hit.score:.2f}  ", "green"), *render_records.heading(hit.record, marks))
        say(*render_records.excerpt(hit.text, hit.highlights, _EXCERPT_CHARS), indent=6)
        say()
    tried = ", ".join(f"{name} {outcome}" for name, outcome in found.attempted.items())
    hint(f"{count(len(found), 'hit')}, best score {found.best_score:.2f} ({tried}).")
    for suggestion in found.suggestions:
        hint(suggestion)


@command("Finding")
@click.argument("pattern")
@click.option("-E", "--regex", is_flag=True, help="Read PATTERN as a regular expression.")
@click.option("-i", "--ignore-case", is_flag=True, help="Match upper and lower case alike.")
@options.role
@click.option("--limit", type=click.IntRange(1), help="The most records to show.  [default: all]")
@options.conversation
@options.kinds
@options.where
@options.period
def grep(session: Session, pattern: str, limit: int | None, **filters: Any) -> None:
    """List every record that holds an exact text or pattern."""
    memories = session.open_with_shared()
    filters = given(memories, filters)
    if "conversation" in filters:
        memories = [each for each in memories if filters["conversation"] in each.conversations()]
    found = (match for each in memories for match in each.grep(pattern, **filters))
    matches = list(islice(found, limit))
    session.answer(matches, _show_matches)


def _show_matches(matches: Sequence[Match]) -> None:
    for match in matches:
        say(*render_records.heading(match.record))
        say(*render_records.excerpt(match.record.text, match.spans, _EXCERPT_CHARS // 2), indent=2)
        say()
    found = f"Found in {count(len(matches), 'record')}."
    hint(found if matches else "No record holds that. Try -i, or `recall` to search by meaning.")


@command("Finding")
@click.argument("id")
@click.option("-e", "--expand", is_flag=True, help="Show the original messages under the record.")
@click.option("-p", "--page", default=1, type=click.IntRange(1), help="Which page of a long text.")
@click.option("--all", "whole", is_flag=True, help="Show all pages at once.")
def show(session: Session, id: str, expand: bool, page: int, whole: bool) -> None:
    """Read a record, the originals under it, or a conversation.

    ID is a record's id, as in msg_01234567890123, the id that a message came with, or a
    conversation's. With --json there are no pages, and each message has its `raw` form.
    """
    memories = session.open_each()
    found = _look_up(memories, id)
    if isinstance(found, Record) and expand:
        found = memories[0].expand(found.id)
    shown = [found] if isinstance(found, Record) else found
    session.answer(found, lambda _: _show_page(shown, page, whole))
    if isinstance(found, Record) and found.sources and not session.json:
        hint(f"\nFrom {count(len(found.sources), 'record')}. --expand shows the originals.")


def _look_up(memories: Sequence[Memory], id: str) -> Record | Sequence[Record]:
    if re.fullmatch(ID_PATTERN, id):
        return memories[0].get(id)
    chats = [memory.conversation(name) for memory in memories for name in memory.conversations()]
    if all(chat.id != id for chat in chats):
        said = [each for chat in chats for each in chat.messages() if each.external_id == id]
        if len(said) > 1:
            return said
        if said or not any(chat.id.startswith(id) for chat in chats):
            return memories[0].get(said[0].id if said else id)
    return pick_conversation(memories, id).messages()


def _show_page(found: Sequence[Record], page: int, whole: bool) -> None:
    if not found:
        hint("No message lies under this record.")
    pages = [[(record, record.text) for record in found]]
    pages = pages if whole else list(render_records.pages(found, _PAGE_CHARS))
    if page > len(pages):
        raise InvalidInput(f"There is no page {page:,}: the last is --page {len(pages)}.")
    render_records.show_all(pages[page - 1])
    if page < len(pages):
        hint(f"\nPage {page} of {len(pages)}. Go on with --page {page + 1}, or see --all.")


@command("Finding")
@options.kinds
@options.period
@options.page(20)
def activity(session: Session, **filters: Any) -> None:
    """List what happened lately, newest first."""
    found = page_of(session.open_with_shared(), Memory.activity, reverse=True, **filters)
    session.answer(found, _show_activity)


def _show_activity(found: Sequence[Record]) -> None:
    render_records.show_all((record, terminal.one_line(record.text, 160)) for record in found)
    if not found:
        hint("Nothing was found.")
