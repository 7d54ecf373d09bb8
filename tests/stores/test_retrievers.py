"""LanceDB's own indexes as retrievers."""

import secrets
import shutil
from contextlib import closing

import lancedb
import numpy as np
import pytest

from lossless_memory import InvalidInput, Memory
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.protocols import Passage, Query
from lossless_memory.testing.conformance import add
from lossless_memory_lancedb import retrievers
from tests.harness.seaweed import BUCKET
from tests.harness.soak import embed
from tests.support import chatter, user

BOTH = ["lancedb_fts", "lancedb_vector"]


@pytest.fixture
def url(tmp_path):
    return f"lancedb://{tmp_path}/store"


@pytest.fixture
def store(url):
    with closing(open_store(url)) as opened:
        yield opened


def open_memory(url, names=BOTH, embedder=embed, **store):
    config = {"recall": {"retrievers": names}, "store": store}
    return Memory.open(url, config=config, embedder=embedder)


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def table(folder, name):
    [path] = folder.rglob(f"index-{name}-*.lance")
    return lancedb.connect(path.parent).open_table(path.stem)


@pytest.mark.parametrize("name", BOTH)
def test_each_finds_old_and_new_records_of_its_scope_alone(url, name):
    with open_memory(url, [name]) as memory, open_memory(url, [name]) as other:
        assert memory.recall("anything").attempted == {name: "empty"}
        memory.scope("other").remember("the ferry leaves at nine")
        memory.conversation("c").extend(chatter(6))
        for text in ["the ferry leaves at nine", "her sister keeps bees"]:
            said = other.conversation("c").append(user(text))
            found = memory.recall(text)
            assert (found[0].id, found.attempted) == (said.id, {name: "ok"})
            assert name in found[0].signals


@pytest.mark.parametrize(("mode", "name"), [("full_text", BOTH[0]), ("semantic", BOTH[1])])
def test_a_mode_chooses_among_them(url, mode, name):
    with open_memory(url) as memory:
        memory.remember("keeps bees")
        found = memory.recall("keeps bees", mode=mode)
    assert found.attempted == {name: "ok"}
    assert ("fts" in found[0].signals) == (mode == "full_text")


def test_a_filter_applies_before_the_cut(url):
    with Memory.open(url, embedder=None, retrievers="lancedb_fts") as memory:
        memory.conversation("loud").extend([{"role": "user", "content": "ferry ferry"}] * 200)
        said = memory.conversation("quiet").append({"role": "user", "content": "a ferry, I think"})
        assert [hit.id for hit in memory.recall("ferry", conversation="quiet")] == [said.id]


def test_any_text_can_be_stored_and_asked(url):
    texts = ["明天升级redis集群", "edge-cache v3.7", "a\0b\ud83d zebra", "x' OR 'y'='y"]
    with open_memory(url, ["lancedb_fts"]) as memory:
        for text in texts:
            memory.remember(text)
        for query, text in zip(
            ["集群", '"edge-cache', "\ud83d zebra\0", "x' OR"], texts, strict=True
        ):
            found = memory.recall(query)
            assert (found[0].text, found.errors) == (text, {})


def test_passages_are_embedded_once_and_embedders_are_kept_apart(url):
    seen = []

    def counting(texts):
        seen.extend(texts)
        return embed(texts)

    for embedder in [counting, lambda texts: embed(texts)[:, :8] + 1, counting]:
        with open_memory(url, embedder=embedder) as memory:
            memory.remember("keeps bees")
            doomed = memory.remember("likes tea")
            assert memory.recall("bees").attempted == dict.fromkeys(BOTH, "ok")
            memory.forget(doomed.id)
            assert [hit.text for hit in memory.recall("tea")] == ["keeps bees"]
    assert sum("keeps bees" in text for text in seen) == 1


def forget_erases_the_text_the_words_and_the_vector(memory, stored_bytes):
    def vector(text):
        [counts] = embed([text])
        return (counts / np.linalg.norm(counts)).tobytes()

    secret, kept = "PIN zyxxyz 4711 4711 4711 is hidden", "the qwerty ferry"
    doomed, _ = memory.remember(secret), memory.remember(kept)
    assert memory.recall("zyxxyz")[0].id == doomed.id
    assert all(trace in stored_bytes() for trace in (b"zyxxyz", vector(secret)))
    memory.forget(doomed.id)
    left = stored_bytes()
    assert (b"zyxxyz" in left, vector(secret) in left, vector(kept) in left) == (False, False, True)
    found = memory.recall("zyxxyz ferry")
    assert ([hit.text for hit in found], found.attempted) == ([kept], dict.fromkeys(BOTH, "ok"))


