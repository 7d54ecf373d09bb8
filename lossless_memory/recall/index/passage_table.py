"""A scope's passages as numpy columns, with links between neighbouring messages."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from lossless_memory.recall.index.arrays import NO_ROWS, Floats, Ints, Mask, grown, runs
from lossless_memory.recall.index.segment_format import PassageBatch, RecordLabel
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.text import words

MESSAGE, SUMMARY, OTHER = 1, 2, 3
"""The values of `PassageTable.category`."""
EARLIER, BEFORE, OWN, AFTER, LATER = range(5)
"""The columns of `PassageTable.neighbours`: two messages back to two messages ahead."""
_FORM_TRAITS = {
    "form.only_asks": PassageTrait.ONLY_ASKS,
    "form.time": PassageTrait.TIME,
    "form.tool": PassageTrait.TOOL_CALL | PassageTrait.TOOL_RESULT,
    "form.thinking": PassageTrait.THINKING,
}
FORM = ("form.impersonal", "form.opens", *_FORM_TRAITS)
"""The columns of `PassageTable.form`: the signals that do not depend on the question."""
DAY = 86_400_000_000
SITTING_PAUSE = DAY // 72
"""A pause of more than these 20 minutes ends a sitting."""

_SESSION_GAP = DAY // 8
_SHORTEST_SESSION, _LONGEST_SESSION = 10, 64  # Messages.
_CATEGORY_WEIGHTS = np.array([0, 1, 0.1, 0.25])
_USUAL_LENGTH = 20
_DEMOTED = PassageTrait.INSTRUCTION | PassageTrait.OWN_TOOL
_SAVED = ("seq", "at", "text_key", "start", "end", "length", "traits")

_K = TypeVar("_K", bound=Hashable)


class _LatestMessage(NamedTuple):
    """A conversation's latest message, and its `position` in its session, from 1."""

    row: int
    at: int
    session: int
    position: int


_NO_MESSAGE = _LatestMessage(0, 0, 0, 0)


class Codes(dict[_K, int], Generic[_K]):
    """Gives each new key the next integer, so that a column can hold it."""

    def __missing__(self, key: _K) -> int:
        self[key] = len(self)
        return self[key]


