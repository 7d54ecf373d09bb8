"""The retrievers that are not part of the index: users', higher layers' and backends'."""

import math
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from itertools import islice
from typing import TypeAlias

import attrs

from lossless_memory import validation
from lossless_memory.errors import InvalidInput, LosslessMemoryError, ModelError
from lossless_memory.journal import saved_segments
from lossless_memory.journal.journal import Journal
from lossless_memory.protocols import Passage, Query, Retriever, Store, StoreIndex
from lossless_memory.recall.index import segment_format
from lossless_memory.recall.index.embedding import Embedding
from lossless_memory.recall.index.indexer import Upkeep

FTS, VECTOR = "fts", "vector"

Extra: TypeAlias = Mapping[str, Callable[[Journal], Retriever]]

_GROUP = "lossless_memory.retrievers"
_FEED_ROWS = 4096
# A backend's candidates are weighed by their words as well, so its own score has half the say.
_STORED_SHARE = 0.5


@attrs.frozen
class Choice:
    """The retrievers that the settings name, by where they run."""

    names: tuple[str, ...]
    given: Mapping[str, Retriever]
    extra: Extra
    stored: Mapping[str, Callable[[Store], StoreIndex]]


def choose(wanted: object, extra: Extra) -> Choice:
    items = [wanted] if isinstance(wanted, str) or hasattr(wanted, "retrieve") else wanted
    if not isinstance(items, Iterable) or not (items := list(items)):
        raise InvalidInput(f'retrievers must list at least one, such as "{FTS}".')
    given, stored, names = {}, {}, []
    for item in items:
        if hasattr(item, "name") and hasattr(item, "retrieve"):
            names.append(validation.name(item.name, "A retriever's name"))
            given[item.name] = item
        elif not isinstance(item, str):
            raise InvalidInput(
                f"The retriever {validation.brief(item)} needs a `name` "
                "and a `retrieve(query)` method."
            )
        elif item in (FTS, VECTOR, *extra):
            names.append(item)
        else:
            offered = entry_points(group=_GROUP)
            names.append(
                validation.choice(item, "retriever", [FTS, VECTOR, *extra, *offered.names])
            )
            stored[item] = offered[item].load()
    if len(set(names)) < len(names):
        raise InvalidInput(f"Two retrievers share a name: {', '.join(names)}. Rename or drop one.")
    chosen = {name: make for name, make in extra.items() if name in names and name not in given}
    return Choice(tuple(names), given, chosen, stored)


def collect(found: Iterable[tuple[str, float]], limit: int) -> dict[str, float]:
    """Return a retriever's answer as each id's best score, held to the range from 0 to 1."""
    scores: dict[str, float] = {}
    for id, score in islice(found, limit):
        if not isinstance(id, str) or not math.isfinite(score):
            raise ValueError(f"it must give (id, score) pairs, not {validation.brief((id, score))}")
        scores[id] = max(scores.get(id, 0.0), min(float(score), 1.0))
    return scores


def describe(error: Exception) -> str:
    ours = isinstance(error, LosslessMemoryError)
    return str(error) if ours else f"{type(error).__name__}: {error!s:.200}"


def search(
    journal: Journal,
    upkeep: Upkeep,
    make: Callable[[Store], StoreIndex],
    embedding: Embedding | None,
    query: Query,
) -> Iterable[tuple[str, float]]:
    """Bring a backend's index up to date, and ask it."""
    with journal.read() as view:
        target = view.attach(make, lambda: make(journal.store))
    space = feed(journal, upkeep, target, embedding)
    vector = embedding.embed([query.text])[0] if embedding and target.needs_vectors else None
    found = target.search(query, space, vector)
    return [(id, score * _STORED_SHARE) for id, score in found]


def feed(journal: Journal, upkeep: Upkeep, target: StoreIndex, embedding: Embedding | None) -> str:
    """Give a backend's index the passages that it lacks, and return the name of their space."""
    space = f"v{segment_format.VERSION}"
    if target.needs_vectors:
        if not embedding:
            raise ModelError("This retriever needs vectors. Open the memory with an embedder.")
        space += f"_{embedding.key()}"
    while True:
        fed = target.head(journal.scope, space)
        with upkeep.read(journal) as (view, index):
            head, seqs = view.head, range(fed + 1, min(fed + _FEED_ROWS, view.head) + 1)
            if not seqs:
                return space
            rows = index.rows_in(seqs, embeddable=target.needs_vectors)
            texts, owners = index.texts(view, rows), index.table.seq[rows].tolist()
            passages = [
                Passage(s, view.ids[s], t, None) for s, t in zip(owners, texts, strict=True)
            ]
        if embedding and target.needs_vectors:
            batches = (embedding.embed(texts[n : n + 256]) for n in range(0, len(texts), 256))
            vectors = (vector for each in batches for vector in each)
            passages = [p._replace(vector=v) for p, v in zip(passages, vectors, strict=True)]
        target.feed(journal.scope, space, passages, seqs)
        saved_segments.purge_again(journal, seqs, head)
        if seqs[-1] == head:
            return space
