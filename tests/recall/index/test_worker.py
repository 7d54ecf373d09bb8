"""Vectors follow a write on a thread, and each text is embedded once."""

import subprocess
import sys
import threading
import time

import pytest

from lossless_memory import Memory, ModelError
from lossless_memory.journal.scope_cache import open_store
from tests.recall.helpers import Hashing, say, texts
from tests.support import chatter, user


class Gated(Hashing):
    """Holds back every text but the query until `gate` is set."""

    thread_safe = True

    def __init__(self):
        super().__init__()
        self.gate, self.entered = threading.Event(), threading.Event()

    def embed(self, texts):
        if texts != ["query"]:
            self.entered.set()
            assert self.gate.wait(60)
        return super().embed(texts)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def saved_vectors(store, scope="default"):
    producers = [name for name in store.producers(scope) if "/vectors/" in name]
    return [segment for name in producers for segment in store.segments(scope, name)]


def test_a_write_returns_before_its_vectors_and_a_recall_waits_for_them(url):
    with Memory.open(url, embedder=(embedder := Gated())) as memory:
        say(memory, "the query", "a tram")
        assert embedder.entered.wait(60)
        say(memory, "a bus")
        assert texts(memory.recall("tram", mode="full_text"))[0] == "a tram"
        assert memory.status().pending["vectors"] == 3
        threading.Timer(0.05, embedder.gate.set).start()
        found = memory.recall("query", mode="semantic")
        assert (found[0].text, found.suggestions) == ("the query", ())
        assert memory.status().pending["vectors"] == 0


def test_a_recall_says_how_much_of_a_long_backlog_remains():
    config = {"recall": {"wait": 0}}
    with Memory.open("memory://", embedder=(embedder := Gated()), config=config) as memory:
        memory.conversation("chat").extend([*chatter(99), user("the query")])
        found = memory.recall("query")
        assert found[0].text == "the query"
        assert found.suggestions[0].startswith("100 texts have no vector yet.")
        assert memory.doctor().ok
        threading.Timer(0.05, embedder.gate.set).start()
        told = []
        assert memory.embed_pending(progress=lambda *figures: told.append(figures)) == 0
        assert told == sorted(told)
        assert told[-1][0] == told[-1][1]
        assert memory.recall("query").suggestions == ()
    assert len(embedder.seen) == len(set(embedder.seen)) == 101


def test_embed_pending_raises_if_the_embedder_is_down():
    with Memory.open("memory://", embedder=lambda texts: 1 / 0) as memory:
        say(memory, "a tram")
        with pytest.raises(ModelError, match="ZeroDivisionError"):
            memory.embed_pending()


def test_the_question_that_was_appended_is_not_embedded_again_as_the_query():
    with Memory.open("memory://", embedder=(embedder := Hashing())) as memory:
        chat, asked = memory.conversation("chat"), [f"Is tram {n} late?" for n in range(20)]
        for question in asked:
            chat.append(user(question))
            memory.recall(question)
    assert embedder.seen == asked


def test_an_embedder_with_its_own_form_for_queries_is_asked_for_it():
    embedder = Hashing()
    embedder.embed_query = lambda texts: embedder.embed([f"query: {text}" for text in texts])
    with Memory.open("memory://", embedder=embedder) as memory:
        say(memory, "a tram")
        memory.recall("a tram")
    assert sorted(embedder.seen) == ["a tram", "query: a tram"]


def test_an_embedder_is_not_called_by_our_thread_and_the_program_at_once():
    busy, real = threading.Lock(), Hashing()

    def embed(texts):
        assert busy.acquire(blocking=False)
        time.sleep(0.002)
        busy.release()
        return real.embed(texts)

    with Memory.open("memory://", embedder=embed) as memory:
        for n in range(20):
            say(memory, f"tram {n}")
            assert not memory.recall(f"bus {n}").errors