class Passages:
    """The `rows` of all the passages of some records, end to end, for values to be taken at."""

    def __init__(self, table: "PassageTable", first_rows: Ints) -> None:
        self._counts = table.passage_count.take(first_rows)
        self.rows, self.starts = first_rows, NO_ROWS
        self.any_long = bool(np.count_nonzero(self._counts > 1))
        if self.any_long:
            self._counts = np.maximum(self._counts, 1)
            self.rows, self.starts = runs(first_rows, self._counts)

    def combine(self, combine: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """Return one value for each record, made from those of its passages."""
        return combine.reduceat(values, self.starts) if self.any_long else values

    def mean(self, values: Floats) -> Floats:
        return np.asarray(self.combine(np.add, values) / self._counts) if self.any_long else values

    def spread(self, values: Floats) -> Floats:
        """Give each passage its record's value."""
        return values.repeat(self._counts) if self.any_long else values

    def best(self, values: Floats) -> Ints:
        """Return the row of each record's passage with the highest value, or the first such."""
        if not self.any_long:
            return self.rows
        highest = self.spread(self.combine(np.maximum, values))
        tops = (values == highest).nonzero()[0]
        return np.asarray(self.rows[tops[tops.searchsorted(self.starts)]])


class PassageTable:
    """One row for each passage, in journal order. Row 0 is a placeholder that means "none".

    `passage_count`, `session` and `neighbours` are set on a record's `first_row` only. A session
    is a run of one conversation's messages with no long pause.
    """

    def __init__(self) -> None:
        self.seq, self.at, self.text_key, self.first_row = np.zeros((4, 1), np.int64)
        self.start, self.end, self.length, self.passage_count = np.zeros((4, 1), np.int32)
        self.group, self.conversation, self.speaker, self.session = np.zeros((4, 1), np.int32)
        self.category, self.traits = np.zeros(1, np.uint8), np.zeros(1, np.uint16)
        self.neighbours = np.zeros((1, 5), np.int64)
        self.form = np.zeros((1, len(FORM)), np.float32)
        self._columns = list(vars(self))
        self.size = 1
        self.groups: Codes[tuple[str, str | None, tuple[str, ...]]] = Codes()
        self.conversations: Codes[str | None] = Codes({None: 0})
        self.speakers: Codes[tuple[str | None, str | None]] = Codes({(None, None): 0})
        self.speakers_by_word: defaultdict[str, set[int]] = defaultdict(set)
        self.speakers_by_role: defaultdict[str | None, set[int]] = defaultdict(set)
        self.sessions = self.messages = 0
        self.category_sizes, self._terms = np.zeros((2, 4))
        self.demoted: Ints = NO_ROWS
        """The passages of system prompts, and of calls to our own tools and their results."""
        self._latest: dict[int, _LatestMessage] = {}
        self._update_statistics()

    @property
    def nbytes(self) -> int:
        return self.size * sum(int(getattr(self, name).strides[0]) for name in self._columns)

    def reserve(self, size: int) -> None:
        """Make room for this many rows, so that a large scope's columns are not copied often."""
        if size > len(self.seq):
            for name in self._columns:
                setattr(self, name, grown(getattr(self, name), size))

    def extend(self, batch: PassageBatch) -> None:
        if not len(batch.rows):
            return
        new = slice(self.size, self.size + len(batch.rows))
        self.reserve(new.stop)
        for name in _SAVED:
            getattr(self, name)[new] = batch.rows[name]
        codes = np.array([self._encode(label) for label in batch.labels])[batch.rows["label"]]
        self.category[new], self.group[new], self.conversation[new], self.speaker[new] = codes.T
        starts = self.start[new] == 0
        first_rows = np.flatnonzero(starts) + new.start
        self.first_row[new] = first_rows[np.cumsum(starts) - 1]
        self.neighbours[first_rows, OWN] = first_rows
        np.add.at(self.passage_count, self.first_row[new], np.int32(1))
        self._link_messages(first_rows[self.category[first_rows] == MESSAGE])
        self.form[new] = self._form(new)
        demoted = np.flatnonzero(self.traits[new] & _DEMOTED) + new.start
        self.demoted = np.concatenate([self.demoted, demoted])
        self.category_sizes += np.bincount(self.category[new], minlength=4)
        self._terms += np.bincount(self.category[new], self.length[new], minlength=4)
        self.size = new.stop
        self._update_statistics()

    def rows(self, seqs: range) -> range:
        """Return the rows of the records in a stretch of the journal."""
        return range(*self.seq[: self.size].searchsorted([seqs.start, seqs.stop]).tolist())

    def first_rows(self, seqs: Collection[int]) -> Ints:
        """Return each record's first row, or 0 for one that has no passage."""
        wanted = np.fromiter(seqs, np.int64, len(seqs))
        rows = np.minimum(self.seq[: self.size].searchsorted(wanted), self.size - 1)
        return np.where(self.seq[rows] == wanted, rows, 0)

    def within(self, reach: Mapping[str, int]) -> Mask:
        """Return which rows belong to these conversations, up to the `seq` given for each."""
        inside = np.zeros(self.size, bool)
        for name, last in reach.items():
            stop = self.rows(range(last + 1)).stop
            inside[:stop] |= self.conversation[:stop] == self.conversations.get(name, -1)
        return inside

    def author(self, rows: Ints) -> Ints:
        """Return a number that rows share if they have one speaker and one category."""
        return np.asarray(self.speaker.take(rows) * 4 + self.category.take(rows))

    def wording(self, rows: Ints) -> Ints:
        """Return a number that rows share if their records are one speaker's same words."""
        return np.asarray(self.text_key.take(rows) ^ self.speaker.take(rows))

    def spoken_by(self, rows: Ints, speakers: Iterable[int]) -> Mask:
        chosen = np.zeros(len(self.speakers), bool)
        chosen[list(speakers)] = True
        return chosen.take(self.speaker.take(rows))

    def by_assistant(self, rows: Ints) -> Mask:
        return self._is_assistant.take(self.speaker.take(rows))

    def _encode(self, label: RecordLabel) -> tuple[int, int, int, int]:
        known = len(self.speakers)
        speaker = self.speakers[label.role, label.name]
        if speaker == known:
            self.speakers_by_role[label.role].add(speaker)
            if label.name and label.role != "tool":
                for word in words.words(label.name):
                    self.speakers_by_word[word].add(speaker)
        category = {"message": MESSAGE, "summary": SUMMARY}.get(label.type, OTHER)
        group = self.groups[label.type, label.kind, label.tags]
        return category, group, self.conversations[label.conversation], speaker

    def _link_messages(self, first_rows: Ints) -> None:
        """Give new messages their sessions and neighbours, one unbroken stretch at a time."""
        if not len(first_rows):
            return
        conversation, at = self.conversation.take(first_rows), self.at.take(first_rows)
        breaks = (conversation[1:] != conversation[:-1]) | (abs(at[1:] - at[:-1]) > SITTING_PAUSE)
        edges = [0, *(breaks.nonzero()[0] + 1).tolist(), len(first_rows)]
        rows, times, conversations = first_rows.tolist(), at.tolist(), conversation.tolist()
        befores = [0, *rows[:-1]]
        sessions: list[int] = []
        for start, stop in pairwise(edges):
            latest = self._latest.get(conversations[start], _NO_MESSAGE)
            pause = abs(times[start] - latest.at)
            befores[start] = latest.row if pause <= _SESSION_GAP else 0
            rested = pause > SITTING_PAUSE and latest.position >= _SHORTEST_SESSION
            # A session that has ended is treated as full.
            position = _LONGEST_SESSION if rested or not befores[start] else latest.position
            session = latest.session
            while len(sessions) < stop:
                if position == _LONGEST_SESSION:
                    self.sessions += 1
                    session, position = self.sessions, 0
                taken = min(stop - len(sessions), _LONGEST_SESSION - position)
                sessions += [session] * taken
                position += taken
            latest = _LatestMessage(rows[stop - 1], times[stop - 1], session, position)
            self._latest[conversations[start]] = latest
        before, neighbours = np.array(befores), self.neighbours
        self.session[first_rows] = sessions
        neighbours[first_rows, BEFORE] = before
        earlier = neighbours[before, BEFORE]
        neighbours[first_rows, EARLIER] = earlier
        neighbours[before, AFTER] = neighbours[earlier, LATER] = first_rows
        neighbours[0] = 0
        self.messages += len(first_rows)

    def _form(self, rows: slice) -> Floats:
        first_rows, traits = self.first_row[rows], self.traits[rows]
        columns = [
            traits & PassageTrait.PERSONAL == 0,
            self.neighbours[first_rows, EARLIER] == 0,
            *(traits & trait > 0 for trait in _FORM_TRAITS.values()),
        ]
        return np.transpose(np.array(columns) * (self.category[rows] == MESSAGE))

    def _update_statistics(self) -> None:
        self._is_assistant: Mask = np.array([role == "assistant" for role, _ in self.speakers])
        weights = self.category_sizes / (self.category_sizes + 300) * _CATEGORY_WEIGHTS + 1e-9
        self.category_weights: Floats = weights / weights.sum()
        """Each category's share in the scope's statistics. It levels off past 300 passages."""
        self.usual_lengths: Floats = (self._terms + _USUAL_LENGTH) / (self.category_sizes + 1)
