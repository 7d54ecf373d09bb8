"""A fixed vector for each word piece, distilled from all-MiniLM-L6-v2 (Apache-2.0)."""

import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FILE = Path(__file__).with_name("vectors.npz")
UNKNOWN = "[UNK]"
SCALE = 127
"""The length of each stored vector, whose components are 8-bit integers."""


class WordVectors:
    """Cuts text into word pieces, and gives each piece's vector. Threads may share it."""

    def __init__(self) -> None:
        from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

        with np.load(FILE) as stored:
            self.pieces = stored["pieces"].tobytes().decode().split("\n")
            self._table: NDArray[np.int8] = stored["vectors"]
        ids = {piece: id for id, piece in enumerate(self.pieces)}
        self._tokenizer = Tokenizer(models.WordPiece(ids, unk_token=UNKNOWN))
        self._tokenizer.normalizer = normalizers.BertNormalizer()
        self._tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        self._unknown = ids[UNKNOWN]

    def ids(self, text: str) -> list[int]:
        """Return the numbers of a text's pieces. There is always at least one."""
        plain = text.replace("’", "'").encode("utf-8", "replace").decode()
        return self._tokenizer.encode(plain).ids or [self._unknown]

    def of(self, ids: NDArray[np.integer]) -> NDArray[np.float32]:
        """Return a row of about unit length for each piece."""
        return self._table[ids].astype(np.float32) / SCALE


word_vectors = functools.cache(WordVectors)
