"""Calling the embedder safely, and telling its vectors from those of another embedder."""

import hashlib
import logging
import math
import threading
import time
import zlib
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import attrs
import numpy as np

from lossless_memory import tracing
from lossless_memory.errors import ModelError
from lossless_memory.messages import content
from lossless_memory.models.embedders.factory import FunctionEmbedder
from lossless_memory.protocols import ConcurrentEmbedder, Embedder, QueryEmbedder
from lossless_memory.recall.index.arrays import Floats

_log = logging.getLogger(__name__)

_PROBE = "On Monday 3 friends said that they like tea, dogs, the sea and a quick walk to work."
_RECENT_TEXTS = 4096
_SMALLEST_BATCH, _LARGEST_BATCH, _BATCH_SECONDS = 8, 256, 0.7
_TURN_SECONDS = 3.0  # A call that takes longer is taken to hang, and holds up no other.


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
    """Checks and normalises an embedder's vectors, and keeps those of the latest texts.

    Whatever the embedder raises becomes a `ModelError`.
    """

    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self.space = VectorSpace(content.well_formed(embedder.name))
        self.problem: str | None = None
        """Why the last call failed, if it did."""
        self.batch_size = _SMALLEST_BATCH
        """How many texts it embeds in a fraction of a second, so that no one waits long for it."""
        self._for_queries = embedder if isinstance(embedder, QueryEmbedder) else None
        self._thread_safe = isinstance(embedder, ConcurrentEmbedder) and embedder.thread_safe
        self._paces = deque([0.0], maxlen=2)
        self._warned = False
        self._changed = threading.Condition()
        self._calls: Counter[bool] = Counter()  # Those under way, by whether in the background.
        # By digest, so that no text is kept. None marks one that is being embedded.
        self._recent: OrderedDict[bytes, Floats | None] = OrderedDict()

    @property
    def seconds_per_text(self) -> float:
        """The better of the last two batches, since the first also loads the model."""
        return min(self._paces)

    def identify(self, *, background: bool = False) -> None:
        """Complete `space` with the probe vector, if the embedder is a plain function."""
        if isinstance(self.embedder, FunctionEmbedder) and not len(self.space.probe_vector):
            probe = self._probe(background=background)
            self.space = attrs.evolve(self.space, probe_vector=probe)

    def key(self) -> str:
        """Return a hash of the space's name, dimension and probe vector."""
        self.identify()
        dimension = self.space.dimension or len(self._probe())
        strongest = np.argsort(-self.space.probe_vector, kind="stable")[:3].tolist()
        return f"{zlib.crc32(repr((self.space.name, dimension, strongest)).encode()):08x}"

    def embed(self, texts: Sequence[str], *, background: bool = False) -> Floats:
        """Return the texts' vectors. A recent text is not embedded again, even by two threads."""
        keys = [_digest(text) for text in texts]
        with self._changed:
            self._changed.wait_for(
                lambda: all(self._recent.get(key, 0) is not None for key in keys), _TURN_SECONDS
            )
            known = {key: v for key in keys if (v := self._recent.get(key)) is not None}
            new = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
            self._recent.update(dict.fromkeys(new))
        try:
            if new:
                vectors = self._call(self.embedder.embed, list(new.values()), background=background)
                known.update(zip(new, vectors, strict=True))
        finally:
            with self._changed:
                for key in keys:
                    self._recent.pop(key, None)
                self._recent.update(known)
                while len(self._recent) > _RECENT_TEXTS:
                    self._recent.popitem(last=False)
                self._changed.notify_all()
        return np.array([known[key] for key in keys])

    def embed_query(self, text: str) -> Floats:
        """Return a query's vector: that of the same text as a passage, unless the two differ."""
        if self._for_queries:
            return np.asarray(self._call(self._for_queries.embed_query, [text])[0])
        return np.asarray(self.embed([text])[0])

    def embed_each(self, texts: Sequence[str], *, background: bool) -> dict[int, Floats]:
        """Return the vectors by position, leaving out any text that a working embedder refuses."""
        try:
            return dict(enumerate(self.embed(texts, background=background)))
        except ModelError:
            self._probe(background=background)  # Raises if the embedder is down for every text.
        if len(texts) == 1:
            with suppress(ModelError):  # The first failure may have been a passing one.
                return dict(enumerate(self.embed(texts, background=background)))
            return {}
        half = len(texts) // 2
        first = self.embed_each(texts[:half], background=background)
        second = self.embed_each(texts[half:], background=background)
        return first | {half + n: vector for n, vector in second.items()}

    def _probe(self, *, background: bool = False) -> Floats:
        return np.asarray(self._call(self.embedder.embed, [_PROBE], background=background)[0])

    def _call(
        self, embed: Callable[[list[str]], object], texts: list[str], *, background: bool = False
    ) -> Floats:
        try:
            with self._turn(background=background), tracing.span("embedding", texts=len(texts)):
                started = time.monotonic()
                answer = embed([content.well_formed(text) for text in texts])
            vectors = _checked(answer, len(texts), self.space.dimension)
        except Exception as error:  # The embedder is the user's code, and the failure is reported.
            raise ModelError(self._report(error)) from error
        self.problem = None
        if not self.space.dimension:
            self.space = attrs.evolve(self.space, dimension=vectors.shape[1])
        if len(texts) > self.batch_size // 2:
            self._adapt(len(texts), time.monotonic() - started)
        return vectors

    @contextmanager
    def _turn(self, *, background: bool) -> Iterator[None]:
        """Keep our thread's calls apart from the program's, which may know nothing of threads."""
        if self._thread_safe:
            yield
            return
        with self._changed:
            if background:
                self._changed.wait_for(lambda: not self._calls[False], _TURN_SECONDS)
            self._calls[background] += 1
        try:
            with self._changed:
                self._changed.wait_for(lambda: background or not self._calls[True], _TURN_SECONDS)
            yield
        finally:
            with self._changed:
                self._calls[background] -= 1
                self._changed.notify_all()

    def _adapt(self, count: int, seconds: float) -> None:
        self._paces.append(seconds / count)
        if seconds < _BATCH_SECONDS / 2:
            self.batch_size = min(self.batch_size * 2, _LARGEST_BATCH)
        elif seconds > _BATCH_SECONDS * 2:
            self.batch_size = max(self.batch_size // 2, _SMALLEST_BATCH)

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


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).digest()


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
