"""The lessons of a scope with their words, kept up to date and saved for the next process."""

import json
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from lossless_memory.facts.lessons import reading
from lossless_memory.facts.lessons.results import Kind
from lossless_memory.facts.lessons.said import files_named_by, words_of
from lossless_memory.journal import saved_segments
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.notes import Note
from lossless_memory.journal.view import View
from lossless_memory.protocols import Segment, Store
from lossless_memory.text import words

_PRODUCER = "lessons/5"  # Raise the number when the classifiers or `reading` change.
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


class LessonIndex:
    """The lessons in a view's rows, in journal order, and which of them hold each term.

    A backlog is read newest first. Until that is done, only notes are listed from the rows before
    it, so that no claim is listed without what took it back.
    """

    def __init__(self) -> None:
        self._segments: dict[int, list[Entry]] = {}  # What has been read, by its first row.
        self._saved: dict[int, memoryview] | None = None
        self._backlog: list[range] = []  # The segments of which only the notes have been read.
        self._scanned = 0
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
    def catch_up(cls, journal: Journal, deadline: float) -> None:
        """Read a segment at a time, letting other threads in, until that `time.monotonic()`."""
        while True:
            with journal.read() as view:
                index = view.attach(cls, cls)
                segment = index._advance(journal.store, view)
                if segment is None and index._backlog and time.monotonic() < deadline:
                    segment = index._read_backlog(view)
            if segment is None:
                return
            journal.save_segment(segment)

    @classmethod
    def of(cls, store: Store, view: View) -> "LessonIndex":
        index = view.attach(cls, cls)
        while index._advance(store, view):
            pass
        index._list()
        return index

    def _advance(self, store: Store, view: View) -> Segment | None:
        """Go on until the head, or until the last segment is full. Return that segment."""
        if self._saved is None:
            loaded = saved_segments.load(store, view, _PRODUCER)
            self._saved = {rows.start: parts[0] for rows, parts in loaded}
        while self._scanned < view.head:
            rows = saved_segments.block_of(self._scanned + 1, _SEGMENT_ROWS)
            unread = range(self._scanned + 1, min(rows[-1], view.head) + 1)
            if rows.start in self._saved:
                saved = json.loads(bytes(self._saved.pop(rows.start)))
                found = [Entry(*fields) for fields in saved]
            elif unread == rows:
                found = _entries_in(view, rows, (Note.type,))
                self._backlog.append(rows)
            else:
                found = _entries_in(view, unread)
            self._segments.setdefault(rows.start, []).extend(found)
            self._scanned = unread[-1]
            if unread != rows and self._scanned == rows[-1]:
                return self._sealed(view, rows)
        return None

    def _read_backlog(self, view: View) -> Segment:
        rows = self._backlog[-1]
        self._segments[rows.start] = _entries_in(view, rows)
        return self._sealed(view, self._backlog.pop())

    def _sealed(self, view: View, rows: range) -> Segment:
        data = json.dumps(self._segments[rows.start]).encode()
        return saved_segments.seal(_PRODUCER, rows, view.head, [data])

    def _list(self) -> None:
        """Bring `entries` and their terms up to date with what has been read."""
        unread_until = self._backlog[-1][-1] if self._backlog else 0
        if unread_until != self._unread_until:
            self._start_list(unread_until)
        unlisted = saved_segments.block_of(self._listed + 1, _SEGMENT_ROWS)
        for first in range(unlisted.start, self._scanned + 1, _SEGMENT_ROWS):
            for entry in self._segments[first]:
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


def _entries_in(view: View, rows: range, types: Collection[str] = _TYPES) -> list[Entry]:
    """Return the lessons of these rows. A setting comes from them alone, so a forget reaches it."""
    seqs = [seq for seq in rows if view.types[seq] in types]
    records = dict(zip(seqs, view.records(seqs), strict=True))
    texts = {seq: words_of(record) for seq, record in records.items()}
    said = {seq: (records[seq], text) for seq, text in texts.items() if text}
    passages = reading.passages_in(list(said.values()))
    requests: dict[str, str] = {}
    entries = []
    for (seq, (record, text)), found in zip(said.items(), passages, strict=True):
        conversation = record.conversation if isinstance(record, Message) else ""
        by_user = isinstance(record, Message) and record.author != "assistant"
        files = _files_near(records, seq, conversation) if found and conversation else []
        request = "" if by_user else requests.get(conversation, "")
        for passage in found:
            terms = terms_of(text[passage.start : passage.end])
            setting = " ".join([_words_around(text, passage), request, *files])
            around = terms_of(setting) - terms
            entries.append(Entry(seq, *passage, conversation, by_user, [*terms], [*around]))
        if by_user:
            requests[conversation] = text[:_CHARS_BEFORE]
    return entries


def _words_around(text: str, passage: reading.Passage) -> str:
    return text[max(passage.start - _CHARS_BEFORE, 0) : passage.end + _CHARS_AFTER]


def _files_near(records: dict[int, Record], seq: int, conversation: str) -> list[str]:
    nearby = map(records.get, range(seq - _CALLS_NEARBY, seq + _CALLS_NEARBY + 1))
    return [
        name
        for record in nearby
        if isinstance(record, Message) and record.conversation == conversation
        for name in files_named_by(record)
    ]
