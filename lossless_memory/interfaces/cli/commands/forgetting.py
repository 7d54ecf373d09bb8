"""The command that erases."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeAlias

import attrs
import click

from lossless_memory import Memory, NotFound, Receipt, StoreError
from lossless_memory.adapter import times
from lossless_memory.interfaces.cli import options, terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.lookup import holder_of, pick_conversation
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, say

_Eraser: TypeAlias = Callable[..., Receipt]

_MOST_PREVIEWED = 10
_AGE = re.compile(r"\s*[0-9]+ ?[A-Za-z]+\s*")


@command("Notes")
@click.argument("ids", nargs=-1)
@click.option("-c", "--conversation", metavar="ID", help="Forget a conversation, named in full.")
@click.option("--all", "everything", is_flag=True, help="Forget everything in the scope.")
@click.option("--before", metavar="TIME", help="Forget all older than a time, or an age like 90d.")
@click.option("--all-scopes", is_flag=True, help="With --before: do so in every scope.")
@click.option(
    "--except",
    "spared",
    metavar="NAME",
    multiple=True,
    help="With --all-scopes: spare this scope. Repeatable.",
)
@click.option("--echoes", is_flag=True, help="With ids: also forget what repeats their words.")
@options.dry_run
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def forget(
    session: Session,
    ids: Sequence[str],
    conversation: str | None,
    everything: bool,
    before: str | None,
    all_scopes: bool,
    spared: Sequence[str],
    echoes: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Erase records for good, with all that derives from them.

    In a terminal it shows what would go, and asks.
    """
    if [bool(ids), conversation is not None, everything, before is not None].count(True) != 1:
        raise click.UsageError(
            "Name what to forget: either ids, --conversation, --before or --all."
        )
    if (echoes and not ids) or (spared and not all_scopes):
        raise click.UsageError("--echoes goes with ids, and --except goes with --all-scopes.")
    moment = None if before is None else _moment(before)
    if all_scopes:
        if moment is None or session.scopes is not None:
            raise click.UsageError("--all-scopes goes with --before, and without --scope.")
        _forget_in_all_scopes(session, moment, spared, dry_run=dry_run, yes=yes)
        return
    ask = not (yes or dry_run)
    if ask and everything and (session.json or not sys.stdin.isatty()):
        raise click.UsageError("This erases the whole scope. Add --yes to go ahead.")
    memories = session.open_each()
    _warn_of_unknown_scope(session, memories[0])
    if everything:
        erasers: list[_Eraser] = [each.forget_scope for each in memories]
    else:
        erasers = _erasers(memories, ids, conversation, before=moment, echoes=echoes)
    if ask and sys.stdin.isatty() and not session.json:
        plan = _together([erase(dry_run=True) for erase in erasers])
        if plan.ids:
            _show_receipt(memories[0], plan)
            if not click.confirm("This cannot be undone. Go ahead?", err=True):
                raise click.ClickException("Nothing was forgotten.")
    with terminal.progress("Forgetting"):
        receipt = _together([erase(dry_run=dry_run) for erase in erasers])
    session.answer(receipt, partial(_show_receipt, memories[0]))


def _warn_of_unknown_scope(session: Session, memory: Memory) -> None:
    if session.scope is not None and session.scope not in memory.scopes():
        terminal.warn(f"The store has no scope {session.scope!r}. Check its spelling.")


def _erasers(
    memories: Sequence[Memory], ids: Sequence[str], conversation: str | None, **how: Any
) -> list[_Eraser]:
    """Return a call for each memory that holds any of what is to go.

    The first gets what none holds, so that it is refused before anything goes.
    """
    if conversation is not None:
        holders = [each for each in memories if conversation in each.conversations()] or memories
        return [pick_conversation([each], conversation, exact=True).forget for each in holders]
    shares = [(each, [id for id in ids if holder_of(memories, id) is each]) for each in memories]
    return [partial(each.forget, *held, **how) for each, held in shares if held or not ids]


