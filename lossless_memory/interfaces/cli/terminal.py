"""Writing for people. All text passes through `safe`, and none is ever read as markup."""

from __future__ import annotations

import os
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import TYPE_CHECKING, TypeAlias

import click

from lossless_memory.adapter import well_formed

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Span: TypeAlias = str | tuple[str, str]
"""Plain text, or text and its style."""

# Controls move the cursor and start escapes; the bidirectional overrides reorder a line.
_UNSAFE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_WIDEST = 110


def safe(text: str) -> str:
    """Spell out the characters that a terminal would obey."""
    printable = well_formed(text).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], printable)


def one_line(text: str, most: int) -> str:
    flat = " ".join(text[: most * 20].split())
    return flat if len(flat) <= most and len(text) <= most * 20 else f"{flat[:most].rstrip()}…"


def count(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def some(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def when(moment: datetime | None) -> str:
    return f"{moment:%Y-%m-%d %H:%M}" if moment else ""


def say(*spans: Span, indent: int = 0) -> None:
    """Print a paragraph, wrapped for a terminal and as it is for a pipe."""
    if not sys.stdout.isatty():
        plain = safe("".join(span if isinstance(span, str) else span[0] for span in spans))
        click.echo(" " * indent + plain.replace("\n", "\n" + " " * indent))
        return
    console = _console()
    for line in _text(spans).wrap(console, _width() - indent):
        line.rstrip()
        line.pad_left(indent)
        console.print(line, soft_wrap=True)


def tree(text: str) -> None:
    """Print a drawn tree, whose branches a terminal's own wrapping would break."""
    for line in safe(text).splitlines():
        branch = line[: len(line) - len(line.lstrip("├└│─ "))]
        if sys.stdout.isatty():
            below = branch.translate(str.maketrans("├└─", "│  ")) + "  "
            line = textwrap.fill(line, _width(), subsequent_indent=below)
        click.echo(line)


def hint(text: str) -> None:
    """Tell the user something that is no part of the result."""
    _to_stderr(text, "dim")


def warn(text: str) -> None:
    _warnings().append(text)
    _to_stderr(f"Warning: {text}", "yellow")


def warn_of(errors: Mapping[str, str]) -> None:
    """Report the models or retrievers that failed, though the command did not."""
    for name, cause in errors.items():
        if not any(cause in warning for warning in _warnings()):  # The library may have logged it.
            warn(f"{name} failed: {cause}")


def error(text: str) -> None:
    _to_stderr(f"Error: {text}", "red")


def table(
    headers: Sequence[str], rows: Iterable[Sequence[Span | int]], *, clip: bool = False
) -> None:
    """Print columns, with numbers to the right. The last one wraps, or with `clip` is cut."""
    from rich.table import Table

    cells = list(rows)
    if not cells:
        return
    grid = Table(box=None, pad_edge=False, show_header=bool(headers), header_style="dim")
    for n, first in enumerate(cells[0]):
        numeric = bool(headers) and isinstance(first, int)
        title = headers[n] if headers else ""
        grid.add_column(title, justify="right" if numeric else "left", overflow="fold")
    if clip:
        grid.expand = sys.stdout.isatty()
        grid.columns[-1].ratio, grid.columns[-1].no_wrap = 1, True
        grid.columns[-1].overflow = "ellipsis"
    for row in cells:
        grid.add_row(*(_text([f"{cell:,}" if isinstance(cell, int) else cell]) for cell in row))
    console = _console()
    if not console.is_terminal:
        console.width = 10_000
    with console.capture() as captured:
        console.print(grid)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show a bar on stderr while the block runs, if someone is watching."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress as bars

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        console=_console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(safe(one_line(label, 40)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _warnings() -> list[str]:
    context = click.get_current_context(silent=True)
    warning: list[str] = context.meta.setdefault("warnings", []) if context else []
    return warning


def _width() -> int:
    return max(30, min(shutil.get_terminal_size().columns, _WIDEST))


def _to_stderr(text: str, style: str) -> None:
    if sys.stderr.isatty() and not os.environ.get("NO_COLOR"):
        _console(stderr=True).print(_text([(text, style)]), soft_wrap=True)
    else:
        click.echo(safe(text), err=True)


def _text(spans: Iterable[Span]) -> Text:
    from rich.text import Text

    pairs = ((span, "") if isinstance(span, str) else span for span in spans)
    return Text.assemble(*((safe(text), style) for text, style in pairs))


def _console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
