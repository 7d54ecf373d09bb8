"""Which messages belong together: a statement and its change, or a line of play and its opening.

These are guesses. They decide what is shown beside what, and never that something is untrue.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from lossless_memory.facts.abandoned import abandoned
from lossless_memory.facts.statements.index import StatementIndex
from lossless_memory.facts.statements.pairing import NONE, Pairing
from lossless_memory.facts.statements.reading import LIKELY
from lossless_memory.facts.statements.sketch import SKETCH, Sketches
from lossless_memory.journal.view import View

MAY_OPEN_PLAY = 0.15

_MARGIN = 2.0  # In log odds. A message changes its best match, and those that are this near to it.
_MOST_EARLIER, _MOST_LATER, _MOST_TRIED = 3, 2, 4
_TERSE = 4  # Content words.
_MOST_UPDATED = 16  # After more new messages than this, starting afresh is quicker.
_OPENS_PLAY = 0.6
# A turn with this chance of a label is worth showing beside so many of the next turns.
_HINTS = (("play", 0.4, 2), ("scene", MAY_OPEN_PLAY, 4))
_PLAY_TURNS = 10  # Play is taken to be over after this many turns that do not look like it,
_PLAY_PAUSE = 2 * 3600 * 10**6  # or after a pause of this many microseconds.

_Thread = tuple[int, int, int, int]
"""A conversation's last row, its time, its play's opening, and the turns since any play."""
_NO_THREAD = NONE, 0, NONE, 0


class Companions(NamedTuple):
    """The `seq` of the messages without which one would mislead, each oldest first."""

    earlier: tuple[int, ...]
    """What it refers to, if it is a terse change, or the turn that shows it may be play."""
    later: tuple[int, ...]
    """What became of it."""


class Links:
    """The links between a view's messages, found on demand. A message is a row of `sketches`."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self.sketches: Sketches = np.zeros(0, SKETCH)
        self.at = np.zeros(0, np.int64)
        self.active = np.zeros(0, bool)
        """Whether each message is on an active branch."""
        self.opening = np.zeros(0, np.intp)
        """The row that opened the role-play that each is in, or `NONE`."""
        self._previous = np.zeros(0, np.intp)
        self._pairing = Pairing()
        self._rows: dict[int, int] = {}
        self._threads: dict[int, _Thread] = {}
        self._abandoned: frozenset[int] = frozenset()
        self._earlier: dict[int, list[int]] = {}
        self._later: dict[int, list[int]] = {}
        self._leans_on: dict[int, list[int]] = {}

    @classmethod
    def of(cls, view: View) -> "Links":
        """Return the links among the messages that the view's `StatementIndex` has read."""
        links = view.attach(cls, cls)
        sketches, gone = StatementIndex.of(view).sketches, abandoned(view)
        if links._is_outdated(sketches, gone):
            links._reset()
        links._abandoned = gone
        if len(sketches) > len(links.sketches):
            links._extend(view, sketches)
        return links

    def _is_outdated(self, sketches: Sketches, gone: frozenset[int]) -> bool:
        """Tell whether older messages were read late, or known ones left or rejoined a branch."""
        last = len(self.sketches) - 1
        if last >= 0 and self._rows.get(int(sketches["seq"][last])) != last:
            return True
        changed = () if gone is self._abandoned else gone ^ self._abandoned
        return not self._rows.keys().isdisjoint(changed)

    def companions(self, seqs: Iterable[int]) -> dict[int, Companions]:
        """Return the companions of each of these rows that is a user's message and has any."""
        rows = {seq: self._rows[seq] for seq in seqs if seq in self._rows}
        self.look_ahead(rows.values())
        found, seq_of = {}, self.sketches["seq"]
        for seq, row in rows.items():
            sides = self.leans_on(row), self.later(row)
            if any(sides):
                found[seq] = Companions(*(tuple(seq_of[side].tolist()) for side in sides))
        return found

    def later(self, row: int) -> list[int]:
        """Return the likeliest messages to say what became of this one, oldest first."""
        if row not in self._later:
            self.look_ahead([row])
        return self._later[row]

    def look_ahead(self, rows: Iterable[int]) -> None:
        """Find the links of many rows together, which is far quicker than one by one."""
        new = [row for row in rows if row not in self._later]
        if not new:
            return
        scored = self._pairing.scores(new, forward=True)
        tried = {row: list(scores)[:_MOST_TRIED] for row, scores in scored}
        changing = (row for row in new if self.sketches["change"][row] >= LIKELY)
        self._look_back(chain(changing, *tried.values()))
        for row, others in tried.items():
            chosen = [other for other in others if row in self._earlier[other]]
            self._later[row] = self._oldest_first(chosen[:_MOST_LATER])

    def leans_on(self, row: int) -> list[int]:
        """Return what is needed to read a message: its role-play's opening, or what it changes."""
        if row not in self._leans_on:
            self._leans_on[row] = self._find_leans_on(row)
        return self._leans_on[row]

    def _find_leans_on(self, row: int) -> list[int]:
        if self.opening[row] != NONE:
            return [int(self.opening[row])]
        found = []
        if self.sketches["change"][row] >= LIKELY:
            self._look_back([row])
            best = self._earlier[row][:1]
            if self.is_terse_change(row) or best == [self._previous[row]]:
                found += best
        # It may go on with a recent turn's draft, exercise or supposition.
        for label, least, turns in _HINTS:
            recent = islice(self._turns_before(row), turns)
            found += [turn for turn in recent if self.sketches[label][turn] >= least]
        return self._oldest_first(set(found))

    def _oldest_first(self, rows: Iterable[int]) -> list[int]:
        return sorted(rows, key=lambda row: (self.at[row], row))

    def _turns_before(self, row: int) -> Iterator[int]:
        """Yield a conversation's earlier turns, back to the last that ended a role-play."""
        while self._previous[row] != NONE and self.sketches["end"][row] < LIKELY:
            row = int(self._previous[row])
            yield row

    def is_terse_change(self, row: int) -> bool:
        return bool(self._terse[row])

    def _look_back(self, rows: Iterable[int]) -> None:
        """Find the earlier messages that each of these may change."""
        new = [row for row in set(rows) if row not in self._earlier]
        for row, scores in self._pairing.scores(new, forward=False):
            least = max(scores.values(), default=0) - _MARGIN
            best = islice(scores.items(), _MOST_EARLIER)
            self._earlier[row] = [other for other, odds in best if odds >= least]

    def _extend(self, view: View, sketches: Sketches) -> None:
        first = len(self.sketches)
        new = sketches[first:]
        seqs = new["seq"].tolist()
        at = [view.at[seq] for seq in seqs]
        active = [seq not in self._abandoned for seq in seqs]
        in_order = at == sorted(at) and at[0] >= self.at.max(initial=at[0])
        self.sketches = sketches
        self._rows.update(zip(seqs, range(first, len(sketches)), strict=True))
        previous, opening = self._follow_threads(first, at, active)
        self.at = np.append(self.at, at)
        self.active = np.append(self.active, active)
        self.opening = np.append(self.opening, opening)
        self._previous = np.append(self._previous, previous)
        in_play = self.opening != NONE
        self._pairing.update(sketches, self.at, self._previous, self.active, in_play)
        self._terse = (sketches["change"] >= LIKELY) & (sketches["terms"][:, _TERSE] == 0)
        if len(new) > _MOST_UPDATED or not in_order:
            self._earlier, self._later, self._leans_on = {}, {}, {}
        elif self._later:  # Only what the new messages change has to be looked up again.
            self._look_back(range(first, len(sketches)))
            for row in range(first, len(sketches)):
                for earlier in self._earlier[row]:
                    self._later.pop(earlier, None)

    def _follow_threads(
        self, first: int, at: list[int], active: list[bool]
    ) -> tuple[list[int], list[int]]:
        """Return each new row's previous turn, and the opening of its play."""
        previous, opening = [], []
        new = self.sketches[first:]
        columns = (new[name].tolist() for name in ("conversation", "scene", "play", "end"))
        for n, (conversation, scene, play, end) in enumerate(zip(*columns, strict=True)):
            before, before_at, opened_by, plain = self._threads.get(conversation, _NO_THREAD)
            if end >= LIKELY or at[n] - before_at > _PLAY_PAUSE or plain >= _PLAY_TURNS:
                opened_by = NONE
            previous.append(before)
            opening.append(opened_by)
            if opened_by == NONE and scene >= _OPENS_PLAY:
                opened_by = first + n
            if active[n]:
                plain = 0 if play >= LIKELY else plain + 1
                self._threads[conversation] = first + n, at[n], opened_by, plain
        return previous, opening
