"""Finding the records that repeat a forgotten one's words without naming it as a source.

`forget` cannot reach these by lineage. The match is by words alone, so a paraphrase is missed.
An echo only repeats, and may be erased too. A related record may hold another fact, and never is.
"""

import math
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from lossless_memory.facts.status import Facts
from lossless_memory.forgetting.rare_strings import is_unmistakable, rare_strings
from lossless_memory.journal.records import CONTENT_TYPES
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.recall.index.arrays import Ints
from lossless_memory.recall.index.scope_index import ScopeIndex
from lossless_memory.text import english
from lossless_memory.text.patterns import lazy_re

_REPLY_STEPS = 4  # A reply comes within so many messages, which leaves room for a tool call.
_REPLY_CANDIDATES = 32
_FEW = 3  # A word in no more passages than this is rare, however small the scope.
_SMALL_SCOPE = 20  # Passages. In fewer, a word that most of them have may just be their subject.
_BY_CHANCE = 10  # Words that would meet in more passages than this by chance show nothing.
_SHARE = 0.5  # Of the weight of the original's words.
_MAIN_POINT = 0.25  # A reply that picks up this share of the weight has the message's point.
_SHARE_OF_A_USER = 0.75  # People stay on a subject in their own words, and that is no echo.
_MOST_WORDS = 512
_MOST_SENTENCES = 32
_SENTENCE_END = lazy_re(r"[.!?;]\s|[\n。！？]")
# Words that frame a fact, or ask to forget it, and add nothing to it.
_FRAMING = ("user", "forget", "delete", "erase", "said", "told", "fact")
_SOMEONE_ELSE = ("he", "his", "she", "her", "they", "they're", "their")


class _Word(NamedTuple):
    rows: Ints
    """The passages that hold it."""
    weight: float


class Echoes(NamedTuple):
    """The ids of the echoes and of the related records, each in the journal's order."""

    echoes: list[str]
    related: list[str]


def find(view: View, index: ScopeIndex, ids: Iterable[str], leaving: Container[int]) -> Echoes:
    """Return what repeats these records, or is close to them. The rows `leaving` go anyway."""
    finder = _Finder(view, index, leaving)
    named = {view.seq(id) for id in ids if isinstance(id, str) and id in view}
    echoes, related = set[int](), set[int]()
    for seq in named:
        found, close = finder.around(seq)
        # What a note was made of has replies of its own.
        for source in found.intersection(map(view.find, view.record(seq).sources)):
            more, also_close = finder.around(source)
            found, close = found | more, close | also_close
        echoes |= found
        related |= close
    return Echoes(
        [view.ids[seq] for seq in sorted(echoes - named)],
        [view.ids[seq] for seq in sorted(related - echoes - named)],
    )


