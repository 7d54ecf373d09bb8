"""Which messages belong together: a statement and its change, or a line of play and its opening.

These are guesses. They decide what is shown beside what, and never that something is untrue.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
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
from lossless_memory.text.classifier.vectors import SCALE

NONE = -1
MAY_OPEN_PLAY = 0.15

_LEAST_LOG_ODDS = -3.5
_NEXT_TURN_LOG_ODDS = -2.5
_MARGIN = 2.0  # A message changes its best match, and those that are this near to it.
_MOST_EARLIER, _MOST_LATER, _MOST_TRIED = 3, 2, 4
_SHORTLIST = 32
# For the shortlist, in the units of a product of vectors.
_CHANGE_BONUS, _ABOVE_ZERO, _ABOVE_ALL = 0.25 * SCALE**2, 2 * SCALE**2, 8 * SCALE**2
_PAIRS_AT_ONCE, _ROWS_AT_ONCE = 800_000, 64
_ROW_BITS = 32
_LEAST_CHANCE = 0.25  # Of lasting, for a message that changes another.
_TERSE = 4  # Content words.
_MOST_UPDATED = 16  # After more new messages than this, starting afresh is quicker.
_OPENS_PLAY = 0.6
# A turn with this chance of a label is worth showing beside so many of the next turns.
_HINTS = (("play", 0.4, 2), ("scene", MAY_OPEN_PLAY, 4))
_PLAY_TURNS = 10  # Play is taken to be over after this many turns that do not look like it,
_PLAY_PAUSE = 2 * 3600 * 10**6  # or after a pause of this many microseconds.

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Scores = dict[int, float]
"""Rows with their log odds, the likeliest first."""

_Thread = tuple[int, int, int, int]
"""A conversation's last row, its time, its play's opening, and the turns since any play."""
_NO_THREAD = NONE, 0, NONE, 0


class Companions(NamedTuple):
    """The `seq` of the messages without which one would mislead, each oldest first."""

    earlier: tuple[int, ...]
    """What it refers to, if it is a terse change, or the turn that shows it may be play."""
    later: tuple[int, ...]
    """What became of it."""


def companions(view: View, seqs: Iterable[int]) -> dict[int, Companions]:
    """Return the companions of each of these rows that is a user's message and has any."""
    links, found = Links.of(view), {}
    known = links.sketches["seq"]
    rows = {seq: links.row_of(seq) for seq in seqs if links.row_of(seq) != NONE}
    links.look_ahead(rows.values())
    for seq, row in rows.items():
        sides = (links.leans_on(row), links.later(row))
        if any(sides):
            found[seq] = Companions(*(tuple(known[side].tolist()) for side in sides))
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
        self._rows: dict[int, int] = {}
        self._threads: dict[int, _Thread] = {}
        self._abandoned: frozenset[int] = frozenset()
        self._earlier: dict[int, dict[int, float]] = {}
        self._later: dict[int, list[int]] = {}
        self._leans_on: dict[int, list[int]] = {}

    @classmethod
    def of(cls, view: View) -> "Links":
        """Return the links among the messages that the view's `StatementIndex` has read."""
        links, gone = view.attach(cls, cls), abandoned(view)
        sketches, known = StatementIndex.of(view).sketches, len(links.sketches)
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
            self.look_ahead([row])
        return self._later[row]

    def look_ahead(self, rows: Iterable[int]) -> None:
        """Find the links of many rows together, which is far quicker than one by one."""
        new = [row for row in rows if row not in self._later]
        tried = {row: list(scores)[:_MOST_TRIED] for row, scores in self._scores(new, forward=True)}
        changing = (row for row in new if self.sketches["change"][row] >= LIKELY)
        self._look_back(chain(changing, *tried.values()))
        for row, others in tried.items():
            chosen = [other for other in others if row in self._earlier[other]]
            self._later[row] = self._oldest_first(chosen[:_MOST_LATER])

    def leans_on(self, row: int) -> list[int]:
        """Return what says whose words a message has, or what it changes without naming it."""
        if row not in self._leans_on:
            self._leans_on[row] = self._find_leans_on(row)
        return self._leans_on[row]

    def _find_leans_on(self, row: int) -> list[int]:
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

    def _changed_by(self, row: int) -> dict[int, float]:
        self._look_back([row])
        return self._earlier[row]

    def _look_back(self, rows: Iterable[int]) -> None:
        """Find the earlier messages that each of these may change."""
        new = [row for row in set(rows) if row not in self._earlier]
        for row, scores in self._scores(new, forward=False):
            least = max(scores.values(), default=0) - _MARGIN
            best = islice(scores.items(), _MOST_EARLIER)
            self._earlier[row] = {other: odds for other, odds in best if odds >= least}

    def _scores(self, rows: Sequence[int], *, forward: bool) -> Iterator[tuple[int, Scores]]:
        """Yield each row with the later or the earlier rows that may pair with it."""
        size = min(_PAIRS_AT_ONCE // max(len(self.at), 1) + 1, _ROWS_AT_ONCE)
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            yield from zip(batch, self._score_batch(np.array(batch), forward=forward), strict=True)

    def _score_batch(self, rows: Rows, *, forward: bool) -> list[Scores]:
        others, allowed = self._shortlists(rows, forward=forward)
        first, second = (rows[:, None], others) if forward else (others, rows[:, None])
        earlier, later = self.sketches.take(first), self.sketches.take(second)
        adjacent = self._previous[second] == first
        odds = changes.log_odds(earlier, later, adjacent)
        # A change with no better match is about the turn before it, whatever words they share.
        follows = adjacent & (later["change"] >= LIKELY)
        odds[follows] = np.maximum(odds[follows], _NEXT_TURN_LOG_ODDS)
        owners, places = np.nonzero(allowed & (odds >= _LEAST_LOG_ODDS))
        others, odds = others[owners, places], odds[owners, places]
        found: list[Scores] = [{} for _ in rows]
        for n in np.lexsort((-others, -odds.round(3))).tolist():
            found[owners[n]][int(others[n])] = float(odds[n])
        return found

    def _shortlists(self, rows: Rows, *, forward: bool) -> tuple[Rows, Mask]:
        """Return the rows that are most like each of these, and which of them may pair with it."""
        column, place = rows[:, None], self._place_in_time
        vectors = self.sketches["vector"][rows]
        likeness = np.asarray(numkong.dots_packed(vectors, self._vectors)) + _ABOVE_ZERO
        if forward:
            allowed = (place > place[column]) & (self._may_change & self.active)
            likeness += self._bonus
            likeness[self._previous == column] = _ABOVE_ALL
        else:
            allowed = (place < place[column]) & self.active & self._may_change[column]
            following = np.flatnonzero(self._previous[rows] != NONE)
            likeness[following, self._previous[rows[following]]] = _ABOVE_ALL
        allowed &= self._speakers == self._speakers[column]
        likeness *= allowed
        # With its row in the low bits each value is unique. Among equals, a partition is slow.
        keys = likeness.astype(np.int64)
        keys <<= _ROW_BITS
        keys |= np.arange(len(place))
        count = min(_SHORTLIST, len(place))
        keys.partition(-count, axis=1)
        best = keys[:, -count:] % 2**_ROW_BITS
        return best, allowed[np.arange(len(rows))[:, None], best]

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
        self._vectors = numkong.dots_pack(np.ascontiguousarray(sketches["vector"]), dtype="int8")
        self._place_in_time = self.at.argsort(kind="stable").argsort(kind="stable").astype(np.int32)
        self._speakers = sketches["speaker"].copy()
        self._terse = (sketches["change"] >= LIKELY) & (sketches["terms"][:, _TERSE] == 0)
        self._bonus = (sketches["change"] * _CHANGE_BONUS).astype(np.int32)
        self._may_change = (sketches["chance"] >= _LEAST_CHANCE) & (self.opening == NONE)
        if len(new) > _MOST_UPDATED or not in_order:
            self._earlier, self._later, self._leans_on = {}, {}, {}
        elif self._later:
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
