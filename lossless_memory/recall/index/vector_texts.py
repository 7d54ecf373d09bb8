"""Which passages get a vector, and what of each the embedder is given."""

from collections.abc import Sequence

import regex

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import EXTRACTIVE, Message, Summary
from lossless_memory.journal.records.display import keyed
from lossless_memory.journal.records.notes import Note
from lossless_memory.recall.index.traits import PassageTrait
from lossless_memory.text import english, languages

_FIRST_OF_MESSAGE, _LAST_OF_MESSAGE, _FIRST_OF_SUMMARY = 48, 16, 2  # Passages.
_BARE_VALUE = 4  # Words.
_WORD = regex.compile(r"[^\W_]+(?:[.'’][^\W_]+)*")  # `re` would cut words at their vowel signs.
_COMMON_WORDS = english.STOP_WORDS | english.FILLER


def earns_vector(record: Record, part_traits: Sequence[int], n: int) -> bool:
    """Tell whether a record's passage `n` gets a vector. The word index has every passage.

    People look up a file or a log by its words, so a tool's call or result gets only one. A
    summary's originals have vectors, so it gets few, or none if it only quotes them.
    """
    if isinstance(record, Summary):
        return record.model != EXTRACTIVE and n < _FIRST_OF_SUMMARY
    if not isinstance(record, Message):
        return True
    if part_traits[n] & (PassageTrait.TOOL_CALL | PassageTrait.TOOL_RESULT):
        return n == 0 or part_traits[n - 1] != part_traits[n]
    return n < _FIRST_OF_MESSAGE or n >= len(part_traits) - _LAST_OF_MESSAGE


def later_passage(record: Record, passage: str) -> str:
    """Return what is embedded of a passage after a record's first.

    For an assistant's reply that is its key words, each once. They take 40% of the time, and on
    the public data they find the reply about as often.
    """
    if not isinstance(record, Message) or record.author != "assistant":
        return passage
    common = languages.stop_words(languages.guess(passage)) or _COMMON_WORDS
    distinct = dict.fromkeys(_WORD.findall(passage.lower()))
    return " ".join(word for word in distinct if word not in common) or passage


def with_name(record: Record, passage: str) -> str:
    """Return a passage after its speaker's name. A bare value, such as "4711", follows its key."""
    if isinstance(record, Note) and len(record.text.split(maxsplit=_BARE_VALUE)) <= _BARE_VALUE:
        return keyed(record, passage)
    name = record.raw.get("name") if isinstance(record, Message) else None
    return f"{name}: {passage}" if name else passage