def _together(receipts: Sequence[Receipt]) -> Receipt:
    return attrs.evolve(
        receipts[0],
        ids=tuple(id for each in receipts for id in each.ids),
        counts=dict(sum((Counter(each.counts) for each in receipts), Counter[str]())),
        echoes=tuple(id for each in receipts for id in each.echoes),
        related=tuple(id for each in receipts for id in each.related),
    )


def _moment(before: str) -> datetime:
    """Read a time, or an age, which is counted back from now."""
    if not _AGE.fullmatch(before):
        return times.to_utc(before, "--before")
    age, now = times.duration(before), times.now()
    if age is None:
        raise click.UsageError("An age is in hours, days, weeks or years: 12h, 90d, 6w or 2y.")
    return now - min(age, now - datetime.min.replace(tzinfo=UTC))


def _forget_in_all_scopes(
    session: Session, moment: datetime, spared: Sequence[str], *, dry_run: bool, yes: bool
) -> None:
    if not (yes or dry_run):
        raise click.UsageError("This erases in every scope. See --dry-run first, then add --yes.")
    memory = session.open()
    names = memory.scopes()
    for name in spared:
        if name not in names:  # A misspelt name would leave the scope that was meant unspared.
            raise NotFound(f"There is no scope {name!r} to spare. `scopes` lists them all.")
    names = [name for name in names if name not in spared]
    receipts: dict[str, Receipt] = {}
    with terminal.progress("Forgetting") as progress:
        for name in names:
            try:
                receipts[name] = memory.scope(name).forget(before=moment, dry_run=dry_run)
            except StoreError as error:  # One busy or damaged scope must not shield the rest.
                terminal.warn(f"The scope {name!r} failed: {error}")
            progress(len(receipts), len(names))
    session.answer(receipts, partial(_show_receipts, dry_run))
    failed = len(names) - len(receipts)
    if failed:
        raise click.ClickException(f"{count(failed, 'scope')} failed. Run the command again.")


def _show_receipts(dry_run: bool, receipts: Mapping[str, Receipt]) -> None:
    touched = {name: receipt for name, receipt in receipts.items() if receipt.ids}
    records = count(sum(len(receipt.ids) for receipt in touched.values()), "record")
    scopes = f"{len(touched):,} of {count(len(receipts), 'scope')}"
    say((f"{'Would forget' if dry_run else 'Forgot'} {records} in {scopes}.", "bold"))
    terminal.table((), [((name, "cyan"), _counted(receipt)) for name, receipt in touched.items()])
    if touched and not dry_run:
        _show_out_of_reach(next(iter(touched.values())))


def _counted(receipt: Receipt) -> str:
    return ", ".join(count(n, kind.replace("_", " ")) for kind, n in receipt.counts.items())


def _show_out_of_reach(receipt: Receipt) -> None:
    say("Out of its reach:")
    terminal.table((), [("-", line) for line in receipt.out_of_reach])


def _show_receipt(memory: Memory, receipt: Receipt) -> None:
    went = _counted(receipt)
    say((f"{'Would forget' if receipt.dry_run else 'Forgot'} {went or 'nothing'}.", "bold"))
    if receipt.dry_run:
        _preview(memory, receipt.ids)
    elif receipt.ids:
        _show_out_of_reach(receipt)
    if receipt.echoes:
        remedy = "Add --echoes to take them too" if receipt.dry_run else "Forget them by their ids"
        say((f"These seem to repeat it, and stay. {remedy}:", "bold"))
        _preview(memory, receipt.echoes)
    if receipt.related:
        say(("These are close to it, and stay. Forget them by their ids:", "bold"))
        _preview(memory, receipt.related)


def _preview(memory: Memory, ids: Sequence[str]) -> None:
    records = map(memory.get, ids[:_MOST_PREVIEWED])
    rows = [((r.id, "cyan"), terminal.one_line(r.text, 100) or f"({r.type})") for r in records]
    terminal.table((), rows, clip=True)
    if len(ids) > _MOST_PREVIEWED:
        say(f"… and {len(ids) - _MOST_PREVIEWED:,} more, which --json lists.")
