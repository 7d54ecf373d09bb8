"""Which messages belong together: a statement and its change, or a line of play and its opening.

These are guesses. They decide what is shown beside what, and never that something is untrue.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from lossless_memory.facts.abandoned import abandoned
from lossless_memory.facts.statements import changes
from lossless_memory.facts.statements.index import StatementIndex
from lossless_memory.facts.statements.reading import LIKELY
from lossless_memory.facts.statements.sketch import SKETCH, Sketches
from lossless_memory.journal.view import View
from lossless_memory.protocols import Store
from lossless_memory.text.classifier.vectors import DIMENSIONS, SCALE

NONE = -1
MAY_OPEN_PLAY = 0.15

_LEAST_LOG_ODDS = -3.5
_NEXT_TURN_LOG_ODDS = -2.5
_MARGIN = 2.0  # A message changes its best match, and those that are this near to it.
_MOST_EARLIER, _MOST_LATER, _MOST_TRIED = 3, 2, 4
_SHORTLIST = 32
_CHANGE_BONUS = 0.25 * SCALE**2  # For the shortlist, in the units of a product of vectors.
_LEAST_CHANCE = 0.25  # Of lasting, for a message that changes another.
_TERSE = 4  # Content words.
_MOST_UPDATED = 16  # After more new messages than this, starting afresh is quicker.
_OPENS_PLAY = 0.6
# A turn with this chance of a label is worth showing beside so many of the next turns.
_HINTS = (("play", 0.4, 2), ("scene", MAY_OPEN_PLAY, 4))
_PLAY_TURNS = 10  # Play is taken to be over after this many turns that do not look like it,
_PLAY_PAUSE = 2 * 3600 * 10**6  # or after a pause of this many microseconds.

Rows = NDArray[np.intp]


class Companions(NamedTuple):
    """The `seq` of the messages without which one would mislead, each oldest first."""

    earlier: tuple[int, ...]
    """What it refers to, if it is a terse change, or the turn that shows it may be play."""
    later: tuple[int, ...]
    """What became of it."""


def companions(store: Store, view: View, seqs: Iterable[int]) -> dict[int, Companions]:
    """Return the companions of each of these rows that is a user's message and has any."""
    links, found = Links.of(store, view), {}
    known = links.sketches["seq"]
    for seq in seqs:
        row = links.row_of(seq)
        if row != NONE:
            sides = (links.leans_on(row), links.later(row))
            if any(sides):
                found[seq] = Companions(*(tuple(known[rows].tolist()) for rows in sides))
    return found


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
        self._vectors = np.zeros((0, DIMENSIONS), np.int8)
        self._rows: dict[int, int] = {}
        self._threads: dict[int, _Thread] = {}
        self._abandoned: frozenset[int] = frozenset()
        self._earlier: dict[int, dict[int, float]] = {}
        self._later: dict[int, list[int]] = {}

    @classmethod
    def of(cls, store: Store, view: View) -> "Links":
        links, gone = view.attach(cls, cls), abandoned(view)
        sketches, known = StatementIndex.of(store, view).sketches, len(links.sketches)
        if known and links.row_of(int(sketches["seq"][known - 1])) != known - 1:
            links._reset()  # Older messages were read late.
        if gone is not links._abandoned:
            if not links._rows.keys().isdisjoint(gone ^ links._abandoned):
                links._reset()
            links._abandoned = gone
        if len(sketches) > len(links.sketches):
            links._extend(view, sketches)
        return links

    def row_of(self, seq: int) -> int:
        return self._rows.get(seq, NONE)

    def later(self, row: int) -> list[int]:
        """Return the likeliest messages to say what became of this one, oldest first."""
        if row not in self._later:
            candidates = islice(self._scores(row, forward=True), _MOST_TRIED)
            chosen = (other for other in candidates if row in self._changed_by(other))
            best = islice(chosen, _MOST_LATER)
            self._later[row] = sorted(best, key=lambda other: (self.at[other], other))
        return self._later[row]

    def leans_on(self, row: int) -> list[int]:
        """Return what says whose words a message has, or what it changes without naming it."""
        if self.opening[row] != NONE:
            return [int(self.opening[row])]
        found = []
        if self.sketches["change"][row] >= LIKELY:
            best = list(self._changed_by(row))[:1]
            if self.is_terse_change(row) or best == [self._previous[row]]:
                found += best
        # It may go on with a recent turn's draft, exercise or supposition.
        for label, least, turns in _HINTS:
            recent = islice(self._turns_before(row), turns)
            found += [turn for turn in recent if self.sketches[label][turn] >= least]
        return sorted(set(found), key=lambda other: (self.at[other], other))

    def _turns_before(self, row: int) -> Iterator[int]:
        """Yield a conversation's earlier turns, back to the last that ended a role-play."""
        while self._previous[row] != NONE and self.sketches["end"][row] < LIKELY:
            row = int(self._previous[row])
            yield row

    def is_terse_change(self, row: int) -> bool:
        return bool(self._terse[row])

    def _changed_by(self, row: int) -> dict[int, float]:
        if row not in self._earlier:
            scored = list(self._scores(row, forward=False).items())[:_MOST_EARLIER]
            self._earlier[row] = {n: odds for n, odds in scored if odds >= scored[0][1] - _MARGIN}
        return self._earlier[row]

    def _scores(self, row: int, *, forward: bool) -> dict[int, float]:
        """Return the later or the earlier rows that may pair with this one, the likeliest first."""
        adjacent = self._previous == row if forward else np.zeros(len(self.at), bool)
        if not forward and self._previous[row] != NONE:
            adjacent[self._previous[row]] = True
        rows = self._shortlist(row, adjacent, forward=forward)
        if not len(rows):
            return {}
        one, many = self.sketches[row : row + 1], self.sketches[rows]
        pair = (one, many) if forward else (many, one)
        odds = changes.log_odds(*pair, adjacent[rows])
        # A change with no better match is about the turn before it, whatever words they share.
        follows = adjacent[rows] & (pair[1]["change"] >= LIKELY)
        odds[follows] = np.maximum(odds[follows], _NEXT_TURN_LOG_ODDS)
        order = np.lexsort((-rows, -odds.round(3)))
        order = order[odds[order] >= _LEAST_LOG_ODDS]
        return dict(zip(rows[order].tolist(), odds[order].tolist(), strict=True))

    def _shortlist(self, row: int, adjacent: NDArray[np.bool_], *, forward: bool) -> Rows:
        after = self.at > self.at[row]
        after[row:] |= self.at[row:] == self.at[row]
        allowed = after & self._may_change if forward else ~after & self._may_change[row]
        allowed &= self.active & (self._speakers == self._speakers[row])
        allowed[row] = False
        rows = np.flatnonzero(allowed)
        if len(rows) <= _SHORTLIST:
            return rows
        products = numkong.cdist(self._vectors[row : row + 1], self._vectors, metric="dot")
        likeness = np.asarray(products)[0] + (self._bonus if forward else 0)
        likeness[adjacent] = np.inf
        return rows[np.argpartition(likeness[rows], -_SHORTLIST)[-_SHORTLIST:]]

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
        self._vectors = np.concatenate([self._vectors, new["vector"]])
        self._speakers = sketches["speaker"].copy()
        self._terse = (sketches["change"] >= LIKELY) & (sketches["terms"][:, _TERSE] == 0)
        self._bonus = sketches["change"] * _CHANGE_BONUS
        self._may_change = (sketches["chance"] >= _LEAST_CHANCE) & (self.opening == NONE)
        if len(new) > _MOST_UPDATED or not in_order:
            self._earlier, self._later = {}, {}
        elif self._later:
            for row in range(first, len(sketches)):
                for earlier in self._changed_by(row):
                    self._later.pop(earlier, None)

    def _follow_threads(
        self, first: int, at: list[int], active: list[bool]
    ) -> tuple[list[int], list[int]]:
        """Return each new row's previous turn, and the opening of its play."""
        previous, opening = [], []
        columns = self.sketches[first:][["conversation", "scene", "play", "end"]].tolist()
        for n, (conversation, scene, play, end) in enumerate(columns):
            before = self._threads.get(conversation, _NO_THREAD)
            over = end >= LIKELY or at[n] - before.at > _PLAY_PAUSE or before.plain >= _PLAY_TURNS
            opened_by = NONE if over else before.opening
            previous.append(before.row)
            opening.append(opened_by)
            if opened_by == NONE and scene >= _OPENS_PLAY:
                opened_by = first + n
            if active[n]:
                plain = 0 if play >= LIKELY else before.plain + 1
                self._threads[conversation] = _Thread(first + n, at[n], opened_by, plain)
        return previous, opening


class _Thread(NamedTuple):
    """Where a conversation stands. `plain` counts the turns since one that looked like play."""

    row: int
    at: int
    opening: int
    plain: int


_NO_THREAD = _Thread(NONE, 0, NONE, 0)
