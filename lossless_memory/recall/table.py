"""A scope's passages as columns, with each message's place in its conversation."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Generic, TypeVar

import numpy as np

from lossless_memory.recall import words
from lossless_memory.recall.arrays import Floats, Ints, Mask, grown
from lossless_memory.recall.batch import Batch, Label

MESSAGE, SUMMARY, OTHER = 1, 2, 3
DAY = 86_400_000_000

_SITTING_GAP = DAY // 8
_SITTING_MESSAGES = 64
_SAY = np.array([0, 1, 0.1, 0.25])
_SAVED = ("seq", "at", "start", "end", "length", "traits")

_K = TypeVar("_K", bound=Hashable)


class Codes(dict[_K, int], Generic[_K]):
    """Numbers its keys as they are first asked for."""

    def __missing__(self, key: _K) -> int:
        self[key] = len(self)
        return self[key]


class Table:
    """Row 0 stands for no passage. A record is known by its `lead`: the row of its first one.

    A sitting is a run of one conversation's messages with no long pause, known by its first lead.
    """

    def __init__(self) -> None:
        self.size = 1
        self.seq, self.at = np.zeros((2, 1), np.int64)
        self.start, self.end, self.length, self.span = np.zeros((4, 1), np.int32)
        self.lead, self.before, self.after, self.sitting = np.zeros((4, 1), np.int32)
        self.group, self.conversation, self.speaker = np.zeros((3, 1), np.int32)
        self.sort, self.traits = np.zeros((2, 1), np.uint8)
        self.sitting_length = np.zeros(1, np.int64)
        self._columns = [name for name, value in vars(self).items() if name != "size"]
        self.groups: Codes[tuple[str, str | None, tuple[str, ...]]] = Codes()
        self.conversations: Codes[str | None] = Codes({None: 0})
        self.speakers: Codes[tuple[str | None, str | None]] = Codes({(None, None): 0})
        self.named: defaultdict[str, set[int]] = defaultdict(set)
        """The speakers that each word names."""
        self.roles: defaultdict[str | None, set[int]] = defaultdict(set)
        self.passages = np.zeros(4, np.int64)
        """How many there are of each sort, as `terms` has their total length."""
        self.terms = np.zeros(4)
        self.sittings = self.messages = self._long_messages = 0
        self._latest: dict[int, tuple[int, int, int, int]] = {}

    @property
    def nbytes(self) -> int:
        return self.size * sum(int(getattr(self, name).itemsize) for name in self._columns)

    @property
    def wordiness(self) -> float:
        """The share of the messages that have several passages."""
        return self._long_messages / (self.messages + 10)

    def extend(self, batch: Batch) -> None:
        if not len(batch.rows):
            return
        new = slice(self.size, self.size + len(batch.rows))
        if new.stop > len(self.seq):
            for name in self._columns:
                setattr(self, name, grown(getattr(self, name), new.stop))
        for name in _SAVED:
            getattr(self, name)[new] = batch.rows[name]
        codes = np.array([self._encode(label) for label in batch.labels])[batch.rows["label"]]
        self.sort[new], self.group[new], self.conversation[new], self.speaker[new] = codes.T
        starts = self.start[new] == 0
        leads = np.flatnonzero(starts) + new.start
        self.lead[new] = leads[np.cumsum(starts) - 1]
        np.add.at(self.span, self.lead[new], np.int32(1))
        messages = leads[self.sort[leads] == MESSAGE]
        self._link(messages)
        self.messages += len(messages)
        self._long_messages += int(np.count_nonzero(self.span[messages] > 1))
        self.sitting[new] = self.sitting[self.lead[new]]
        np.add.at(self.sitting_length, self.sitting[new], self.length[new].astype(np.int64))
        self.passages += np.bincount(self.sort[new], minlength=4)
        self.terms += np.bincount(self.sort[new], self.length[new], minlength=4)
        self.size = new.stop

    def rows(self, seqs: range) -> range:
        """Return the rows of the records in a stretch of the journal."""
        return range(*self.seq[: self.size].searchsorted([seqs.start, seqs.stop]).tolist())

    def leads(self, seqs: Collection[int]) -> Ints:
        """Return each record's lead, or 0 for one that has no passage."""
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

    def shares(self) -> Floats:
        """Return each sort's say in what is usual here. Past a few hundred, numbers add little."""
        say = self.passages / (self.passages + 300) * _SAY + 1e-9
        return np.asarray(say / say.sum())

    def spoken_by(self, rows: Ints, speakers: Iterable[int]) -> Mask:
        chosen = np.zeros(len(self.speakers), bool)
        chosen[list(speakers)] = True
        return chosen[self.speaker[rows]]

    def _encode(self, label: Label) -> tuple[int, int, int, int]:
        known = len(self.speakers)
        speaker = self.speakers[label.role, label.name]
        if speaker == known:
            self.roles[label.role].add(speaker)
            if label.name and label.role != "tool":
                for word in words.words(label.name):
                    self.named[word].add(speaker)
        sort = {"message": MESSAGE, "summary": SUMMARY}.get(label.type, OTHER)
        group = self.groups[label.type, label.kind, label.tags]
        return sort, group, self.conversations[label.conversation], speaker

    def _link(self, leads: Ints) -> None:
        befores, sittings = [], []
        columns = leads.tolist(), self.conversation[leads].tolist(), self.at[leads].tolist()
        for lead, conversation, at in zip(*columns, strict=True):
            before, then, sitting, count = self._latest.get(conversation, (0, at, 0, 0))
            if abs(at - then) > _SITTING_GAP:
                before = 0
            if not before or count == _SITTING_MESSAGES:
                sitting, count = lead, 0
                self.sittings += 1
            self._latest[conversation] = lead, at, sitting, count + 1
            befores.append(before)
            sittings.append(sitting)
        self.before[leads], self.sitting[leads] = befores, sittings
        self.after[befores] = leads
        self.after[0] = 0
