"""Turning the `retrievers` setting into adapters."""

from collections.abc import Iterable, Sequence
from importlib.metadata import entry_points
from typing import Any

from lossless_memory.errors import InvalidInput
from lossless_memory.protocols import Retriever
from lossless_memory.recall.index.embedding import CheckedEmbedder
from lossless_memory.recall.index.indexer import Indexer
from lossless_memory.recall.retrievers.builtin import FullTextRetriever, VectorRetriever
from lossless_memory.recall.retrievers.external import StoreIndexRetriever, UserRetriever
from lossless_memory.recall.retrievers.graph import GraphRetriever
from lossless_memory.recall.retrievers.interface import RetrieverAdapter
from lossless_memory.text import validation

_ENTRY_POINTS = "lossless_memory.retrievers"


def as_list(wanted: object) -> list[Any]:
    items = [wanted] if isinstance(wanted, str | Retriever) else wanted
    listed = list(items) if isinstance(items, Iterable) else []
    if not listed:
        raise InvalidInput('retrievers must list at least one, such as "fts".')
    return listed


def adapters(
    wanted: Sequence[Any],
    indexer: Indexer,
    embedder: CheckedEmbedder | None,
) -> list[RetrieverAdapter]:
    """Return an adapter for each name or `Retriever`. With no embedder, `vector` is left out."""
    builtin: dict[str, RetrieverAdapter | None] = {
        FullTextRetriever.name: FullTextRetriever(),
        VectorRetriever.name: VectorRetriever(embedder) if embedder else None,
        GraphRetriever.name: GraphRetriever(),
    }

    def adapt(item: Any) -> RetrieverAdapter | None:
        if isinstance(item, Retriever):
            return UserRetriever(item)
        if not isinstance(item, str):
            raise InvalidInput(
                f"The retriever {validation.brief(item)} needs a `name` "
                "and a `retrieve(query)` method."
            )
        if item in builtin:
            return builtin[item]
        offered = entry_points(group=_ENTRY_POINTS)
        name = validation.choice(item, "retriever", [*builtin, *offered.names])
        return StoreIndexRetriever(name, offered[name].load(), indexer, embedder)

    chosen = list(filter(None, map(adapt, wanted)))
    names = [item if isinstance(item, str) else item.name for item in wanted]
    if len(set(names)) < len(names):
        raise InvalidInput(f"Two retrievers share a name: {', '.join(names)}. Rename or drop one.")
    return chosen
