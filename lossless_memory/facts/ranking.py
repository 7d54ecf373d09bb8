"""The order in which notes and statements are worth showing. A guess orders, and never hides."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.facts.links import MAY_OPEN_PLAY, Links
from lossless_memory.facts.notes.state import NoteState
from lossless_memory.facts.retired import Retirements
from lossless_memory.facts.statements.index import StatementIndex
from lossless_memory.facts.statements.pairing import NONE, Mask
from lossless_memory.facts.statements.reading import (
    DOUBT,
    IMPORTANCE,
    LIKELY,
    POSSIBLE,
    Reading,
    Statement,
)
from lossless_memory.facts.statements.sketch import TOPICS
from lossless_memory.facts.status import Facts
from lossless_memory.journal.records.conversation import Branch
from lossless_memory.journal.records.display import with_warning
from lossless_memory.journal.view import View
from lossless_memory.text import times
from lossless_memory.text.sameness import ignoring_style

_NOTE_WEIGHT = IMPORTANCE["rule"]
_PREFERENCES = ("rule", "taste")
_STEPS = 20  # Weights are rounded to this many, and of equals the newer comes first.
_MONTH = 30 * 24 * 3600 * 10**6
_HALF_LIFE = 18  # Months, of a plan's weight.
_READ_AHEAD = 32
_LONG_ENTRY = 400  # Characters.

_Choose = Callable[[int, Reading], Sequence[Statement]]


class Ranking:
    """Ranks a scope's entries as they stand now. Use it once, inside `StatementIndex.read`."""

    def __init__(self, view: View, now: datetime) -> None:
        self._view, self._now = view, now
        self._index = StatementIndex.of(view)
        self._links = Links.of(view)
        self._retirements = Retirements(view, self._now)
        self._seqs = self._links.sketches["seq"]
        self._in_play = self._links.opening != NONE
        self._weights = self._weigh()
        self._visited: set[int] = set()
        self._shown_wordings: set[int] = set()
        self._said: dict[tuple[str | None, str], int] = {}

    def statements(self, chars: float) -> list[ProfileEntry]:
        """Return notes and likely statements, each by itself, until they pass `chars`."""
        sketches = self._links.sketches
        about_health = sketches["topics"][:, TOPICS.index("health")] >= 255 * LIKELY
        likely = (sketches["chance"] >= LIKELY) & (about_health | ~self._in_play)
        shown = likely | (sketches["scene"] >= MAY_OPEN_PLAY)
        return up_to(self._ranked(likely, shown, self._statements), chars)

    def quotes(self, chars: float) -> list[ProfileEntry]:
        """Return notes and possible statements, with the words around them, until `chars`.

        If all that the user typed is within `chars`, the rest of it follows, with no weight.
        """
        possible = self._links.sketches["chance"] >= POSSIBLE
        everything = np.ones_like(possible)
        entries = up_to(self._ranked(possible, everything, self._quotes), chars)
        if self._links.sketches["typed"].sum() <= chars:
            self._weights[:] = 0
            for row in self._by_weight(everything):
                entries += self._with_companions(row, everything, self._rest)
        return entries

    def _weigh(self) -> NDArray[np.float32]:
        sketches, months = self._links.sketches, self._links.at // _MONTH
        # Age counts from the last statement, so that the clock alone never changes a request.
        newest = months[sketches["chance"] >= LIKELY].max(initial=0)
        fresh = 0.5 ** (np.maximum(newest - months, 0) / _HALF_LIFE)
        weights = sketches["durable"] + fresh * (sketches["weight"] - sketches["durable"])
        weights[self._in_play] *= DOUBT
        rounded: NDArray[np.float32] = np.maximum(np.round(weights * _STEPS), 1) / _STEPS
        return rounded

    def _by_weight(self, wanted: Mask) -> Iterator[int]:
        """Yield these rows, the weightiest first, less the repeats of a message that is shown."""
        rows = np.flatnonzero(wanted & self._links.active)
        rows = rows[np.lexsort((rows, self._links.at[rows], self._weights[rows]))[::-1]]
        for start in range(0, len(rows), _READ_AHEAD):
            batch = rows[start : start + _READ_AHEAD]
            wordings = self._links.sketches["wording"][batch].tolist()
            pairs = zip(batch.tolist(), wordings, strict=True)
            new = [(row, wording) for row, wording in pairs if wording not in self._shown_wordings]
            self._read_ahead([row for row, _ in new])
            yield from (row for row, wording in new if wording not in self._shown_wordings)

    def _read_ahead(self, rows: list[int]) -> None:
        """Find the links and the readings of these rows, and of their companions, together."""
        links, found = self._links, set(rows)
        while rows:
            links.look_ahead(rows)
            linked = {each for row in rows for each in links.later(row) + links.leans_on(row)}
            rows = list(linked - found)
            found.update(rows)
        self._index.readings(self._view, self._seqs[sorted(found)].tolist())

    def _ranked(self, wanted: Mask, shown: Mask, choose: _Choose) -> Iterator[ProfileEntry]:
        notes = note_entries(self._view, self._now)
        for row in self._by_weight(wanted):
            if self._weights[row] <= _NOTE_WEIGHT:
                yield from notes
            yield from self._with_companions(row, shown, choose)
        yield from notes

    def _with_companions(self, first: int, shown: Mask, choose: _Choose) -> Iterator[ProfileEntry]:
        """Yield a message's entries after those of all that it needs, and that they need.

        What it leans on comes after it, if it is among the rows that may be `shown`.
        """
        weight = float(self._weights[first])
        stack: list[tuple[int, list[ProfileEntry] | None]] = [(first, None)]
        while stack:
            row, entries = stack.pop()
            if entries is not None:
                yield from entries
            elif row not in self._visited:
                self._visited.add(row)
                needed = self._links.later(row) + self._opening(row)
                entries = self._entries(row, choose, weight, needed)
                if entries:
                    stack += [(other, None) for other in self._links.leans_on(row) if shown[other]]
                stack.append((row, entries))
                stack += [(other, None) for other in needed if entries or row != first]

    def _opening(self, row: int) -> list[int]:
        return [int(self._links.opening[row])] if self._in_play[row] else []

    def _statements(self, seq: int, reading: Reading) -> Sequence[Statement]:
        # With no statement it is here for another's sake, as its change or its play's opening.
        said = reading.statements or [reading.best("scene", *IMPORTANCE)]
        return self._retirements.remaining(seq, reading, said)

    def _quotes(self, seq: int, reading: Reading) -> Sequence[Statement]:
        if self._retirements.touches(seq, reading):
            return self._retirements.remaining(seq, reading, reading.parts)
        return reading.quotes

    def _rest(self, seq: int, reading: Reading) -> Sequence[Statement]:
        return () if self._retirements.touches(seq, reading) else reading.whole

    def _entries(
        self, row: int, choose: _Choose, weight: float, needed: list[int]
    ) -> list[ProfileEntry]:
        view, seq = self._view, int(self._seqs[row])
        reading = self._index.readings(view, [seq])[seq]
        if not self._depends_on_place(row) and not self._retirements.touches(seq, reading):
            self._shown_wordings.add(int(self._links.sketches["wording"][row]))
        entries: dict[str, ProfileEntry] = {}
        for start, end, topic in choose(seq, reading):
            text = reading.text[start:end]
            if text in entries or self._said_later(row, reading.speaker, text):
                continue
            entries[text] = ProfileEntry(
                id=view.ids[seq],
                text=text,
                kind="preference" if topic in _PREFERENCES else "profile",
                at=times.from_micros(view.at[seq]),
                sources=(view.ids[seq],),
                speaker=reading.speaker,
                scope=view.scope,
                start=start,
                conversation=reading.conversation,
                weight=weight,
                seq=seq,
                needs=tuple(view.ids[self._seqs[other]] for other in needed),
            )
        return list(entries.values())

    def _depends_on_place(self, row: int) -> bool:
        """Tell whether the same words would mean something else at another time."""
        return bool(self._in_play[row]) or self._links.is_terse_change(row)

    def _said_later(self, row: int, speaker: str | None, text: str) -> bool:
        """Tell whether the very same words are shown already, from no earlier a time."""
        if self._depends_on_place(row):
            return False
        at, key = self._links.at, (speaker, ignoring_style(text))
        other = self._said.setdefault(key, row)
        return (at[other], other) > (at[row], row)