def test_eviction_embeds_nothing_again():
    with Memory.open("memory://", embedder=(embedder := Hashing())) as memory:
        for turn in range(3):
            for scope in map(memory.scope, "abc"):
                say(scope, f"{scope!r} {turn}")
                scope._journal().evict()
        assert all(len(memory.scope(name).recall("it", mode="semantic")) for name in "abc")
    assert len(embedder.seen) == 3 * 3 + 1


def test_workers_embed_what_they_wrote_and_load_the_rest():
    store, embedders = open_store("memory://"), [Hashing() for _ in range(4)]
    workers = [Memory.open(store=store, embedder=embedder) for embedder in embedders]
    for turn in range(40):
        say(workers[turn % 4], f"tram {turn}")
    until(lambda: not any(worker.status().pending["vectors"] for worker in workers))
    for worker in workers:
        assert worker.recall("tram 7", mode="semantic")[0].text == "tram 7"
        worker.close()
    assert sum(len(embedder.seen) for embedder in embedders) == 40 + 3


def test_small_segments_are_merged():
    store = open_store("memory://")
    with Memory.open(store=store, embedder=Hashing()) as memory:
        for start in range(0, 540, 12):
            memory.conversation("chat").extend(chatter(12, start))
            memory.embed_pending()
            assert len(saved_vectors(store)) <= 17
    assert (saved_vectors(store)[0].first, saved_vectors(store)[0].last) == (1, 512)
    with Memory.open(store=store, embedder=Hashing()) as memory:
        assert memory.status().pending["vectors"] == 0


def test_a_text_that_is_forgotten_while_it_is_embedded_leaves_no_vector():
    store = open_store("memory://")
    with Memory.open(store=store, embedder=(embedder := Gated())) as memory:
        secret, _ = say(memory, "a secret", "a tram")
        assert embedder.entered.wait(60)
        memory.forget(secret.id)
        embedder.gate.set()
        assert texts(memory.recall("a secret", mode="semantic")) == ["a tram"]
    assert [(segment.first, segment.last) for segment in saved_vectors(store)] == [(2, 2)]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["memory.close()", "pass"])
def test_a_script_exits_while_its_embedder_hangs_and_loses_nothing(tmp_path, ending):
    script = f"""if True:
        import sys, threading
        from lossless_memory import Memory
        memory = Memory.open(sys.argv[1], embedder=lambda texts: threading.Event().wait())
        memory.remember("a tram")
        {ending}
    """
    command = [sys.executable, "-c", script, tmp_path / "m.duckdb"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (run.returncode, run.stderr) == (0, "")
    with Memory.open(tmp_path / "m.duckdb", embedder=Hashing()) as memory:
        assert texts(memory.recall("tram", mode="semantic")) == ["a tram"]


@pytest.mark.parametrize("stalls_on", ["tram", "ferry", ""], ids=["a message", "the query", "all"])
def test_a_stalled_embedder_does_not_hold_a_recall(stalls_on):
    """The embedder is released only afterwards, so a recall that waited for it would never end."""
    release, real = threading.Event(), Hashing()

    def embed(texts):
        if any(stalls_on in text for text in texts):
            assert release.wait(60)
        return real.embed(texts)

    with Memory.open("memory://", embedder=embed, config={"recall": {"wait": 0.1}}) as memory:
        say(memory, "a tram to the harbour")
        found = memory.recall("harbour ferry")
        assert texts(found) == ["a tram to the harbour"]
        assert "recall.wait" in str(found.errors) or "no vector yet" in found.suggestions[0]
        release.set()
        assert memory.embed_pending() == 0
        assert memory.recall("harbour ferry").attempted["vector"] == "ok"


def test_a_stalled_second_pass_does_not_hold_a_recall():
    release = threading.Event()

    class Stalling(Hashing):
        def embed_tokens(self, texts):
            assert release.wait(60)

    with Memory.open("memory://", embedder=Stalling(), config={"recall": {"wait": 0.1}}) as memory:
        say(memory, "a tram to the harbour")
        found = memory.recall("harbour", deep=True)
        release.set()
    assert texts(found) == ["a tram to the harbour"]
    assert "recall.wait" in found.errors["deep"]
