"""A message in a few numbers: enough to rank it, and to compare it with others, without text."""

import functools
import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lossless_memory.facts.statements.reading import IMPORTANCE, Reading
from lossless_memory.text import english, sameness, words
from lossless_memory.text.classifier.vectors import DIMENSIONS, SCALE, word_vectors

_TERMS = 16
TOPICS = tuple(label for label in IMPORTANCE if label != "change")
SKETCH = np.dtype(
    [
        ("seq", "<i8"),
        ("conversation", "<u4"),  # A hash, as are the speaker and the terms.
        ("speaker", "<u4"),
        ("wording", "<u8"),  # A hash of the speaker and the whole text.
        ("typed", "<u4"),  # Characters.
        ("chance", "<f4"),
        ("weight", "<f4"),
        ("durable", "<f4"),  # The weight that is left once its plans are long past.
        ("change", "<f4"),
        ("scene", "<f4"),
        ("play", "<f4"),
        ("end", "<f4"),
        ("topics", "u1", len(TOPICS)),
        ("terms", "<u2", _TERMS),  # Its rarest words, and then zeros.
        ("rarity", "u1", _TERMS),
        ("vector", "i1", DIMENSIONS),
    ]
)

Sketches = NDArray[np.void]

_MIDDLING_RANK = 1_200  # The vocabulary is in order of frequency.
_COMMON = english.STOP_WORDS | {word.replace("'", "") for word in english.STOP_WORDS}


def sketch(seq: int, reading: Reading) -> Sketches:
    """Return an array of one sketch, of a message that has sentences."""
    text = " ".join(reading.text[start:end] for start, end, _ in reading.quotes)
    content = content_words(text)
    rarities = {word.term: word.rarity for word in content}
    terms = sorted(rarities, key=rarities.__getitem__, reverse=True)[:_TERMS]
    unused = [0] * (_TERMS - len(terms))
    fields = (
        seq,
        _hash(reading.conversation),
        _hash(reading.speaker or ""),
        int.from_bytes(sameness.digest(f"{reading.speaker}:{reading.text}", 8), "little"),
        reading.typed,
        reading.chance,
        *reading.weights(),
        reading.most("change"),
        reading.most("scene"),
        max(map(reading.most, ("scene", "play", "other"))),
        reading.most("end"),
        [255 * reading.most(label) for label in TOPICS],
        [1 + term % 0xFFFF for term in terms] + unused,
        [255 * rarities[term] for term in terms] + unused,
        _vector(content),
    )
    return np.array([fields], SKETCH)


class Word(NamedTuple):
    """A word that is not a function word. Its `rarity` is from 0 to 1."""

    term: int
    rarity: float
    pieces: list[int]


def content_words(text: str) -> list[Word]:
    return [word for chunk in text.split() for word in _words_in(chunk)]


@functools.lru_cache(2**14)
def _words_in(chunk: str) -> list[Word]:
    analyzer, found = words.analyzer("english"), []
    for word in analyzer.words(chunk):
        if word not in _COMMON:
            pieces = word_vectors().ids(word)
            rarity = sum(pieces) / (sum(pieces) + _MIDDLING_RANK)
            found.append(Word(analyzer.term(word), rarity, pieces))
    return found


def _vector(content: list[Word]) -> NDArray[np.float32]:
    """Return the sum of these words' vectors, the rarer counting for more, at a fixed length."""
    ids = np.array([id for word in content for id in word.pieces], np.intp)
    total = np.dot(ids / (ids + _MIDDLING_RANK), word_vectors().of(ids))
    length = max(float(np.linalg.norm(total)), 1e-9)
    scaled: NDArray[np.float32] = np.round(total * (SCALE / length))
    return scaled


def _hash(name: str) -> int:
    return zlib.crc32(name.encode("utf-8", "replace"))
