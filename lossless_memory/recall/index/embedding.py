"""Calling the embedder safely, and telling its vectors from those of another embedder."""

import hashlib
import logging
import math
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import attrs
import cachetools
import numpy as np

from lossless_memory import tracing
from lossless_memory.errors import ModelError
from lossless_memory.messages import content
from lossless_memory.models.embedders.factory import FunctionEmbedder
from lossless_memory.models.embedders.loading import LocalEmbedder
from lossless_memory.protocols import ConcurrentEmbedder, Embedder, QueryEmbedder
from lossless_memory.recall.index import deadline
from lossless_memory.recall.index.arrays import Floats

_log = logging.getLogger(__name__)

_PROBE = "On Monday 3 friends said that they like tea, dogs, the sea and a quick walk to work."
_RECENT_TEXTS = 4096
_SMALLEST_BATCH, _LARGEST_BATCH, _BATCH_SECONDS = 8, 256, 0.7
_TURN_SECONDS = 3.0  # A call that takes longer is taken to hang, and holds up no other.
_MOST_HANGING = 8  # Calls. With more, a recall does not try, since each keeps a thread.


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


@attrs.frozen(eq=False)
class _Call:
    """A call to the embedder that is under way."""

    background: bool
    started: float = attrs.field(factory=time.monotonic)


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
        self.may_stall = not isinstance(embedder, LocalEmbedder)
        self._paces = deque([0.0], maxlen=2)
        self._warned = False
        self._changed = threading.Condition()
        self._calls: set[_Call] = set()
        # Both hold digests, so that no text is kept.
        self._recent: cachetools.FIFOCache[bytes, Floats] = cachetools.FIFOCache(_RECENT_TEXTS)
        self._under_way: set[bytes] = set()

    @property
    def seconds_per_text(self) -> float:
        """The better of the last two batches, since the first also loads the model."""
        return min(self._paces)

    def calls_older_than(self, seconds: float) -> int:
        """Return how many calls have been under way for that long."""
        with self._changed:
            return sum(time.monotonic() - call.started > seconds for call in self._calls)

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
            patience = min(_TURN_SECONDS, deadline.seconds_left())
            self._changed.wait_for(lambda: self._under_way.isdisjoint(keys), patience)
            known = {key: self._recent[key] for key in keys if key in self._recent}
            new = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
            self._under_way.update(new)
        if new:
            made = {}
            try:
                vectors = self._call(self.embedder.embed, list(new.values()), background=background)
                made = dict(zip(new, vectors, strict=True))
            finally:
                with self._changed:
                    self._under_way.difference_update(new)
                    self._recent.update(made)
                    self._changed.notify_all()
            known |= made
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
        def ask() -> tuple[object, float]:
            with self._turn(background=background), tracing.span("embedding", texts=len(texts)):
                started = time.monotonic()
                answer = embed([content.well_formed(text) for text in texts])
                return answer, time.monotonic() - started

        try:
            limited = deadline.seconds_left() < math.inf
            if limited and self.calls_older_than(_TURN_SECONDS) >= _MOST_HANGING:
                raise deadline.Overdue
            answer, seconds = deadline.call(ask)
            vectors = _checked(answer, len(texts), self.space.dimension)
        except Exception as error:  # The embedder is the user's code, and the failure is reported.
            raise ModelError(self._report(error)) from error
        self.problem = None
        if not self.space.dimension:
            self.space = attrs.evolve(self.space, dimension=vectors.shape[1])
        if len(texts) > self.batch_size // 2:
            self._adapt(len(texts), seconds)
        return vectors

    @contextmanager
    def _turn(self, *, background: bool) -> Iterator[None]:
        """Keep our thread's calls apart from the program's, which may know nothing of threads."""
        call = _Call(background)
        with self._changed:
            if not self._thread_safe:
                self._wait_for_other_side(call)
            self._calls.add(call)
        try:
            yield
        finally:
            with self._changed:
                self._calls.remove(call)
                self._changed.notify_all()

    def _wait_for_other_side(self, call: _Call) -> None:
        """Wait, for a moment at most, for the other side's calls to end or be taken to hang."""
        if not call.background:
            self._calls.add(call)  # So that our thread starts no further call meanwhile.
        while True:
            others = [each.started for each in self._calls if each.background != call.background]
            latest = min(max(others, default=-math.inf), call.started)
            seconds = latest + _TURN_SECONDS - time.monotonic()
            if seconds <= 0:
                return
            self._changed.wait(seconds)

    def _adapt(self, count: int, seconds: float) -> None:
        self._paces.append(seconds / count)
        if seconds < _BATCH_SECONDS / 2:
            self.batch_size = min(self.batch_size * 2, _LARGEST_BATCH)
        elif seconds > _BATCH_SECONDS * 2:
            self.batch_size = max(self.batch_size // 2, _SMALLEST_BATCH)

    def _report(self, error: Exception) -> str:
        problem = str(error)
        if isinstance(error, deadline.Overdue):
            problem = f"The embedder {self.space.name} did not answer within recall.wait."
        elif not isinstance(error, ModelError):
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