class CachedQuotes:
    """The last result of `Ranking.quotes`, kept until a record or the time may have changed it."""

    def __init__(self) -> None:
        self._entries: list[ProfileEntry] = []
        self._chars = 0.0
        self._unread = self._head = self._rows = 0
        self._period = range(0)

    def get(self, view: View, now: datetime, chars: float) -> list[ProfileEntry]:
        index = StatementIndex.of(view)
        sketches, unread = index.sketches, index.unread
        new, moment = sketches[self._rows :], times.to_micros(now)
        all_fitted = sketches["typed"][: self._rows].sum() <= chars
        said = len(new) > 0 and (all_fitted or new["chance"].max() >= POSSIBLE)
        written = any(view.seqs(*NoteState.types, Branch.type, after=self._head))
        is_same = (chars, unread) == (self._chars, self._unread) and moment in self._period
        if said or written or not is_same:
            self._entries = Ranking(view, now).quotes(chars)
            self._period = range(moment, Facts(view, now).next_change())
        self._chars, self._unread = chars, unread
        self._head, self._rows = view.head, len(sketches)
        return self._entries


def note_entries(view: View, now: datetime) -> Iterator[ProfileEntry]:
    """Yield the current profile and preference notes, the newest first."""
    for note in Facts(view, now).profile_notes():
        yield ProfileEntry(
            id=note.id,
            text=with_warning(note),
            kind=note.kind,
            at=note.at,
            sources=note.sources,
            scope=view.scope,
            weight=_NOTE_WEIGHT,
            seq=view.seq(note.id),
        )


def up_to(entries: Iterable[ProfileEntry], chars: float) -> list[ProfileEntry]:
    """Take entries until they pass `chars`. A long one may be passed over, so it counts in part."""
    taken, total = [], 0
    for entry in entries:
        taken.append(entry)
        total += min(len(entry.text), _LONG_ENTRY)
        if total > chars:
            break
    return taken
