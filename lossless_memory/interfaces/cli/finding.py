"""Commands that find records and read them."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

import click

from lossless_memory import InvalidInput, Match, Recall, Record
from lossless_memory.interfaces.cli import options, records, terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.session import Session, given, pick_conversation
from lossless_memory.interfaces.cli.terminal import count, hint, say

_EXCERPT_CHARS = 320
_PAGE_CHARS = 20_000
_RECORD_ID = re.compile(r"[a-z]{3,4}_\d+")


@command("Finding")
@click.argument("query", nargs=-1, required=True)
@click.option("-k", "--limit", "k", default=10, show_default=True, help="The most hits to show.")
@click.option("--min-score", default=0.0, help="Leave out hits below this score, from 0 to 1.")
@click.option("--budget", type=int, help="The most tokens that the hits may take.")
@click.option("--deep", is_flag=True, help="Search harder, and more slowly.")
@options.conversation
@options.kinds
@options.tags
@options.period
@options.as_of
def recall(session: Session, query: Sequence[str], **filters: Any) -> None:
    """Find what answers a question, by words and by meaning."""
    memory = session.open()
    with terminal.progress("Searching"):
        found = memory.recall(" ".join(query), **given(memory, filters))
    session.answer(found, _show_hits)
    terminal.warn_of(found.errors)


def _show_hits(found: Recall) -> None:
    for hit in found:
        say((f"{hit.score:.2f}  ", "green"), *records.heading(hit.record, hit.flags))
        say(*records.excerpt(hit.text, hit.highlights, _EXCERPT_CHARS), indent=6)
        say()
    tried = ", ".join(f"{name} {outcome}" for name, outcome in found.attempted.items())
    hint(f"{count(len(found), 'hit')}, best score {found.best_score:.2f} ({tried}).")
    for suggestion in found.suggestions:
        hint(suggestion)


@command("Finding")
@click.argument("pattern")
@click.option("-E", "--regex", is_flag=True, help="Read PATTERN as a regular expression.")
@click.option("-i", "--ignore-case", is_flag=True, help="Match upper and lower case alike.")
@click.option("--role", help="Only messages of this role, such as user or tool.")
@click.option("--limit", type=click.IntRange(1), help="The most records to show.  [default: all]")
@options.conversation
@options.kinds
@options.period
def grep(session: Session, pattern: str, limit: int | None, **filters: Any) -> None:
    """List every record that holds an exact text or pattern."""
    memory = session.open()
    matches = list(islice(memory.grep(pattern, **given(memory, filters)), limit))
    session.answer(matches, _show_matches)


def _show_matches(matches: Sequence[Match]) -> None:
    for match in matches:
        say(*records.heading(match.record))
        say(*records.excerpt(match.record.text, match.spans, _EXCERPT_CHARS // 2), indent=2)
        say()
    found = f"Found in {count(len(matches), 'record')}."
    hint(found if matches else "No record holds that. Try -i, or `recall` to search by meaning.")


@command("Finding")
@click.argument("id")
@click.option("-e", "--expand", is_flag=True, help="Show the original messages under the record.")
@click.option("-p", "--page", default=1, type=click.IntRange(1), help="Which page of a long text.")
@click.option("--all", "whole", is_flag=True, help="Show all pages at once.")
def show(session: Session, id: str, expand: bool, page: int, whole: bool) -> None:
    """Read a record, the originals under it, or a whole conversation.

    ID is a record's id, as in msg_01234567890123, or a conversation's. With --json there are no
    pages, and each message has its `raw` form.
    """
    memory = session.open()
    found: Sequence[Record]
    if not _RECORD_ID.fullmatch(id) and any(c.startswith(id) for c in memory.conversations()):
        found, single = pick_conversation(memory, id).messages(), False
    else:
        found, single = memory.expand(id) if expand else [memory.get(id)], not expand
    session.answer(found[0] if single else found, lambda _: _show_page(found, page, whole))
    if single and found[0].sources and not session.json:
        hint(f"\nFrom {count(len(found[0].sources), 'record')}. --expand shows the originals.")


def _show_page(found: Sequence[Record], page: int, whole: bool) -> None:
    if not found:
        hint("No message lies under this record.")
    pages = [[(record, record.text) for record in found]]
    pages = pages if whole else list(records.pages(found, _PAGE_CHARS))
    if page > len(pages):
        raise InvalidInput(f"There is no page {page:,}: the last is --page {len(pages)}.")
    records.show_all(pages[page - 1])
    if page < len(pages):
        hint(f"\nPage {page} of {len(pages)}. Go on with --page {page + 1}, or see --all.")
