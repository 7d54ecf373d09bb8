import zlib

import numpy as np

from tests.support import user


def say(memory, *texts, conversation="chat", **fields):
    return memory.conversation(conversation).extend([user(text, **fields) for text in texts])


def texts(recall):
    return [hit.text for hit in recall]


class Hashing:
    """A quick embedder for tests of storage: a random vector for each word, added up."""

    def __init__(self, name="hashing", dimension=16):
        self.name, self.dimension, self.seen = name, dimension, []

    def embed(self, texts):
        self.seen += texts
        return np.array([sum(map(self._word, text.lower().split())) for text in texts], np.float32)

    def _word(self, word):
        seed = zlib.crc32(f"{self.name} {word}".encode())
        return np.random.default_rng(seed).standard_normal(self.dimension)
