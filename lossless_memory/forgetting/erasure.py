"""Forgetting: tombstones first, so that nothing is served again, then the bytes on disk."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from itertools import takewhile
from typing import Any, Protocol, runtime_checkable

import attrs

from lossless_memory.errors import StoreBusy, StoreError
from lossless_memory.facts.notes.state import PROFILE_KINDS, NoteState
from lossless_memory.forgetting import retirements
from lossless_memory.forgetting.cascade import Selection
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.journal import Purge, Tombstone
from lossless_memory.journal.records.notes import Amendment, Supersession
from lossless_memory.journal.view import View
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES
from lossless_memory.text import times, validation

_OUT_OF_REACH = (
    "Exports: files that were written earlier. Export again to update a folder.",
    "Backups, snapshots and other copies of the store, and disk blocks that are free but not yet "
    "overwritten.",
    "Whatever was sent to a model or embedding provider, or handed to your program.",
    "Records that say the same without naming these as sources. Find them with recall and grep.",
    "Tombstones keep ids and the links between them, types and times. For a message or an "
    "imported memory they keep the caller's ids, its role, lengths and 32-bit salted fingerprints.",
)


@runtime_checkable
class _KeepsAfterPurge(Protocol):
    """A store whose purge cannot clear every copy, and that says which remain."""

    keeps_after_purge: Iterable[str]


@attrs.frozen(kw_only=True)
class Receipt:
    """What a `forget` removed, or would remove in a dry run, and what it cannot reach."""

    ids: tuple[str, ...] = attrs.field(repr=validation.brief)
    counts: Mapping[str, int] = attrs.field(hash=False)
    """How many records of each type."""
    dry_run: bool
    out_of_reach: tuple[str, ...] = _OUT_OF_REACH
    echoes: tuple[str, ...] = attrs.field(default=(), repr=validation.brief)
    """The ids of records that stay, though they seem to repeat the forgotten words."""
    related: tuple[str, ...] = attrs.field(default=(), repr=validation.brief)
    """The ids of other records that stay: they are close to it, but may hold another fact."""

    def __str__(self) -> str:
        erased = ", ".join(f"{type}: {count:,}" for type, count in self.counts.items())
        title = f"{'Would forget' if self.dry_run else 'Forgot'} {erased or 'nothing'}."
        if self.echoes:
            title += "\nThese seem to repeat it, and stay until you forget them: "
            title += " ".join(self.echoes)
        if self.related:
            title += "\nThese are close to it, and stay: " + " ".join(self.related)
        return "\n".join([title, "Out of reach:", *(f"- {line}" for line in self.out_of_reach)])


def erase(
    journal: Journal, select: Callable[[View], Selection], *, dry_run: bool = False
) -> Receipt:
    """Erase what `select` chooses. It chooses as the commit is made, so no writer slips between.

    A call that was cut short can be repeated.
    """
    receipt: Receipt

    def choose(view: View) -> Selection:
        nonlocal receipt
        selection = select(view)
        store = journal.store
        kept_by_store = store.keeps_after_purge if isinstance(store, _KeepsAfterPurge) else ()
        receipt = Receipt(
            ids=tuple(view.ids[seq] for seq in selection.seqs),
            counts=dict(Counter(view.types[seq] for seq in selection.seqs)),
            dry_run=bool(dry_run),
            out_of_reach=(*_OUT_OF_REACH, *kept_by_store),
            related=selection.related,
        )
        return selection

    if dry_run:
        with journal.read(fresh=True) as view:
            choose(view)
    else:
        journal.commit(lambda view: _records(view, choose(view), journal.now()))
        resume(journal)
    return receipt


def pending(view: View) -> int:
    """Return how many forgotten records may still have bytes in the store's files."""
    return len(_unpurged(view))


def resume(journal: Journal) -> None:
    """Clear from the store's files whatever is forgotten and may still be there."""
    with journal.read() as view:
        unpurged = _unpurged(view)
    if not unpurged:
        return
    try:
        journal.store.purge(journal.scope, sorted(unpurged))
        journal.commit(lambda _: [Purge(through=max(unpurged.values()), at=journal.now())])
    except StoreError as error:
        raise (StoreBusy if isinstance(error, StoreBusy) else StoreError)(
            f"{len(unpurged):,} records are forgotten and no longer served, but their bytes may "
            f"still be in the store's files. Forget them again, or run doctor(repair=True). "
            f"The cause: {error}"
        ) from error


def _records(view: View, selection: Selection, now: datetime) -> list[Record]:
    """Return a tombstone for each selected row, then what keeps the other notes as they were."""
    records: list[Record] = []
    successors: set[str | None] = set()
    for seq, record in zip(selection.seqs, view.records(selection.seqs), strict=True):
        was = view.types[seq]  # Not the record's, since one of a later version is "unknown".
        remains = _remains(record, selection.swept)
        records.append(Tombstone(target=record.id, was=was, remains=remains, at=now))
        if isinstance(record, Supersession):
            successors.add(record.by)
    records += [Supersession(target=id, restored=True, at=now) for id in selection.restored]
    records += retirements.to_keep(view, selection.seqs, now)
    successors.difference_update(view.ids[seq] for seq in selection.seqs)
    state, moment = view.project(NoteState), times.to_micros(now)
    heirs = (
        id
        for id in sorted(filter(None, successors))
        if id in state.entries
        and state.entries[id].kind not in PROFILE_KINDS
        and state.is_in_profile(id, moment)
    )
    return records + [Amendment(target=id, sources=(id,), in_profile=True, at=now) for id in heirs]


def _remains(record: Record, swept: bool) -> Mapping[str, Any]:
    """Return what a tombstone keeps.

    For a system prompt, that includes whether it was `swept`. If so, it may be stored again.
    """
    is_prompt = isinstance(record, Message) and record.role in SYSTEM_ROLES
    return {**record._tombstone_fields(), **({"swept": swept} if is_prompt else {})}


class _Purges:
    types = (Purge.type,)

    def __init__(self) -> None:
        self.through = 0

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Purge):
            self.through = max(self.through, record.through)


def _unpurged(view: View) -> dict[int, int]:
    through = view.project(_Purges).through
    return dict(takewhile(lambda pair: pair[1] > through, reversed(view.erased.items())))
