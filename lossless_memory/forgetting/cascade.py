"""What a forget takes along: all that derives from its records, unless it stands on its own."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from itertools import chain
from typing import TypeAlias, TypeGuard

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.facts.status import Facts
from lossless_memory.forgetting.split_words import with_split_words
from lossless_memory.journal.records import CONTENT_TYPES, types_with
from lossless_memory.journal.records.base import Record, Trait
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.notes import Amendment, Note, Repeat, Supersession
from lossless_memory.journal.view import View
from lossless_memory.protocols import FORGOTTEN
from lossless_memory.text import sameness, times, validation

_PERMANENT = {FORGOTTEN, *types_with(Trait.PERMANENT)}
_UNDERIVED = {*_PERMANENT, *types_with(Trait.SOURCELESS)}
# Earlier releases gave a corrected note no sources, and only this reason says what it is.
_CORRECTION = "Corrected in the viewer"

Quoted: TypeAlias = Mapping[str, Collection[str]]
"""The records that each stored result of our tools quotes. It derives from them."""


@attrs.frozen(kw_only=True)
class Selection:
    """What one forget does."""

    seqs: list[int]
    """The rows to erase, in order."""
    swept: bool = False
    """Whether they were chosen by conversation, age or scope, and not one by one."""
    restored: tuple[str, ...] = ()
    """The notes that hold again, as the note that they were merged into goes."""
    related: tuple[str, ...] = ()
    """Records that stay, though they are linked to one that goes."""


def named(view: View, ids: Iterable[str], quoted: Quoted, *, swept: bool = False) -> Selection:
    """Select these records, and what derives from them. One forgotten already is passed over."""
    erasable = [id for id in ids if _is_erasable(view, id)]
    if not erasable:
        return Selection(seqs=[])
    # Whoever names a note means the fact itself, so nothing that derives from it is spared.
    said = [id for id in erasable if view.types[view.seq(id)] == Message.type]
    certain = set(erasable).difference(said)
    return _Lineage(view, quoted, None).select(certain, with_split_words(view, said), swept=swept)


def older_than(view: View, moment: datetime, quoted: Quoted) -> Selection:
    """Select the messages, notes and sources from before `moment`, and what derives from them."""
    limit = times.to_micros(moment)
    old = [view.ids[seq] for seq in view.seqs(*CONTENT_TYPES) if view.at[seq] < limit]
    if not old:
        return Selection(seqs=[])
    return _Lineage(view, quoted, moment).select((), with_split_words(view, old), swept=True)


def everything(view: View) -> Selection:
    """Select all the content of the scope."""
    return Selection(seqs=list(view.seqs(*set(view.types) - _PERMANENT)), swept=True)


def _is_erasable(view: View, id: str) -> bool:
    if view.find(validation.text(id, "An id")) in view.erased:
        return False
    if view.types[view.seq(id)] in _PERMANENT:
        raise InvalidInput(
            f"The record {id} is the journal's own bookkeeping. It holds no content, and has to "
            "stay: leave it out."
        )
    return True


class _Lineage:
    """Which records derive from which. Repeats from before `oldest` no longer count."""

    def __init__(self, view: View, quoted: Quoted, oldest: datetime | None) -> None:
        self._view = view
        self._derived: defaultdict[str, list[str]] = defaultdict(list)
        self._repeats: defaultdict[str, list[set[str]]] = defaultdict(list)
        """For each note or source, the origins of each time that it was stored again."""
        self._orphans: list[str] = []
        """The notes that outlived a source, and stand only on their repeats."""
        self._corrected: dict[str, tuple[str, ...]] = {}
        """The sources that each corrected note should have taken over."""
        for result, ids in quoted.items():
            if result in view:
                for id in ids:
                    self._derived[id].append(result)
        types = (set(view.types) - _UNDERIVED) | {Repeat.type}
        for record in view.records(view.seqs(*types)):
            for origin in _origins(record):
                self._derived[origin].append(record.id)
            if isinstance(record, Note) and not all(id in view for id in record.sources):
                self._orphans.append(record.id)
            elif isinstance(record, Supersession):
                self._follow_correction(record)
            elif _is_repeat(record) and (not oldest or record.at >= oldest):
                self._repeats[record.target].append(set(record.origins))

    def select(
        self, certain: Collection[str], others: Collection[str], *, swept: bool
    ) -> Selection:
        """Select `certain` with all that derives from them, and `others` but for what stands."""
        doomed = self._reach(certain, spared=())
        roots, spared = [*others, *self._orphans], set[str]()
        while True:  # Sparing one record may leave the repeat of another standing.
            reached = self._reach(roots, spared) - doomed
            gone = doomed | reached
            # A note of a message that is forgotten by id needs another source or a pin to stay.
            meant = set() if swept else self._reach(others, spared)
            standing = {id for id in reached if self._stands(id, gone, needs_pin=id in meant)}
            if not standing:
                break
            spared |= standing
        seqs = sorted(map(self._view.seq, gone))
        restored = self._merged_into(reached, gone)
        # An orphan that stands has to do with this forget only if one of its repeats falls.
        untouched = {id for id in self._orphans if gone.isdisjoint(chain(*self._repeats[id]))}
        related = (*sorted(spared - untouched, key=self._view.seq), *restored)
        return Selection(seqs=seqs, swept=swept, restored=restored, related=related)

    def _reach(self, roots: Iterable[str], spared: Collection[str]) -> set[str]:
        reached, waiting = set[str](), list(roots)
        while waiting:
            id = waiting.pop()
            if id not in reached and id not in spared:
                reached.add(id)
                waiting += self._derived.get(id, ())
        return reached

    def _stands(self, id: str, gone: set[str], *, needs_pin: bool) -> bool:
        """Tell whether a record was stored again: from records that all stay, or by hand."""
        by_hand_counts = not needs_pin or Facts(self._view).is_pinned(id)
        for origins in self._repeats.get(id, ()):
            all_stay = origins.isdisjoint(gone) and all(each in self._view for each in origins)
            if all_stay and (origins or by_hand_counts):
                return True
        return False

    def _merged_into(self, erased: set[str], gone: set[str]) -> tuple[str, ...]:
        """Return the notes that stay, and were retired only because an erased one said the same."""
        view, facts = self._view, Facts(self._view)
        found = []
        for id in erased:
            staying = [each for each in facts.replaced_by(id) if each not in gone and each in view]
            if not staying:
                continue
            is_superseded = facts.status(id) == "superseded"
            if is_superseded and not _is_merge(view, id, facts.replacement(id), gone):
                continue  # What they said has been retired or replaced since.
            found += [other for other in staying if _is_merge(view, other, id, gone)]
        return tuple(sorted(found, key=view.seq))

    def _follow_correction(self, event: Supersession) -> None:
        if event.reason == _CORRECTION and event.by and not self._view.get(event.by).sources:
            old = self._view.get(event.target)
            self._corrected[event.by] = old.sources or self._corrected.get(old.id, ())
            for origin in self._corrected[event.by]:
                self._derived[origin].append(event.by)


def _is_repeat(record: Record) -> TypeGuard[Repeat | Amendment]:
    return isinstance(record, Repeat) or (isinstance(record, Amendment) and not record.in_profile)


def _is_merge(view: View, old: str, new: str | None, gone: set[str]) -> bool:
    """Tell whether a record that goes took another's place by including it, or saying the same."""
    if new is None or new not in gone:
        return False
    merged, included = view.get(new), view.get(old)
    if not isinstance(included, Note):
        return False
    same = sameness.ignoring_style(merged.text) == sameness.ignoring_style(included.text)
    return same or old in merged.sources


def _origins(record: Record) -> Iterable[str]:
    """Return the ids of all that the record's author saw."""
    if isinstance(record, Summary):
        return filter(None, (*record.sources, *record.background, record.replaces))
    return record.sources
