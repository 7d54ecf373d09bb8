"""The parts that can be swapped. A Protocol never gains a required method."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import attrs

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

FORMAT_VERSION = 1
"""What a new store is stamped with. A store with a higher stamp is an `IncompatibleStore`."""

FORGOTTEN = "forgotten"
"""The type of a row after its purge."""

CountTokens: TypeAlias = Callable[[str], int]


class Row(NamedTuple):
    """One record as a store holds it. A tuple, because stores move them by the million."""

    seq: int
    """Its place in the scope: 1, 2, 3 and so on, without gaps."""
    commit: int
    """The `seq` of the first row of its commit."""
    id: str
    type: str
    at: int
    """Microseconds since 1970 in UTC, as is `recorded_at`."""
    recorded_at: int
    payload: str
    """A JSON object, free of lone surrogates."""

    def blanked(self) -> Row:
        """Return what a purge leaves of this row."""
        return self._replace(type=FORGOTTEN, payload="{}")


@attrs.frozen(kw_only=True)
class Segment:
    """Data that `producer` derived from the rows `first` to `last`, and can derive again.

    `head` is where the journal stood when those rows were read.
    """

    producer: str
    first: int
    last: int
    head: int
    data: bytes = attrs.field(repr=False)


@runtime_checkable
class Store(Protocol):
    """Keeps each scope's rows in order. Threads may share one; it raises only `StoreError`s."""

    def scopes(self) -> Sequence[str]:
        """Return the names of the scopes that have rows, sorted."""

    def head(self, scope: str) -> int:
        """Return the scope's last `seq`, or 0. Every call starts here, so it must be cheap."""

    def commit(self, scope: str, rows: Sequence[Row], expected_head: int) -> None:
        """Add all the rows durably or none; raise `HeadMoved` unless the head is as expected."""

    def read(self, scope: str, after: int, limit: int) -> Sequence[Row]:
        """Return, in order, the rows with `after < seq <= after + limit`."""

    def fetch(self, scope: str, ids: Collection[str]) -> Sequence[Row]:
        """Return, in order, those of the rows with these ids that exist."""

    def purge(self, scope: str, seqs: Collection[int]) -> None:
        """Blank these rows, drop each segment that spans one, and clear their bytes from disk.

        It is safe to repeat, and to interrupt.
        """

    def save_segment(self, scope: str, segment: Segment) -> None:
        """Keep a segment, in place of those of its producer that lie within its rows."""

    def segments(self, scope: str, producer: str, after: int = 0) -> Iterable[Segment]:
        """Return a producer's segments with `last > after`, ordered by `first`, then `last`."""

    def producers(self, scope: str) -> Sequence[str]:
        """Return the names of the producers that have segments in the scope, sorted."""

    def drop_segments(self, scope: str, producer: str) -> None:
        """Remove all of a producer's segments."""

    def close(self) -> None:
        """Release the store's files. Closing twice is fine."""


@runtime_checkable
class TellsLastRow(Protocol):
    """A store that knows its last row's id. Each read then notices if the store was replaced."""

    def last_row(self, scope: str) -> tuple[int, str]:
        """Return the scope's last `seq` and that row's id, or `(0, "")`, as cheaply as `head`."""


@attrs.frozen(kw_only=True)
class Query:
    """What a retriever is asked. The core applies the filters again, so they are only a help."""

    text: str
    scope: str
    limit: int
    conversation: str | None = None
    kinds: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    since: datetime | None = None
    until: datetime | None = None
    as_of: datetime | None = None


@runtime_checkable
class Retriever(Protocol):
    """Proposes records for the ranker to score."""

    @property
    def name(self) -> str:
        """Its key in `Recall.attempted` and `Hit.signals`."""

    def retrieve(self, query: Query) -> Iterable[tuple[str, float]]:
        """Return up to `query.limit` record ids, each with a score from 0 to 1."""


