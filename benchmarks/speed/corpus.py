"""As many messages as a benchmark wants, with an embedder that costs nearly nothing."""

import zlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

from benchmarks.peers import spoken
from benchmarks.quality import datasets
from benchmarks.quality.embedders import Remembering


def arbitrary_vectors(texts: list[str]) -> np.ndarray:
    seeds = (zlib.crc32(text.encode()) for text in texts)
    return np.array([np.random.default_rng(s).standard_normal(384, np.float32) for s in seeds])


class Corpus:
    """A message is two LoCoMo turns, and its vector a noisy sum of their real ones.

    It is an embedder too, which looks up the questions and the latest messages. It has the default
    embedder's name, so that the store can be opened with that.
    """

    thread_safe = True

    def __init__(self, data: Path, vectors: Path | None) -> None:
        embedder, chats = Remembering(vectors), datasets.load(data, "locomo")
        self.name = embedder.name
        asked = [each["question"] for chat in chats for each in chat.questions]
        self.questions = list(dict.fromkeys(asked))
        self._turns = [message for chat in chats for message in chat.messages]
        self._vectors = embedder.embed(list(map(spoken, self._turns)))
        self._asked = dict(zip(self.questions, embedder.embed(self.questions), strict=True))
        self._known = self._asked

    def messages(self, numbers: range) -> list[dict]:
        random = np.random.default_rng(numbers.start)
        first = np.array(numbers) % len(self._turns)
        second = random.integers(len(self._turns), size=len(first))
        noise = random.standard_normal((len(first), 384), np.float32) * 0.02
        vectors = self._vectors[first] + self._vectors[second] + noise
        made = list(map(self._join, numbers, first, second))
        self._known = dict(zip(map(spoken, made), vectors, strict=True)) | self._asked
        return made

    def embed(self, texts: list[str]) -> np.ndarray:
        known = self._known
        return np.array([known[t] if t in known else arbitrary_vectors([t])[0] for t in texts])

    def _join(self, number: int, first: int, second: int) -> dict:
        text = " ".join(self._turns[n]["content"] for n in (first, second))
        at = datetime(2010, 1, 1, tzinfo=UTC) + timedelta(hours=4 * (number // 30))
        own = {"id": str(number), "content": text, "at": at.isoformat()}
        return self._turns[first] | own | {"metadata": {"site": f"s{number % 10}"}}
