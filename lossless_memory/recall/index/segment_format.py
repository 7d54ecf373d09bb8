"""Turning records into index entries, and those into the bytes of a saved segment."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from lossless_memory.journal import where
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.synthesis import Source
from lossless_memory.recall.index import postings, traits
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.recall.index.vector_texts import earns_vector
from lossless_memory.text import dates, passages, times, words
from lossless_memory.text.headings import Outline

PRODUCER = "recall/"
"""Begins the name under which each part of the index is saved."""
VERSION = 1
"""Raise it with any change to how texts are cut into passages. All vectors are then made again."""
WORDS_VERSION = 8
"""Raise it with any change to passages, terms, traits or the layout of rows."""

_ROW = np.dtype(
    [("seq", "<i8"), ("at", "<i8"), ("text_key", "<i8")]
    + [(name, "<i4") for name in ("start", "end", "length", "label", "traits")]
)


class RecordLabel(NamedTuple):
    """What filters and signals need to know of a record. Few are distinct."""

    type: str
    kind: str | None
    tags: tuple[str, ...]
    conversation: str | None
    role: str | None
    name: str | None


@attrs.frozen(eq=False)
class PassageBatch:
    """A row for each passage, the labels that the rows point to, and the passages' postings."""

    rows: NDArray[Any]
    labels: Sequence[RecordLabel]
    keys: postings.Keys

    def dump(self) -> list[bytes]:
        labels = json.dumps(self.labels).encode()
        return [self.rows.tobytes(), labels, self.keys.astype("<u8").tobytes()]


def load(parts: Sequence[memoryview]) -> PassageBatch:
    rows, labels, keys = parts
    read = [
        RecordLabel(t, kind, tuple(tags), *rest)
        for t, kind, tags, *rest in json.loads(bytes(labels))
    ]
    return PassageBatch(np.frombuffer(rows, _ROW), read, np.frombuffer(keys, "<u8"))


def join(batches: Sequence[PassageBatch]) -> PassageBatch:
    labels: dict[RecordLabel, int] = {}
    rows, keys, size = [], [], 0
    for batch in batches:
        codes = np.array([labels.setdefault(label, len(labels)) for label in batch.labels], int)
        rows.append(batch.rows.copy())
        rows[-1]["label"] = codes[batch.rows["label"]]
        keys.append(postings.shifted(batch.keys, size))
        size += len(batch.rows)
    return PassageBatch(np.concatenate(rows), list(labels), np.concatenate(keys))


def derive(
    records: Iterable[tuple[int, Record]],
    analyzer: words.Analyzer,
    find: Callable[[str], Record | None],
) -> PassageBatch:
    """Index some records. `find` gets an earlier one by its id, such as a result's call."""
    labels: dict[RecordLabel, int] = {}
    rows, terms, sizes = [], [], []
    for seq, record in records:
        label = labels.setdefault(_label(record), len(labels))
        text, at = record.text, times.to_micros(record.at)
        spans = passages.split(text) or ([(0, 0)] if _extra_words(record) else [])
        # Only messages count as repeats: two notes with one text differ in their keys or tags.
        text_key = traits.text_key(text if isinstance(record, Message) else record.id)
        part_traits = traits.of_parts(record, spans, find)
        described = _described(record, spans)
        for n, (start, end) in enumerate(spans):
            passage = text[start:end]
            found = analyzer.terms(f"{passage} {described[n]}")
            periods = [period for _, period in dates.find(passage.lower(), record.at.date())]
            has = {
                PassageTrait.PERSONAL: not analyzer.first_person.isdisjoint(found),
                PassageTrait.TIME: periods,
                PassageTrait.EMBEDDED: passage.strip() and earns_vector(record, part_traits, n),
            }
            bits = sum(trait for trait, present in has.items() if present)
            bits |= part_traits[n] | traits.of_text(passage, text)
            rows.append((seq, at, text_key, start, end, len(found), label, bits))
            if not n:
                found += [traits.key_term(text_key), *map(metadata_term, where.entries(record))]
            found += [words.term(key) for period in periods for key in period.keys()]  # noqa: SIM118
            terms += found
            sizes.append(len(found))
    return PassageBatch(np.array(rows, _ROW), list(labels), postings.make_keys(terms, sizes))


def metadata_term(entry: str) -> int:
    """Return the term under which a record's first passage is filed for one of `where.entries`."""
    return words.term(f"\1{entry}")


def _label(record: Record) -> RecordLabel:
    if isinstance(record, Message):
        name = record.speaker if record.speaker != record.author else None
        return RecordLabel(record.type, None, (), record.conversation, record.author, name)
    kind, tags = getattr(record, "kind", None), tuple(getattr(record, "tags", ()))
    return RecordLabel(record.type, kind, tags, getattr(record, "conversation", None), None, None)


def _described(record: Record, spans: Sequence[tuple[int, int]]) -> list[str]:
    """Return the words that each passage is filed under besides its own.

    A document's passage has the document's name and the headings above it.
    """
    extra = _extra_words(record)
    if isinstance(record, Source) and len(spans) > 1:
        outline = Outline(record.text)
        return [" ".join([extra, *outline.above(start)]) for start, _ in spans]
    return [extra] + [""] * (len(spans) - 1)


def _extra_words(record: Record) -> str:
    """Return the words that describe a record without being part of its text."""
    if isinstance(record, Message):
        return str(record.raw.get("name") or "") if record.author == "tool" else ""
    file = PurePath(getattr(record, "path", None) or "").name
    key, description = getattr(record, "key", None), getattr(record, "description", None)
    return " ".join(filter(None, [*getattr(record, "tags", ()), key, description, file]))
