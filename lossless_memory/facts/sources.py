"""The sources that were memorized, and their versions."""

from collections import defaultdict
from datetime import datetime
from pathlib import PurePath
from typing import NamedTuple

from lossless_memory.facts.notes.state import NoteState, identity
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.synthesis import Source
from lossless_memory.journal.view import View
from lossless_memory.messages import content
from lossless_memory.text import passages, times

_OPENING_CHARS = 300


class SourceListing(NamedTuple):
    """What an index says of a source. `about` is its description, or else how it begins."""

    id: str
    at: datetime
    name: str | None
    about: str


class SourceIndex:
    """The projection of sources."""

    types = (Source.type,)

    def __init__(self) -> None:
        self.listings: dict[str, SourceListing] = {}
        self.versions: defaultdict[str | bytes, list[str]] = defaultdict(list)

    def apply(self, seq: int, record: Record) -> None:
        if isinstance(record, Source):
            name = PurePath(record.path).name if record.path else None
            about = record.description or _opening(record.text)
            self.listings[record.id] = SourceListing(record.id, record.at, name, about)
            self.versions[identity(record.text, record.path)].append(record.id)


def current_sources(view: View, now: datetime) -> list[SourceListing]:
    state, moment = view.project(NoteState), times.to_micros(now)
    listings = view.project(SourceIndex).listings.values()
    return [listing for listing in listings if not state.is_retired(listing.id, moment)]


def _opening(text: str) -> str:
    words = " ".join(content.without_base64(text[: 20 * _OPENING_CHARS]).split())
    return passages.opening(words, _OPENING_CHARS)
