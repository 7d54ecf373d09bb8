"""The default embedder behind a cache, so that a benchmark can leave embedding out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lossless_memory import Config
from lossless_memory.models.embedders.factory import open_embedder


class Remembering:
    """Embeds each text once. With a `file`, the cache lasts from one run to the next."""

    def __init__(self, file: Path | None = None) -> None:
        self.real = open_embedder(Config().embedder)
        self.name = self.real.name
        self.tokens: dict[str, np.ndarray] = {}
        self.known: dict[str, np.ndarray] = {}
        self._file = file
        if file and file.exists():
            with np.load(file) as saved:
                texts = saved["texts"].tobytes().decode().split("\0")
                self.known = dict(zip(texts, saved["vectors"], strict=True))

    @classmethod
    def of_set(cls, folder: Path | None, name: str) -> "Remembering":
        return cls(folder and folder / f"{name}.npz")

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        if new := [text for text in dict.fromkeys(texts) if text not in self.known]:
            self.known.update(zip(new, self.real.embed(new), strict=True))
        return np.array([self.known[text] for text in texts])

    def embed_tokens(self, texts: Sequence[str]) -> list[np.ndarray]:
        if len(self.tokens) > 3_000:
            self.tokens.clear()
        if new := [text for text in dict.fromkeys(texts) if text not in self.tokens]:
            self.tokens.update(zip(new, self.real.embed_tokens(new), strict=True))
        return [self.tokens[text] for text in texts]

    def save(self) -> None:
        if self._file:
            texts = np.frombuffer("\0".join(self.known).encode(), np.uint8)
            self._file.parent.mkdir(parents=True, exist_ok=True)
            np.savez(self._file, texts=texts, vectors=np.array(list(self.known.values())))
