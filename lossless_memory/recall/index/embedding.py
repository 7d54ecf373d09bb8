"""Calling the embedder safely, and telling its vectors from those of another embedder."""

import logging
import math
import zlib
from collections.abc import Sequence

import attrs
import numpy as np

from lossless_memory.embedders.factory import FunctionEmbedder
from lossless_memory.errors import ModelError
from lossless_memory.messages import content
from lossless_memory.protocols import Embedder
from lossless_memory.recall.index.arrays import Floats

_log = logging.getLogger(__name__)

_PROBE = "On Monday 3 friends said that they like tea, dogs, the sea and a quick walk to work."


@attrs.frozen(eq=False)
class VectorSpace:
    """Identifies the embedder that made a vector, so that vectors of two are never compared.

    Two functions can share a name, so for a function it also holds the vector of a fixed probe
    text. `dimension` is 0 until the embedder has answered once.
    """

    name: str
    dimension: int = 0
    probe_vector: Floats = attrs.field(factory=lambda: np.zeros(0, np.float32))

    def accepts(self, dimension: int, probe: Floats) -> bool:
        ours = self.probe_vector
        alike = probe.shape == ours.shape and np.linalg.norm(probe - ours) < 0.1
        return bool(alike) and self.dimension in (0, dimension)


class CheckedEmbedder:
    """Checks and normalises an embedder's vectors. Whatever it raises becomes a `ModelError`."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self.space = VectorSpace(content.well_formed(embedder.name))
        self.problem: str | None = None
        """Why the last call failed, if it did."""
        self._warned = False

    def identify(self) -> None:
        """Complete `space` with the probe vector, if the embedder is a plain function."""
        if isinstance(self.embedder, FunctionEmbedder) and not len(self.space.probe_vector):
            probe = self.embed([_PROBE])[0]
            self.space = attrs.evolve(self.space, probe_vector=probe)

    def key(self) -> str:
        """Return a hash of the space's name, dimension and probe vector."""
        self.identify()
        dimension = self.space.dimension or self.embed([_PROBE]).shape[1]
        strongest = np.argsort(-self.space.probe_vector, kind="stable")[:3].tolist()
        return f"{zlib.crc32(repr((self.space.name, dimension, strongest)).encode()):08x}"

    def embed(self, texts: Sequence[str]) -> Floats:
        try:
            answer = self.embedder.embed([content.well_formed(text) for text in texts])
            vectors = _checked(answer, len(texts), self.space.dimension)
        except Exception as error:  # The embedder is the user's code, and the failure is reported.
            raise ModelError(self._report(error)) from error
        self.problem = None
        if not self.space.dimension:
            self.space = attrs.evolve(self.space, dimension=vectors.shape[1])
        return vectors

    def embed_each(self, texts: Sequence[str]) -> dict[int, Floats]:
        """Return the vectors by position, leaving out any text that a working embedder refuses."""
        try:
            return dict(enumerate(self.embed(texts)))
        except ModelError:
            if len(texts) == 1:
                return {}
        self.embed([_PROBE])  # Raises if the embedder is down, whatever the text.
        half = len(texts) // 2
        first, second = self.embed_each(texts[:half]), self.embed_each(texts[half:])
        return first | {half + n: vector for n, vector in second.items()}

    def _report(self, error: Exception) -> str:
        problem = str(error)
        if not isinstance(error, ModelError):
            problem = (
                f"The embedder {self.space.name} failed: {type(error).__name__}: {error!s:.200}."
            )
        if not self._warned:
            self._warned = True
            _log.warning("%s Recall runs on full text, and vectors are filled in later.", problem)
        self.problem = problem
        return problem


def _checked(answer: object, count: int, dimension: int) -> Floats:
    vectors = np.asarray(answer, np.float32)
    if vectors.ndim != 2 or len(vectors) != count or not vectors.size:
        raise ValueError(f"it must give one vector for each of {count} texts, not {vectors.shape}")
    if dimension not in (0, vectors.shape[1]):
        raise ValueError(f"its vectors had {dimension} dimensions, and now have {vectors.shape[1]}")
    lengths = np.sqrt(np.vecdot(vectors, vectors))[:, None]
    if not math.isfinite(lengths.sum()):
        raise ValueError("a vector holds NaN or infinity")
    return np.asarray(vectors / np.maximum(lengths, 1e-30))