def test_forget_erases_their_bytes(url, tmp_path):
    with open_memory(url) as memory:
        forget_erases_the_text_the_words_and_the_vector(memory, lambda: on_disk(tmp_path))


@pytest.mark.slow
def test_forget_erases_their_bytes_on_s3(seaweed):
    prefix = secrets.token_hex(4)
    with open_memory(f"s3://{BUCKET}/{prefix}", options=seaweed.options) as memory:
        forget_erases_the_text_the_words_and_the_vector(
            memory, lambda: b"".join(seaweed.objects(prefix).values())
        )


def test_a_purge_leaves_no_index_file_and_a_late_feed_brings_nothing_back(store, tmp_path):
    index, rows = retrievers.full_text(store), add(store, "s", "a", "b", "c")
    passages = [Passage(row.seq, row.id, f"marker{row.seq}", None) for row in rows]
    index.feed("s", "x", passages[:1], range(1, 2))
    assert list(tmp_path.rglob("_indices/*/*"))
    store.purge("s", [2])
    assert not list(tmp_path.rglob("_indices/*/*"))
    for _ in range(2):  # As when two processes feed the same rows.
        index.feed("s", "x", passages, range(1, 4))
    found = index.search(Query(text="marker1 marker2 marker3", scope="s", limit=9), "x", None)
    assert sorted(id for id, _ in found) == sorted([rows[0].id, rows[2].id])
    assert b"marker2" not in on_disk(tmp_path)


def test_many_vectors_get_an_index_even_after_rows_without_any(store, tmp_path, monkeypatch):
    monkeypatch.setattr(retrievers, "_FLAT_ROWS", 300)
    index, rows = retrievers.vectors(store), add(store, "s", *"a" * 402)
    matrix = np.random.default_rng(0).normal(size=(400, 16)).astype(np.float32)
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)
    query = Query(text="", scope="s", limit=3)
    index.feed("s", "x", [], range(1, 2))
    assert index.search(query, "x", matrix[7]) == []
    passages = [Passage(r.seq, r.id, "", v) for r, v in zip(rows[1:-1], matrix, strict=True)]
    index.feed("s", "x", passages, range(2, 402))
    index.feed("s", "x", [], range(402, 403))
    assert index.head("s", "x") == 402
    assert table(tmp_path, "lancedb_vector").list_indices()
    assert index.search(query, "x", matrix[7])[0] == (rows[8].id, pytest.approx(1, abs=1e-5))


def test_single_feeds_are_folded_into_the_index(store, tmp_path):
    index = retrievers.full_text(store)
    for row in add(store, "s", *"a" * 20):
        index.feed("s", "x", [Passage(row.seq, row.id, "ferry", None)], range(row.seq, row.seq + 1))
    [built] = table(tmp_path, "lancedb_fts").list_indices()
    assert built.num_indexed_rows > 10
    assert len(list(tmp_path.rglob("index-*/data/*"))) < 10


def test_a_damaged_index_is_reported_and_rebuilt(url, tmp_path):
    with open_memory(url, ["lancedb_fts"]) as memory:
        memory.remember("keeps bees")
        memory.recall("bees")
    shutil.rmtree(next(tmp_path.rglob("_indices")))
    with open_memory(url, ["lancedb_fts"]) as memory:
        assert "rebuilds" in memory.recall("bees").errors["lancedb_fts"]
        assert memory.recall("bees")[0].text == "keeps bees"


@pytest.mark.parametrize("name", BOTH)
def test_another_backend_is_refused(name):
    with pytest.raises(InvalidInput, match=f"{name} needs a lancedb://.*InMemoryStore"):
        open_memory("memory://", [name])


def test_full_text_has_every_word_of_a_long_reply(url):
    reply = {"role": "assistant", "content": " ".join(f"step{n}" for n in range(300))}
    with Memory.open(url, embedder=None, retrievers="lancedb_fts") as memory:
        memory.conversation("c").append(reply)
        assert all(memory.recall(f"step{n}") for n in range(250, 256))
