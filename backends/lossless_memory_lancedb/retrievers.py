"""LanceDB's own indexes, as the retrievers `lancedb_fts` and `lancedb_vector`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa
from lancedb.index import FTS, IvfSq
from lancedb.query import LanceVectorQueryBuilder, MatchQuery
from lancedb.table import Table
from numpy.typing import NDArray

from lossless_memory.backend import Passage, Query, Store, StoreIndex, well_formed
from lossless_memory.errors import InvalidInput
from lossless_memory_lancedb import passage_table
from lossless_memory_lancedb.cache_table import CacheTable
from lossless_memory_lancedb.location import UNCOMPRESSED
from lossless_memory_lancedb.store import LanceDBStore

_HALF_SCORE = 5.0  # BM25 has no upper bound. This much of it counts as 0.5.
_FLAT_ROWS = 10_000  # Below this, comparing all the vectors is quick enough, and exact.

_Vector = NDArray[np.floating[Any]]
_Found = list[tuple[str, float]]


def full_text(store: Store) -> StoreIndex:
    return _FullText(store, "lancedb_fts")


def vectors(store: Store) -> StoreIndex:
    return _Vectors(store, "lancedb_vector")


class _Index(ABC):
    """Keeps a table for each space beside the scope's journal."""

    def __init__(self, store: Store, name: str) -> None:
        if not isinstance(store, LanceDBStore):
            raise InvalidInput(
                f"The retriever {name} needs a lancedb:// or s3:// store, not "
                f'{type(store).__name__}. Use "fts" and "vector", which work on any store.'
            )
        self._store = store
        self._prefix = f"{passage_table.PREFIX}{name}-"

    def head(self, scope: str, space: str) -> int:
        return self._store._shard(scope).with_cache(self._prefix + space, passage_table.head, 0)

    def feed(self, scope: str, space: str, passages: Sequence[Passage], seqs: range) -> None:
        columns = {
            "seq": pa.array([each.seq for each in passages], pa.int64()),
            "id": pa.array([each.id for each in passages], pa.string()),
        }
        rows = self._with_content(pa.table(columns), passages)
        self._store._shard(scope).add_passages(self._prefix + space, rows, seqs, self._build)

    def search(self, query: Query, space: str, vector: _Vector | None) -> _Found:
        def search(stored: CacheTable) -> _Found | None:
            return None if stored.table is None else self._search(stored.table, query, vector)

        found = self._store._shard(query.scope).with_cache(self._prefix + space, search, None)
        if found is None and self._store.head(query.scope):
            raise passage_table.was_reset()
        return found or []

    @abstractmethod
    def _with_content(self, rows: pa.Table, passages: Sequence[Passage]) -> pa.Table: ...

    @abstractmethod
    def _build(self, table: Table, added: int) -> None: ...

    @abstractmethod
    def _search(self, table: Table, query: Query, vector: _Vector | None) -> _Found: ...


class _FullText(_Index):
    needs_vectors = False

    def _with_content(self, rows: pa.Table, passages: Sequence[Passage]) -> pa.Table:
        field = pa.field("text", pa.large_string(), metadata=UNCOMPRESSED)
        texts = [well_formed(each.text) for each in passages]
        return rows.append_column(field, pa.array(texts, field.type))

    def _build(self, table: Table, added: int) -> None:
        if not table.list_indices():
            # ICU also finds the words of scripts that have no spaces.
            table.create_index("text", config=FTS(base_tokenizer="icu/split"))

    def _search(self, table: Table, query: Query, vector: _Vector | None) -> _Found:
        # Unlike a query string, this has no syntax.
        words = MatchQuery(well_formed(query.text), "text")  # type: ignore[call-arg]
        rows = table.search(words).select(["id", "_score"]).limit(query.limit).to_list()
        return [(row["id"], row["_score"] / (row["_score"] + _HALF_SCORE)) for row in rows]


class _Vectors(_Index):
    needs_vectors = True

    def _with_content(self, rows: pa.Table, passages: Sequence[Passage]) -> pa.Table:
        if not passages:
            return rows
        matrix = np.array([each.vector for each in passages], np.float32)
        column = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
        return rows.append_column("vector", column)

    def _build(self, table: Table, added: int) -> None:
        count = table.count_rows()
        # The partitions are trained again each time that the table has doubled.
        before, now = ((rows // _FLAT_ROWS).bit_length() for rows in (count - added, count))
        if now and (now > before or not table.list_indices()):
            table.create_index("vector", config=IvfSq(distance_type="dot"))

    def _search(self, table: Table, query: Query, vector: _Vector | None) -> _Found:
        if "vector" not in table.schema.names:
            return []
        search = cast(LanceVectorQueryBuilder, table.search(vector, vector_column_name="vector"))
        nearest = search.distance_type("dot").refine_factor(2).limit(query.limit)
        rows = nearest.select(["id", "_distance"]).to_list()
        return [(row["id"], 1 - row["_distance"]) for row in rows]
