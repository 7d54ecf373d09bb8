"""A fixed vector for each word piece, distilled from all-MiniLM-L6-v2 (Apache-2.0)."""

import functools
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lossless_memory.text.patterns import lazy_re
from lossless_memory.text.words import fold

FILE = Path(__file__).with_name("vectors.npz")
UNKNOWN = "[UNK]"
DIMENSIONS = 96
SCALE = 127
"""The length of each stored vector, whose components are 8-bit integers."""

_WORD_OR_MARK = lazy_re(r"[^\W_]+|[^\s\0]")
_LONGEST_WORD = 40


class WordVectors:
    """Cuts text into word pieces, and gives each piece's vector. Threads may share it.

    It does not use `tokenizers`, which can build a tokenizer only by other calls in each version.
    """

    def __init__(self) -> None:
        with np.load(FILE) as stored:
            self.pieces: list[str] = stored["pieces"].tobytes().decode().split("\n")
            self.table: NDArray[np.int8] = stored["vectors"]
        self._ids = dict(zip(self.pieces, range(len(self.pieces)), strict=True))
        self._unknown = self._ids[UNKNOWN]
        self._cached = functools.lru_cache(2**15)(self._cut_chunk)

    def ids(self, text: str) -> list[int]:
        """Return the numbers of a text's pieces. There is always at least one."""
        return list(chain.from_iterable(map(self._cached, fold(text).split()))) or [self._unknown]

    def of(self, ids: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return a row of about unit length for each piece."""
        return np.divide(self.table[ids], SCALE, dtype=np.float32)

    def _cut_chunk(self, chunk: str) -> tuple[int, ...]:
        return tuple(chain.from_iterable(map(self._cut, _WORD_OR_MARK.findall(chunk))))

    def _cut(self, word: str) -> tuple[int, ...]:
        """Take the longest known piece from the front, again and again."""
        found: list[int] = []
        while 0 < len(word) <= _LONGEST_WORD:
            prefix = "##" if found else ""
            ends = range(len(word), 0, -1)
            end = next((end for end in ends if prefix + word[:end] in self._ids), None)
            if end is None:
                break
            found.append(self._ids[prefix + word[:end]])
            word = word[end:]
        return (self._unknown,) if word else tuple(found)


word_vectors = functools.cache(WordVectors)
