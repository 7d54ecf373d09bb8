"""The lessons of a scope with their words, kept up to date and saved for the next process."""

import functools
import json
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self

from lossless_memory.facts.lessons import reading
from lossless_memory.facts.lessons.results import Kind
from lossless_memory.facts.lessons.said import files_named_by, request_by_program, words_of
from lossless_memory.journal import saved_segments
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.segmented_index import SegmentedIndex
from lossless_memory.journal.view import View
from lossless_memory.text import words

_PRODUCER = "lessons/6"  # Raise the number when the classifiers or `reading` change.
_SEGMENT_ROWS = 200
_TYPES = (Message.type, Note.type)
_CALLS_NEARBY = 3  # Rows to each side of a message, whose calls tell which files it is about.
_CHARS_BEFORE, _CHARS_AFTER = 300, 200
_ENTRY_BYTES = 2_000


class Entry(NamedTuple):
    """A lesson in the row `seq`. `terms` are its words', and `around` those of its setting.

    The setting is the text around it, the request that it answers, and the files being worked on.
    """

    seq: int
    start: int
    end: int
    kind: Kind
    worth: float
    revises: float
    conversation: str
    by_user: bool
    terms: list[int]
    around: list[int]


class LessonIndex(SegmentedIndex):
    """The lessons in a view's rows, in journal order, and which of them hold each term.

    A backlog is read newest first. Until that is done, only notes are listed from the rows before
    it, so that no claim is listed without what took it back.
    """

    def __init__(self) -> None:
        super().__init__(_PRODUCER, _SEGMENT_ROWS)
        self._blocks: dict[int, list[Entry]] = {}  # What has been read, by its first row.
        self._requests: dict[str, str] = {}  # Each conversation's latest, in the last block.
        self._start_list(0)

    def _start_list(self, unread_until: int) -> None:
        self.entries: list[Entry] = []
        self.holding: defaultdict[int, list[int]] = defaultdict(list)
        """The place in `entries` of each lesson that has a term."""
        self.near: defaultdict[int, list[int]] = defaultdict(list)
        """The same for the terms of their settings."""
        self.revising: list[int] = []
        self._unread_until, self._listed = unread_until, 0

    @property
    def nbytes(self) -> int:
        return len(self.entries) * _ENTRY_BYTES

    def in_row(self, seq: int) -> range:
        """Return the places of a row's lessons."""
        start = bisect_left(self.entries, seq, key=lambda entry: entry.seq)
        return range(start, bisect_right(self.entries, seq, key=lambda entry: entry.seq))

    @classmethod
    @contextmanager
    def read(cls, journal: Journal, deadline: float) -> Iterator[tuple[View, Self]]:
        """Hold the view with its index. A backlog is read until that `time.monotonic()`."""
        with cls._caught_up(journal, lambda *_: time.monotonic() < deadline) as (view, index):
            index._list()
            yield view, index

    def _read(self, view: View, rows: range) -> None:
        block = saved_segments.block_of(rows.start, _SEGMENT_ROWS)
        if rows == block:
            self._blocks[block.start] = _entries_in(view, block, {})
            return
        if rows.start == block.start:
            self._blocks[block.start], self._requests = [], {}
        self._blocks[block.start] += _entries_in(view, rows, self._requests)

    def _put_off(self, view: View, block: range) -> None:
        self._blocks[block.start] = _entries_in(view, block, {}, (Note.type,))
        super()._put_off(view, block)

    def _dump(self, block: range) -> bytes:
        return json.dumps(self._blocks[block.start]).encode()

    def _restore(self, block: range, data: memoryview) -> None:
        self._blocks[block.start] = [Entry(*fields) for fields in json.loads(bytes(data))]

    def _list(self) -> None:
        """Bring `entries` and their terms up to date with what has been read."""
        unread_until = self._backlog[-1][-1] if self._backlog else 0
        if unread_until != self._unread_until:
            self._start_list(unread_until)
        unlisted = saved_segments.block_of(self._listed + 1, _SEGMENT_ROWS)
        for first in range(unlisted.start, self._scanned + 1, _SEGMENT_ROWS):
            for entry in self._blocks[first]:
                if entry.seq > self._listed and (entry.seq > unread_until or entry.kind == "note"):
                    self._add(entry)
        self._listed = self._scanned

    def _add(self, entry: Entry) -> None:
        place = len(self.entries)
        self.entries.append(entry)
        if entry.revises >= reading.REVISES:
            self.revising.append(place)
        for term in entry.terms:
            self.holding[term].append(place)
        for term in entry.around:
            self.near[term].append(place)


def terms_of(text: str) -> set[int]:
    return set(words.analyzer("english").terms(text))


def _entries_in(
    view: View, rows: range, requests: dict[str, str], types: Collection[str] = _TYPES
) -> list[Entry]:
    """Return the lessons of these rows, and note each conversation's last request in `requests`.

    The words around a lesson come from its own block alone, so that a forget reaches them.
    """
    seqs = [seq for seq in rows if view.types[seq] in types]
    records = dict(zip(seqs, view.records(seqs), strict=True))
    said = [(record, words_of(record)) for record in records.values()]

    @functools.cache
    def files_in(seq: int, conversation: str) -> list[str]:
        record = records.get(seq)
        if isinstance(record, Message) and record.conversation == conversation:
            return files_named_by(record)
        return []

    entries = []
    for seq, (record, text), found in zip(seqs, said, reading.passages_in(said), strict=True):
        conversation = record.conversation if isinstance(record, Message) else ""
        by_user = isinstance(record, Message) and record.author != "assistant"
        answered = "" if by_user else requests.get(conversation, "")
        nearby = range(seq - _CALLS_NEARBY, seq + _CALLS_NEARBY + 1)
        for passage in found:
            files = [name for other in nearby for name in files_in(other, conversation)]
            terms = terms_of(text[passage.start : passage.end])
            around = terms_of(" ".join([_words_around(text, passage), answered, *files])) - terms
            entries.append(Entry(seq, *passage, conversation, by_user, [*terms], [*around]))
        request = text or request_by_program(record)
        if by_user and request:
            requests[conversation] = request[:_CHARS_BEFORE]
    return entries


def _words_around(text: str, passage: reading.Passage) -> str:
    return text[max(passage.start - _CHARS_BEFORE, 0) : passage.end + _CHARS_AFTER]
