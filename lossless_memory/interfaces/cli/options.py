"""Options that several commands have."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import click

from lossless_memory.adapter import Where, parse_where
from lossless_memory.errors import InvalidInput

_F = TypeVar("_F", bound=Callable[..., None])


def period(function: _F) -> _F:
    since = click.option("--since", metavar="TIME", help="From this time on, as in 2024-01-19.")
    until = click.option("--until", metavar="TIME", help="Before this time.")
    return since(until(function))


def page(size: int | None) -> Callable[[_F], _F]:
    most = f"The most to show.  [default: {size or 'all'}]"
    limit = click.option("--limit", type=click.IntRange(1), default=size, help=most)
    offset = click.option("--offset", type=click.IntRange(0), default=0, help="How many to skip.")
    return lambda function: limit(offset(function))


role = click.option("--role", help="Only messages of this role, such as user or tool.")
conversation = click.option(
    "-c", "--conversation", metavar="ID", help="Only this conversation; its id's start will do."
)
kinds = click.option(
    "--kind",
    "kinds",
    metavar="KIND",
    multiple=True,
    help="Only message, summary, note, source, or a kind of note. Repeatable.",
)
tags = click.option(
    "--tag", "tags", metavar="TAG", multiple=True, help="Only this tag. Repeatable."
)


def _read_where(_context: click.Context, _option: click.Parameter, texts: Sequence[str]) -> Where:
    try:
        return parse_where(texts)
    except InvalidInput as error:
        raise click.BadParameter(str(error)) from error


where = click.option(
    "--where",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_read_where,
    help="Only with this metadata. Repeat a key for any of its values.",
)
as_of = click.option("--as-of", metavar="TIME", help="Answer as things stood at this time.")
at = click.option("--at", metavar="TIME", help="When it happened.  [default: now]")
reason = click.option("--reason", default="", help="Why, for the record.")
dry_run = click.option("-n", "--dry-run", is_flag=True, help="Show the plan, and change nothing.")


def which_conversation(function: _F) -> _F:
    """Take a conversation as an argument, or with the option that other commands have."""
    option = click.option(
        "-c", "--conversation", metavar="ID", help="Which one, unless the scope has only one."
    )
    return click.argument("name", metavar="[CONVERSATION]", required=False)(option(function))