class _Finder:
    def __init__(self, view: View, index: ScopeIndex, leaving: Container[int]) -> None:
        self._view, self._index = view, index
        self._leaving = leaving
        self._passages = index.table.size
        self._rows = cache(index.postings.rows)
        stop_words = index.analyzer.stop_words
        ordinary = stop_words | english.VAGUE | english.COMMON if stop_words else stop_words
        self._ordinary = set(map(index.analyzer.term, ordinary))
        self._framing = self._ordinary | set(map(index.analyzer.term, _FRAMING))

    def around(self, seq: int) -> tuple[set[int], set[int]]:
        """Return the `seq` of a record's echoes, and of the records that are related to it."""
        original = self._view.record(seq)
        alike = {n: self._view.record(n) for n in self._with_its_words(original, seq)}
        related = {n for n, other in alike.items() if self._may_say_else(original, other)}
        # What answers a message about something else is about that too.
        subjects = {self._view.ids[n] for n in related}
        related |= {n for n in alike if any(self._follows(n, id) for id in subjects)}
        copies, mentions = self._with_its_rare_strings(original)
        echoes = (alike.keys() - related) | copies
        return echoes, related | mentions

    def _with_its_words(self, original: Record, seq: int) -> set[int]:
        words = self._words(original.text)
        found = {n for n, share in self._sharing(words) if self._repeats(original, seq, n, share)}
        for reply, picked in self._replies(seq, words).items():
            # Later messages may name only the words that the reply picked up.
            if _weight(picked) >= _MAIN_POINT * _weight(words):
                later = ((n, share) for n, share in self._sharing(picked) if n > reply)
                found.update([reply], (n for n, share in later if share > _SHARE))
            elif self._follows(reply, original.id):
                found.add(reply)
        for sentence in _sentences(original.text):  # A note may hold one sentence of many.
            telling = self._words(sentence)
            if len(telling) > 1:
                sharing = (n for n, _ in self._sharing(telling))
                found.update(n for n in sharing if self._view.types[n] == Note.type)
        return found - {seq}

    def _may_say_else(self, original: Record, other: Record) -> bool:
        """Tell whether a note or a user's message is more than a sentence of the original again.

        One word more or less can make it another fact, such as the same allergy of a child.
        """
        if other.id in original.sources or not (isinstance(other, Note) or _is_users(other)):
            return False
        said = [self._gist(text, original) for text in (original.text, *_sentences(original.text))]
        texts = [other.text] if isinstance(other, Note) else _sentences(other.text)
        gists = (self._gist(text, other) for text in texts)
        return not any(gist and gist in said for gist in gists)

    def _gist(self, text: str, record: Record) -> set[int]:
        """Return the terms that decide what a text says, among them "not" and a user's "he"."""
        analyzer = self._index.analyzer
        terms = set(analyzer.terms(text))
        deciding = (*english.NEGATIONS, *_SOMEONE_ELSE) if _is_users(record) else english.NEGATIONS
        return (terms - self._framing) | terms.intersection(map(analyzer.term, deciding))

    def _with_its_rare_strings(self, original: Record) -> tuple[set[int], set[int]]:
        """Return the records with a copy of a token, then those that may only share a subject."""
        copies, mentions = set[int](), set[int]()
        for string in islice(rare_strings(original.text), _MOST_WORDS):
            holders = self._holders(string)
            first = next(iter(holders.values()), original)
            # A string that a tool or the model came up with earlier is not the original's own.
            is_own = first.id == original.id or not isinstance(first, Message) or _is_users(first)
            is_token = is_unmistakable(string)
            for seq, other in holders.items():
                is_reply = isinstance(other, Message) and not _is_users(other)
                is_pinned = Facts(self._view).is_pinned(other.id)
                repeats = is_token or (is_reply and len(holders) <= _BY_CHANCE)
                is_erasable = isinstance(other, Message | Note) and not is_pinned
                (copies if is_own and repeats and is_erasable else mentions).add(seq)
        return copies, mentions

    def _holders(self, string: str) -> dict[int, Record]:
        """Return the messages, notes and sources that hold a string exactly, oldest first."""
        analyzer = self._index.analyzer
        rows = [self._rows(analyzer.term(word)) for word in set(analyzer.words(string))]
        # The rarest word is the whole string, which the next finds inside a longer one too.
        rarest = sorted(filter(len, rows), key=len)[:2]
        seqs = sorted({seq for each in rarest for seq in self._seqs(each)})
        seqs = [seq for seq in seqs if self._view.types[seq] in CONTENT_TYPES]
        records = zip(seqs, self._view.records(seqs), strict=True)
        return {seq: record for seq, record in records if string in record.text}

    def _words(self, text: str) -> list[_Word]:
        """Return a text's telling words. Rare ones weigh more, and so do long ones and numbers."""
        analyzer, words = self._index.analyzer, []
        by_term = {analyzer.term(word): word for word in analyzer.words(text)}
        for term, word in list(by_term.items())[:_MOST_WORDS]:
            if term in self._ordinary:
                continue
            rows = self._rows(term)
            if len(rows):
                rarity = math.log((self._passages + 20) / len(rows))
                words.append(_Word(rows, rarity * min(len(word) + sum(map(str.isdigit, word)), 12)))
        telling = [word for word in words if len(word.rows) <= max(_FEW, self._passages / 2)]
        is_phrasing = self._passages >= _SMALL_SCOPE or len(telling) < len(words) / 2
        return telling if telling and is_phrasing else words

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
            if seq not in self._leaving and self._view.types[seq] in (Message.type, Note.type):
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
            is_new = holders[0] == seq and len(word.rows) <= max(self._passages, _SMALL_SCOPE) / 2
            if is_new or len(word.rows) <= max(_FEW, self._passages / 200):
                for later in [n for n in holders if n > seq][:_REPLY_CANDIDATES]:
                    picked.setdefault(later, []).append(word)
        return {n: picked[n] for n in picked if self._follows(n, self._view.ids[seq], turns=2)}

    def _follows(self, seq: int, id: str, *, turns: int = 1) -> bool:
        """Tell whether a message replies to `id` within so many of the user's turns."""
        record = self._view.record(seq)
        if _is_users(record):
            return False
        for _ in range(_REPLY_STEPS):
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


def _sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text, _MOST_SENTENCES)[:_MOST_SENTENCES]


def _weight(words: list[_Word]) -> float:
    return sum(word.weight for word in words)


def _is_users(record: Record) -> bool:
    return isinstance(record, Message) and record.author == "user"
