"""The index as derived data: saved, rebuilt, never mixed, and unable to fail a write."""

import attrs
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory
from lossless_memory.journal.scope_cache import open_store
from tests.recall.helpers import Hashing, say
from tests.support import BACKENDS, assistant, chatter, url_for, user

WORDS = st.lists(st.sampled_from(["ferry", "tram", "late", "Porto", "I", "why?"]), min_size=1)


def ranked(memory, query):
    return [(hit.text, round(hit.score, 4)) for hit in memory.recall(query)]


@settings(max_examples=4)
@given(st.lists(st.lists(WORDS.map(" ".join), min_size=1), min_size=1, max_size=3), WORDS)
def test_backends_rank_alike_however_the_index_was_built(tmp_path_factory, batches, query):
    folder, query, answers = tmp_path_factory.mktemp("stores"), " ".join(query), []
    for url in (url_for(backend, folder) for backend in BACKENDS):
        with Memory.open(url, embedder=Hashing()) as memory:
            for batch in batches:
                say(memory, *batch, at="2024-01-01")
                answer = ranked(memory, query)
        answers.append(answer)
        if url != "memory://":
            with Memory.open(url, embedder=Hashing()) as memory:
                answers.append(ranked(memory, query))
    assert answers[0]
    assert all(answer == answers[0] for answer in answers)


def test_a_reopen_embeds_nothing_again(disk_url):
    with Memory.open(disk_url, embedder=Hashing()) as memory:
        memory.conversation("chat").extend(chatter(2100))
        say(memory, "one more")
        memory.embed_pending()
        before = ranked(memory, "order 1500")
    with Memory.open(disk_url, embedder=(embedder := Hashing())) as memory:
        assert ranked(memory, "order 1500") == before
    assert embedder.seen == ["order 1500"]


def test_vectors_of_different_embedders_are_never_mixed(disk_url):
    said = ["ferry", "tram", "bus", "bike"]
    with Memory.open(disk_url, embedder=Hashing("x", 8)) as memory:
        list(map(memory.remember, said))
    for embedder in (Hashing("y", 16), Hashing("z", 8), Hashing("x", 32)):
        # Two plain functions share a name as well.
        for given_as in (embedder, lambda texts, embedder=embedder: embedder.embed(texts)):
            with Memory.open(disk_url, embedder=given_as) as memory:
                assert [memory.recall(text, mode="semantic")[0].text for text in said] == said
                assert memory.doctor().ok


def test_without_its_embedder_recall_says_so_once_and_catches_up(caplog):
    real, down = Hashing(), [True]

    def embed(texts):
        if down:
            raise ConnectionError("no network")
        return real.embed(texts)

    with Memory.open("memory://", embedder=embed) as memory:
        say(memory, "the ferry")
        say(memory, "the tram")
        found = memory.recall("ferry")
        assert (found[0].text, found.attempted["vector"]) == ("the ferry", "error")
        assert memory.status().pending["vectors"] == 2
        assert not memory.doctor().ok
        assert ["no network" in record.message for record in caplog.records] == [True]
        down.clear()
        assert memory.recall("ferry").attempted["vector"] == "ok"
        assert memory.status().pending["vectors"] == 0


def test_a_text_that_the_embedder_refuses_spares_the_rest():
    def embed(texts):
        return Hashing().embed(texts) * (np.nan if "poison" in texts else 1)

    with Memory.open("memory://", embedder=embed) as memory:
        say(memory, "ferry", "poison", "tram")
        assert memory.embed_pending() == memory.status().pending["vectors"] == 1
        assert memory.recall("tram").attempted["vector"] == "ok"


def test_a_damaged_index_is_passed_over_and_repaired():
    store = open_store("memory://")
    with Memory.open(store=store, embedder=Hashing()) as memory:
        memory.conversation("chat").extend(chatter(100))
        before = ranked(memory, "order 1050")
    for producer in store.producers("default"):
        for segment in list(store.segments("default", producer)):
            store.save_segment("default", attrs.evolve(segment, data=segment.data[:-9] + b"?" * 9))
    with Memory.open(store=store, embedder=Hashing()) as memory:
        assert ranked(memory, "order 1050") == before
        assert memory.doctor(repair=True).ok


def test_a_replys_key_words_are_whole_and_from_all_over_the_passage():
    steps = " ".join(f"step{n}" for n in range(200))
    with Memory.open("memory://", embedder=(embedder := Hashing())) as memory:
        memory.conversation("chat").extend([assistant(steps), assistant("किताबें खरीदनी " * 60)])
        memory.embed_pending()
    assert "किताबें खरीदनी" in embedder.seen or "खरीदनी किताबें" in embedder.seen
    assert any(text.endswith(("step197", "step198", "step199")) for text in embedder.seen)


def test_only_what_earns_a_vector_is_embedded():
    steps = "The ferry is the one that you want to take. " * 30
    with Memory.open("memory://", embedder=(embedder := Hashing())) as memory:
        chat = memory.conversation("chat")
        chat.extend([*chatter(60), user(f"{steps}Then a tram."), assistant(f"{steps}Then a bus.")])
        [summary, *_] = chat.compact(1_200).summaries
        memory.embed_pending()
        assert memory.recall("bus", mode="semantic")[0].record.role == "assistant"
        assert memory.recall("depot", kinds="summary", mode="semantic")
    assert any(text.endswith("take. Then a tram.") for text in embedder.seen)
    assert [text for text in embedder.seen if "bus" in text] == ["ferry want take bus", "bus"]
    assert not any(text.startswith(summary.text[:80]) for text in embedder.seen)
