"""Remembering, superseding and listing the notes of one scope."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from itertools import islice
from typing import Concatenate, ParamSpec, TypeVar, cast

from lossless_memory.facts.notes import selection
from lossless_memory.facts.notes.changes import NoteChanges, check_pinned
from lossless_memory.facts.notes.state import NoteEntry, NoteState
from lossless_memory.facts.notes.supersession import FOREVER
from lossless_memory.facts.provenance import Provenance, expand, provenance
from lossless_memory.facts.status import Facts
from lossless_memory.journal import by_time
from lossless_memory.journal.filters import Filters, read_filters
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records import types_with
from lossless_memory.journal.records.base import Record, Trait
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.journal.where import Where
from lossless_memory.text import times, validation

_ACTIVITY = types_with(Trait.ACTIVITY)
_DAY = 24 * 3600 * 10**6  # Microseconds.
_LISTABLE = types_with(Trait.ACTIVITY | Trait.LISTABLE)

_P = ParamSpec("_P")
_R = TypeVar("_R", bound=Record)


class Notes:
    """The notes of one scope."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def change(
        self, plan: Callable[Concatenate[NoteChanges, _P], _R], *args: _P.args, **kwargs: _P.kwargs
    ) -> _R:
        """Commit what a method of `NoteChanges` plans, and return its record as stored.

        After a lost race the method runs again, so none of its arguments may be a generator.
        """
        made: list[_R] = []

        def records(view: View) -> list[Record]:
            changes = NoteChanges(view, self._journal.now())
            made.append(plan(changes, *args, **kwargs))
            return changes.records

        self._journal.commit(records)
        return cast(_R, self.get(made[-1].id))

    def notes(
        self,
        *,
        as_of: times.When | None = None,
        kinds: str | Iterable[str] | None = None,
        tags: str | Iterable[str] | None = None,
        since: times.When | None = None,
        until: times.When | None = None,
        pinned: bool | None = None,
        key: str | None = None,
        key_prefix: str | None = None,
        where: Where | None = None,
        include_retired: bool = False,
        newest_first: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Note]:
        """Return the notes that are current, or were at `as_of`, oldest first."""
        filters = read_filters(
            kinds=kinds, tags=tags, since=since, until=until, as_of=as_of, where=where
        )
        wanted, page = _filter(filters, pinned, key_prefix), selection.page(limit, offset)
        with self._journal.read() as view:
            moment = filters.as_of or self._journal.now()
            state, micros = view.project(NoteState), times.to_micros(moment)
            ids: Iterable[str] = state.entries
            if key is not None:
                alive_at = -FOREVER if include_retired else micros
                ids = state.versions(view.key_as_stored(validation.text(key, "key")), alive_at)
            entries = []
            for id in ids:
                entry = state.entries[id]
                is_listed = entry.at <= micros and wanted(entry)
                if is_listed and (include_retired or not state.is_retired(id, micros)):
                    entries.append(entry)
            entries.sort(reverse=bool(newest_first))
            present = Facts(view, moment).notes
            if not filters.where:
                return present(entries[page])
            return list(filter(filters.admits_metadata, present(entries)))[page]

    def activity(
        self,
        *,
        since: times.When | None = None,
        until: times.When | None = None,
        kinds: str | Iterable[str] | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Record]:
        """Return what happened lately, newest first: messages, notes, supersessions and sources."""
        period = selection.period(since, until)
        page = selection.page(validation.integer(limit, "limit"), offset)
        wanted = validation.strings(kinds, "kinds") or _ACTIVITY
        with self._journal.read() as view:
            most = min(page.stop, view.head)  # So many of each kind are enough to fill the page.
            of_kinds = _of_kinds(view, wanted, period)
            seqs = sorted(seq for rows in of_kinds for seq in islice(rows, most))
            seqs.sort(key=view.at.__getitem__)
            records = view.records(seqs[::-1][page])
            return list(map(self._notes_now(view).present, records))

    def activity_by_day(self) -> dict[date, int]:
        with self._journal.read() as view:
            days = Counter(view.at[seq] // _DAY for seq in view.seqs(*_ACTIVITY))
        return {times.from_micros(day * _DAY).date(): days[day] for day in sorted(days)}

    def get(self, id: str) -> Record:
        """Return any record, as it stands now."""
        with self._journal.read() as view:
            return self._notes_now(view).present(view.get(validation.text(id, "An id")))

    def expand(self, id: str) -> list[Message]:
        """Return the original messages under any record, in order."""
        with self._journal.read() as view:
            return expand(view, id)

    def provenance(self, id: str) -> Provenance:
        """Return what a record came from or replaced, and what became of it."""
        with self._journal.read() as view:
            return provenance(view, self._notes_now(view), id)

    def _notes_now(self, view: View) -> Facts:
        return Facts(view, self._journal.now())


def _filter(
    filters: Filters, pinned: bool | None, key_prefix: str | None
) -> Callable[[NoteEntry], bool]:
    period = filters.span()
    check_pinned(pinned)
    if key_prefix is not None:
        validation.text(key_prefix, "key_prefix", blank=True)
    return lambda entry: (
        entry.at in period
        and filters.admits(Note.type, entry.kind, entry.tags)
        and pinned in (None, entry.pinned)
        and (key_prefix is None or (entry.key is not None and entry.key.startswith(key_prefix)))
    )


def _of_kinds(view: View, kinds: tuple[str, ...], period: range) -> Iterator[Iterator[int]]:
    """Yield the rows of each type among `kinds`, and those of the notes whose kind is there."""
    for kind in kinds:
        if kind in _LISTABLE:
            yield by_time.newest_first(view, kind, period)
    if Note.type not in kinds:
        entries = view.project(NoteState).entries
        notes = by_time.newest_first(view, Note.type, period)
        yield (seq for seq in notes if entries[view.ids[seq]].kind in kinds)
