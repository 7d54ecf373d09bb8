"""Forgetting: tombstones first, so that nothing is served again, then the bytes on disk."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from itertools import takewhile
from typing import Any, TypeAlias

import attrs

from lossless_memory.errors import InvalidInput, StoreBusy, StoreError
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records import types_with
from lossless_memory.journal.records.base import Record, Trait
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.journal import Purge, Tombstone
from lossless_memory.journal.view import View
from lossless_memory.messages.validate import SYSTEM_ROLES
from lossless_memory.protocols import FORGOTTEN
from lossless_memory.text import times, validation

Select: TypeAlias = Callable[[View], Iterable[str]]

_PERMANENT = {FORGOTTEN, *types_with(Trait.PERMANENT)}
_UNDERIVED = {*_PERMANENT, *types_with(Trait.SOURCELESS)}
_OUT_OF_REACH = (
    "Exports: files that were written earlier. Export again to update a folder.",
    "Backups, snapshots and other copies of the store, and disk blocks that are free but not yet "
    "overwritten.",
    "Whatever was sent to a model or embedding provider, or handed to your program.",
    "Records that say the same without naming these as sources. Find them with recall and grep.",
    "Tombstones keep ids and the links between them, types and times, and for a message its role, "
    "its conversation's id, the caller's id and a 32-bit salted fingerprint.",
)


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

    def _with_echoes(self, ids: Iterable[str]) -> "Receipt":
        erased = set(self.ids)
        return attrs.evolve(self, echoes=tuple(id for id in ids if id not in erased))

    def __str__(self) -> str:
        erased = ", ".join(f"{type}: {count:,}" for type, count in self.counts.items())
        title = f"{'Would forget' if self.dry_run else 'Forgot'} {erased or 'nothing'}."
        if self.echoes:
            title += "\nThese seem to repeat it, and stay until you forget them: "
            title += " ".join(self.echoes)
        return "\n".join([title, "Out of reach:", *(f"- {line}" for line in self.out_of_reach)])


def forget(
    journal: Journal, select: Select, *, swept: bool = False, dry_run: bool = False
) -> Receipt:
    """Erase the records that `select` names, and all that derives from them.

    An id that is forgotten already is passed over, so a call that was cut short can be repeated.
    """
    return _erase(journal, lambda view: _cascade(view, select(view)), swept, dry_run)


def forget_scope(journal: Journal, *, dry_run: bool = False) -> Receipt:
    """Erase all the content of the scope."""
    return _erase(
        journal, lambda view: list(view.seqs(*set(view.types) - _PERMANENT)), True, dry_run
    )


def older_than(view: View, moment: datetime) -> list[str]:
    """Return the ids of the messages, notes and sources whose time is before `moment`."""
    limit = times.to_micros(moment)
    return [view.ids[seq] for seq in view.seqs(*types_with(Trait.CONTENT)) if view.at[seq] < limit]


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


def _erase(
    journal: Journal, choose: Callable[[View], list[int]], swept: bool, dry_run: bool
) -> Receipt:
    def plan(view: View) -> list[Tombstone]:
        seqs, now = choose(view), journal.now()
        return [
            # The row's type, since a record of a later version decodes as "unknown".
            Tombstone(target=r.id, was=view.types[seq], remains=_remains(r, swept), at=now)
            for seq, r in zip(seqs, view.records(seqs), strict=True)
        ]

    if dry_run:
        with journal.read(fresh=True) as view:
            erased = {view.ids[seq]: view.types[seq] for seq in choose(view)}
    else:
        erased = {tombstone.target: tombstone.was for tombstone in journal.commit(plan)}
        resume(journal)
    kept_by_store: Iterable[str] = getattr(journal.store, "keeps_after_purge", ())
    return Receipt(
        ids=tuple(erased),
        counts=dict(Counter(erased.values())),
        dry_run=bool(dry_run),
        out_of_reach=(*_OUT_OF_REACH, *kept_by_store),
    )


def _remains(record: Record, swept: bool) -> Mapping[str, Any]:
    """A system prompt's tombstone also says how it went, since a swept one may be stored again."""
    is_prompt = isinstance(record, Message) and record.role in SYSTEM_ROLES
    return {**record._tombstone_fields(), **({"swept": swept} if is_prompt else {})}


def _cascade(view: View, ids: Iterable[str]) -> list[int]:
    """Return, in order, the `seq` of these records and of all that derive from them."""
    queue = [id for id in ids if _is_erasable(view, id)]
    derived = defaultdict(list)
    for record in view.records(view.seqs(*set(view.types) - _UNDERIVED)) if queue else ():
        for origin in _origins(record):
            derived[origin].append(record.id)
    for id in queue:
        queue.extend(derived.pop(id, ()))
    return sorted({view.seq(id) for id in queue})


def _is_erasable(view: View, id: str) -> bool:
    if view.find(validation.text(id, "An id")) in view.erased:
        return False
    if view.types[view.seq(id)] in _PERMANENT:
        raise InvalidInput(
            f"The record {id} is the journal's own bookkeeping. It holds no content, and has to "
            "stay: leave it out."
        )
    return True


def _origins(record: Record) -> Iterable[str]:
    """Return the ids of all that the record's author saw."""
    if isinstance(record, Summary):
        return filter(None, (*record.sources, *record.background, record.replaces))
    return record.sources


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
