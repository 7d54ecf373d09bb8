"""The systems that are compared, behind one interface and on one embedder.

Each opens a folder, `add`s messages, gets `ready`, and gives the ids of its best hits among those
said by `as_of`. The peers are given each message after its speaker's name, which is how we embed it
too. LanceDB indexes a message's `words` in place of that, if it has any.
"""

import logging
import os
from pathlib import Path
from types import SimpleNamespace

from lossless_memory import Embedder, Memory
from lossless_memory.text import times


def spoken(message: dict) -> str:
    return f"{message['name']}: {message['content']}" if "name" in message else message["content"]


def seconds(at: str) -> float:
    return times.to_utc(at, "at").timestamp()


class Ours:
    def __init__(self, folder: Path, embedder: Embedder) -> None:
        self.memory = Memory.open(folder / "memory.duckdb", embedder=embedder)

    def add(self, messages: list[dict]) -> None:
        self.memory.conversation("benchmark").extend(messages)
        self.memory.embed_pending()

    def ready(self) -> None:
        pass

    def search(self, query: str, as_of: str | None = None, k: int = 10) -> list[str]:
        return [hit.record.external_id for hit in self.memory.recall(query, as_of=as_of, k=k)]

    def close(self) -> None:
        self.memory.close()


class LanceHybrid:
    """LanceDB's own hybrid search, over its full-text index and an IVF_HNSW_SQ vector index."""

    def __init__(self, folder: Path, embedder: Embedder) -> None:
        os.environ["LANCEDB_LOG"] = "error"  # A warning for each search would slow it down.
        import lancedb

        self._embedder = embedder
        self._database = lancedb.connect(folder)
        exists = (folder / "messages.lance").exists()
        self._table = self._database.open_table("messages") if exists else None

    def add(self, messages: list[dict]) -> None:
        import pyarrow as pa

        texts = list(map(spoken, messages))
        vectors = self._embedder.embed(texts)
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        words = [each.get("words", text) for each, text in zip(messages, texts, strict=True)]
        ids, at = [each["id"] for each in messages], [seconds(each["at"]) for each in messages]
        rows = pa.table({"id": ids, "text": words, "said_at": at, "vector": column})
        if self._table is None:
            self._table = self._database.create_table("messages", rows)
        else:
            self._table.add(rows)

    def ready(self) -> None:
        from lancedb.index import FTS, HnswSq

        self._table.create_index("text", config=FTS())
        self._table.create_index("vector", config=HnswSq(distance_type="cosine"))

    def search(self, query: str, as_of: str | None = None, k: int = 10) -> list[str]:
        search = self._table.search(query_type="hybrid").distance_type("cosine")
        search = search.vector(self._embedder.embed([query])[0]).text(query.replace('"', " "))
        if as_of:
            search = search.where(f"said_at <= {seconds(as_of)}", prefilter=True)
        return search.select(["id", "text"]).limit(k).to_arrow()["id"].to_pylist()

    def close(self) -> None:
        pass


class LanceFullText(LanceHybrid):
    def search(self, query: str, as_of: str | None = None, k: int = 10) -> list[str]:
        search = self._table.search(query.replace('"', " "), query_type="fts")
        if as_of:
            search = search.where(f"said_at <= {seconds(as_of)}", prefilter=True)
        return search.select(["id", "_score"]).limit(k).to_arrow()["id"].to_pylist()


class Mem0:
    """mem0 as a plain install sets it up, on embedded Qdrant, with `infer=False`."""

    def __init__(self, folder: Path, embedder: Embedder) -> None:
        os.environ |= {"MEM0_TELEMETRY": "False", "MEM0_DIR": str(folder)}
        logging.getLogger("mem0").setLevel(logging.ERROR)
        import mem0

        # Its clients have to be set up, though neither is ever called.
        unused = {"api_key": "none", "openai_base_url": "http://127.0.0.1:9"}
        store = {"path": str(folder / "qdrant"), "embedding_model_dims": 384, "on_disk": True}
        self._memory = mem0.Memory.from_config(
            {
                "llm": {"provider": "openai", "config": unused},
                "embedder": {"provider": "openai", "config": unused},
                "vector_store": {"provider": "qdrant", "config": store},
                "history_db_path": str(folder / "history.db"),
            }
        )
        self._memory.embedding_model = SimpleNamespace(
            embed=lambda text, _action=None: embedder.embed([text])[0].tolist()
        )

    def add(self, messages: list[dict]) -> None:
        for message in messages:
            said = [{"role": message["role"], "content": spoken(message)}]
            metadata = {"key": message["id"], "said_at": seconds(message["at"])}
            self._memory.add(said, user_id="user", infer=False, metadata=metadata)

    def ready(self) -> None:
        pass

    def search(self, query: str, as_of: str | None = None, k: int = 10) -> list[str]:
        filters = {"user_id": "user"} | ({"said_at": {"lte": seconds(as_of)}} if as_of else {})
        found = self._memory.search(query, top_k=k, filters=filters, threshold=0)
        return [each["metadata"]["key"] for each in found["results"]]

    def close(self) -> None:
        self._memory.vector_store.client.close()


SYSTEMS = {"ours": Ours, "lancedb": LanceHybrid, "mem0": Mem0}
