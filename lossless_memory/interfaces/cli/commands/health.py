"""Commands about the store as a whole."""

from collections.abc import Sequence

import attrs
import click

from lossless_memory import Diagnosis, LosslessMemoryError, Status
from lossless_memory.adapter import ScopeSize, scope_size
from lossless_memory.interfaces.cli import terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, hint, say, when
from lossless_memory.interfaces.coding_agents.pending import PendingFiles


@command("Store")
def status(session: Session) -> None:
    """Count what the scope holds, and what is still to do."""
    memory = session.open()
    figures = memory.status()
    session.answer(figures, _show_status)
    others = [name for name in memory.scopes() if name != figures.scope]
    if others and not session.json:
        hint(f"Other scopes: {terminal.some(others)}. Choose one with --scope.")


def _show_status(figures: Status) -> None:
    summaries = f"{figures.summaries:,}"
    if figures.summaries:
        summaries += f" in {count(figures.depth, 'level')}, compressing {figures.compression:.1f}x"
    pending = ", ".join(f"{what}: {n:,}" for what, n in figures.pending.items() if n)
    rows: dict[str, str | int] = {
        "scope": figures.scope,
        "conversations": figures.conversations,
        "messages": figures.messages,
        "summaries": summaries,
        "notes": figures.notes,
        "sources": figures.sources,
        "forgotten": figures.forgotten,
        "embedder": figures.embedder or "none",
        "pending": pending or "nothing",
    }
    if dreams := figures.jobs.get("dream"):
        tokens = dreams.input_tokens + dreams.output_tokens
        rows["dreams"] = f"{count(dreams.calls, 'call')}, {count(tokens, 'token')}"
    rows["unread by dream"] = figures.unread
    terminal.table((), [((label, "dim"), value) for label, value in rows.items()])
    if figures.models:
        say()
    terminal.table(
        ("model", "calls", "failed", "tokens in", "tokens out"),
        [
            (model, used.calls, used.failures, used.input_tokens, used.output_tokens)
            for model, used in figures.models.items()
        ],
    )


@command("Store")
def scopes(session: Session) -> None:
    """List the store's scopes, with their sizes."""
    store, sizes = session.open_store(), []
    wanted = session.scopes
    names = [name for name in store.scopes() if wanted is None or name in wanted]
    with terminal.progress("Counting") as progress:
        for name in names:
            sizes.append(scope_size(store, name))
            progress(len(sizes), len(names))
    session.answer(sizes, _show_sizes)


def _show_sizes(sizes: Sequence[ScopeSize]) -> None:
    rows = [
        ((s.scope, "cyan"), s.messages, s.notes, s.rows, s.bytes, when(s.last_write)) for s in sizes
    ]
    terminal.table(("scope", "messages", "notes", "rows", "bytes", "last write"), rows)
    if not sizes:
        hint("No scope was found. A scope begins with its first write.")


@command("Store")
@click.option("--repair", is_flag=True, help="Finish purges, redo marked summaries and indexes.")
def doctor(session: Session, repair: bool) -> None:
    """Check the scope, the models' set-up and the coding agents' hooks.

    Exits with 1 if a problem remains.
    """
    of_hooks = PendingFiles(session.location()).problems()
    try:
        memories = session.open_each()
    except LosslessMemoryError as error:
        for problem in of_hooks:
            error.add_note(problem)
        raise
    with terminal.progress("Repairing" if repair else "Checking"):
        found = [memory.doctor(repair=repair) for memory in memories]
    problems = [problem for each in found for problem in each.problems]
    repaired = [done for each in found for done in each.repaired]
    diagnosis = attrs.evolve(found[0], problems=(*problems, *of_hooks), repaired=tuple(repaired))
    session.answer(diagnosis, _show_diagnosis)
    if not diagnosis.ok:
        click.get_current_context().exit(1)


def _show_diagnosis(diagnosis: Diagnosis) -> None:
    rows = [(("repaired", "green"), done) for done in diagnosis.repaired]
    terminal.table((), rows + [(("problem", "red"), problem) for problem in diagnosis.problems])
    if diagnosis.ok:
        say(("No problems found.", "green"))
