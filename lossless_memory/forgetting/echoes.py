"""Finding the messages and notes that repeat a record's words without naming it as a source.

`forget` cannot reach these by lineage. The match is by words alone, so a paraphrase is missed.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.recall.index.arrays import Ints
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.text import english

_REPLY_STEPS = 4  # A reply comes within so many messages, which leaves room for a tool call.
_REPLY_CANDIDATES = 32
_FEW = 3  # A word in no more passages than this is rare, however small the scope.
_BY_CHANCE = 10  # Words that would meet in more passages than this by chance show nothing.
_SHARE = 0.5  # Of the weight of the original's words.
_POINT = 0.25
_SHARE_OF_A_USER = 0.75  # People stay on a subject in their own words, and that is no echo.
_MOST_WORDS = 512


class _Word(NamedTuple):
    rows: Ints
    """The passages that hold it."""
    weight: float


def find(view: View, index: ScopeIndex, ids: Iterable[str]) -> list[str]:
    """Return the ids of the likely echoes of these records, in the journal's order."""
    finder, found = _Finder(view, index), set[int]()
    named = {view.seq(id) for id in ids if isinstance(id, str) and id in view}
    for seq in named:
        echoes = finder.echoes(seq)
        found |= echoes
        for source in view.record(seq).sources:  # What a note was made of has replies of its own.
            if (source_seq := view.find(source)) in echoes:
                found |= finder.echoes(source_seq)
    return [view.ids[seq] for seq in sorted(found - named)]


class _Finder:
    def __init__(self, view: View, index: ScopeIndex) -> None:
        self._view, self._index = view, index
        self._passages = index.table.size
        stop_words = index.analyzer.stop_words
        ordinary = stop_words | english.VAGUE | english.COMMON if stop_words else stop_words
        self._ordinary = set(map(index.analyzer.term, ordinary))

    def echoes(self, seq: int) -> set[int]:
        original = self._view.record(seq)
        words = self._words(original.text)
        found = {n for n, share in self._sharing(words) if self._repeats(original, seq, n, share)}
        for reply, picked in self._replies(seq, words).items():
            # If a reply picks up much of a message, that is its point. Others may name just that.
            if _weight(picked) >= _POINT * _weight(words):
                later = ((n, share) for n, share in self._sharing(picked) if n > reply)
                found.update([reply], (n for n, share in later if share > _SHARE))
            elif self._follows(reply, original.id):
                found.add(reply)
        return found

    def _words(self, text: str) -> list[_Word]:
        """Return a text's telling words. Rare ones weigh more, and so do long ones."""
        analyzer, words = self._index.analyzer, []
        by_term = {analyzer.term(word): word for word in analyzer.words(text)}
        for term, word in list(by_term.items())[:_MOST_WORDS]:
            if term not in self._ordinary and len(rows := self._index.postings.rows(term)):
                rarity = math.log((self._passages + 20) / len(rows))
                words.append(_Word(rows, rarity * min(len(word), 12)))
        return [word for word in words if len(word.rows) <= max(_FEW, self._passages / 2)] or words

    def _sharing(self, words: list[_Word]) -> Iterator[tuple[int, float]]:
        """Yield each message or note with a passage that holds enough of the words' weight."""
        if not words:
            return
        sizes = [len(word.rows) for word in words]
        rows, slots = np.unique(np.concatenate([w.rows for w in words]), return_inverse=True)
        weights = np.array([word.weight for word in words])
        shares = np.bincount(slots, weights.repeat(sizes)) / weights.sum()
        odds = np.bincount(slots, np.log(np.array(sizes) / self._passages).repeat(sizes))
        kept = (shares >= _SHARE) & (self._passages * np.exp(odds) <= _BY_CHANCE)
        for seq, share in zip(self._seqs(rows[kept]), shares[kept].tolist(), strict=True):
            if self._view.types[seq] in (Message.type, Note.type):
                yield seq, share

    def _repeats(self, original: Record, seq: int, other_seq: int, share: float) -> bool:
        other = self._view.record(other_seq)
        if isinstance(other, Note) or other.id in original.sources:
            return True
        if other_seq > seq or isinstance(original, Note):
            return share >= _SHARE_OF_A_USER or not _is_users(other)
        # An earlier message is no repetition, unless it says the same and little else.
        ours, theirs = (len(self._words(record.text)) for record in (original, other))
        return share >= _SHARE_OF_A_USER and ours >= _SHARE_OF_A_USER * theirs

    def _replies(self, seq: int, words: list[_Word]) -> Mapping[int, list[_Word]]:
        """Return each reply to a message that picks up its rare or new words, with those."""
        picked: dict[int, list[_Word]] = {}
        for word in words:
            holders = sorted(set(self._seqs(word.rows)))
            is_new = holders[0] == seq and len(word.rows) <= self._passages / 2
            if is_new or len(word.rows) <= max(_FEW, self._passages / 200):
                for later in [n for n in holders if n > seq][:_REPLY_CANDIDATES]:
                    picked.setdefault(later, []).append(word)
        return {n: picked[n] for n in picked if self._follows(n, self._view.ids[seq], turns=2)}

    def _follows(self, seq: int, id: str, *, turns: int = 1) -> bool:
        """Tell whether a message replies to `id` within so many of the user's turns."""
        record = self._view.record(seq)
        for _ in range(0 if _is_users(record) else _REPLY_STEPS):
            if _is_users(record):
                turns -= 1
            if not turns or not isinstance(record, Message) or not record.parent:
                return False
            if record.parent == id or record.parent not in self._view:
                return record.parent == id
            record = self._view.get(record.parent)
        return False

    def _seqs(self, rows: Ints) -> list[int]:
        return list(self._index.table.seq[rows].tolist())


def _weight(words: list[_Word]) -> float:
    return sum(word.weight for word in words)


def _is_users(record: Record) -> bool:
    return isinstance(record, Message) and record.role == "user"