class Passage(NamedTuple):
    """A record's text, or one part of a long one. `vector` has length 1."""

    seq: int
    id: str
    text: str
    vector: NDArray[np.floating[Any]] | None


class StoreIndex(Protocol):
    """A search index that a backend keeps in its store, and that the core fills with passages.

    Its entry point, in the group `lossless_memory.retrievers`, is a function of the `Store` that
    returns one, or raises `InvalidInput` for another backend's store. `space` names what made the
    passages and vectors: keep spaces apart. `Store.purge` must remove a purged row's passages.
    """

    @property
    def needs_vectors(self) -> bool:
        """True if it searches by meaning, and False if by words. `mode=` chooses by this."""

    def head(self, scope: str, space: str) -> int:
        """Return the last `seq` that it was given, or 0."""

    def feed(self, scope: str, space: str, passages: Sequence[Passage], seqs: range) -> None:
        """Add all the passages of the rows `seqs`. Another process may be adding the same ones."""

    def search(
        self, query: Query, space: str, vector: NDArray[np.floating[Any]] | None
    ) -> Iterable[tuple[str, float]]:
        """Return record ids, each with its cosine, or with any score from 0 to 1 for full text."""


@runtime_checkable
class Reranker(Protocol):
    """Puts the hits of `recall(deep=True)` in order."""

    @property
    def name(self) -> str:
        """Its key in `Recall.attempted`, `Recall.errors` and `Hit.signals`."""

    def rerank(self, query: str, texts: Sequence[str]) -> Iterable[float]:
        """Return one score for each text, on any scale. Higher is better."""


@runtime_checkable
class Embedder(Protocol):
    """Turns texts into vectors."""

    @property
    def name(self) -> str:
        """Identifies the vector space: vectors made under different names are never mixed."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one row for each text."""


@runtime_checkable
class QueryEmbedder(Protocol):
    """An `Embedder` that gives a query another vector than a passage with the same words."""

    def embed_query(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one row for each query."""


@runtime_checkable
class TokenEmbedder(Protocol):
    """An `Embedder` that can serve `recall(deep=True)`."""

    def embed_tokens(self, texts: Sequence[str]) -> Sequence[NDArray[np.float32]]:
        """Return each text's vectors before pooling, with those of its start and end marks."""


@runtime_checkable
class ConcurrentEmbedder(Protocol):
    """An `Embedder` that says whether two threads may call it at once. Others take turns."""

    @property
    def thread_safe(self) -> bool: ...


@attrs.frozen(kw_only=True)
class Prompt:
    """One request to a language model. `purpose` says which job asks, such as "summary"."""

    system: str
    text: str
    max_tokens: int
    purpose: str
    schema: dict[str, Any] | None = attrs.field(default=None, hash=False)
    """A JSON Schema for the reply, for a model with structured output. `text` also describes it."""


@attrs.frozen
class Reply:
    """A model's answer. `model` is the one that really answered, if the provider says."""

    text: str
    model: str | None = None
    input_tokens: int | None = attrs.field(default=None, kw_only=True)
    output_tokens: int | None = attrs.field(default=None, kw_only=True)
    finish_reason: str | None = attrs.field(default=None, kw_only=True)


class LlmCall(Protocol):
    """Any plain or async function from a prompt to a reply."""

    def __call__(self, prompt: Prompt, /) -> Reply | str | Awaitable[Reply | str]: ...


@attrs.frozen(kw_only=True)
class SummaryRequest:
    """Text to summarize in `max_tokens`: a transcript at depth 0, and summaries above that."""

    text: str
    max_tokens: int
    depth: int = 0
    previous: str | None = None
    """The summary that comes before this one, for continuity."""
    focus: str | None = None


@runtime_checkable
class Summarizer(Protocol):
    """Writes summaries. The core judges each, and falls back on its own if it must."""

    def summarize(self, request: SummaryRequest) -> Reply | str: ...
