"""A marker is shown in each backend's files, and then shown to be gone."""

import json
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from lossless_memory import Memory, NotFound
from lossless_memory.journal import saved_segments
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.recall.index import vectors
from lossless_memory.text.words import TERM_BITS, analyzer
from tests.support import url_for, user

MARKER = "Zq7kestrel9x"
HOLDERS = {"message", "summary", "note", "amendment", "supersession", "extraction", "synthesis"}
HISTORY = [user(f"My safe is called {MARKER}.", id="m0")] + [
    user(f"Neighbour {n} talks about the garden, the weather and Lisbon. " * 3, id=f"m{n}")
    for n in range(1, 40)
]


def model(prompt):
    """Repeats the marker whenever it was shown it."""
    seen = MARKER if MARKER in prompt.text + prompt.system else "Lisbon"
    if prompt.purpose == "entities":
        return json.dumps({"entities": [{"name": seen, "type": "thing"}]})
    return f"They spoke of {seen}."


def opened(url):
    return Memory.open(url, embedder=None, llm=model)


def spread(url):
    """Get the marker into every kind of record, and return the id of the message it came from."""
    with opened(url) as memory:
        chat = memory.conversation("c")
        said = chat.extend(HISTORY)[0]
        chat.context(1200)
        note = memory.remember(f"owns {MARKER}", sources=said.id, metadata={"safe": MARKER})
        memory.remember(f"owns {MARKER}", tags=MARKER)
        memory.supersede(memory.remember("owns no safe").id, note.id, reason=f"got {MARKER}")
        memory.remember("likes the garden")
        memory.extract_entities()
        memory.synthesize(since="2000-01-01")
        memory.scope("other").remember("a bystander")
        assert memory.recall(MARKER)[0].record.text.count(MARKER)
    assert holders(url) == {*HOLDERS, "index"}
    assert files(url)
    return said.id


def files(url, marker=MARKER):
    sought = (marker.encode() if isinstance(marker, str) else marker).lower()
    paths = filter(Path.is_file, Path(url.partition("://")[2]).parent.rglob("*"))
    return [path for path in paths if sought in path.read_bytes().lower()]


def holders(url):
    """Return the types that hold the marker, as the store decodes them: files may compress."""
    (term, *_) = analyzer("english").terms(MARKER)
    filed_as = (term >> TERM_BITS - 32).to_bytes(4, "little")
    with closing(open_store(url)) as store:
        found = {row.type for row in store.read("default", 0, 10**6) if MARKER in row.payload}
        saved = (s for name in store.producers("default") for s in store.segments("default", name))
        return found | {"index" for segment in saved if filed_as in segment.data}


def assert_not_served(memory, id):
    with pytest.raises(NotFound):
        memory.get(id)
    chat = memory.conversation("c")
    assert chat.sync(HISTORY) == []
    assert list(memory.grep(MARKER)) == memory.entities(MARKER) == []
    assert not any(MARKER in hit.record.text for hit in memory.recall(MARKER))
    assert MARKER not in json.dumps(chat.context(1200).messages)
    assert MARKER not in memory.synthesize(since="2000-01-01").text


def assert_neighbours_intact(memory):
    assert [message.raw for message in memory.conversation("c").messages()] == HISTORY[1:]
    assert [note.text for note in memory.notes()] == ["likes the garden"]
    assert memory.entity("Lisbon").count == 39
    assert memory.recall("Neighbour 17", kinds="message")[0].record.external_id == "m17"
    assert [note.text for note in memory.scope("other").notes()] == ["a bystander"]
    assert memory.doctor().problems == ()


def test_forget_clears_the_files_and_every_open_memory(disk_url):
    id = spread(disk_url)
    with opened(disk_url) as memory, opened(disk_url) as other:
        assert other.entity(MARKER).count
        assert other.recall(MARKER)
        assert set(memory.forget(id).counts) >= HOLDERS
        assert not files(disk_url)
        for each in (other, memory):
            assert_not_served(each, id)
            assert_neighbours_intact(each)
    assert not files(disk_url)
    assert not holders(disk_url)


def test_a_vector_leaves_the_files_and_no_open_memory_writes_it_back(disk_url):
    def saved_vectors():
        with closing(open_store(disk_url)) as store:
            (name,) = (name for name in store.producers("default") if "vectors" in name)
            segments = [
                vectors.load(saved_segments.unseal(s)) for s in store.segments("default", name)
            ]
        return [vector.tobytes() for _, values, _ in segments for vector in values]

    with Memory.open(disk_url) as memory:
        said = memory.conversation("c").extend(HISTORY[:4])[0]
    secret, *others = saved_vectors()
    assert files(disk_url, secret)
    with Memory.open(disk_url) as other, Memory.open(disk_url) as memory:
        other.remember("This vector is saved with the others, on closing.")
        assert other.recall("strongbox")[0].id == said.id
        memory.forget(said.id)
        assert not files(disk_url, secret)
    assert files(disk_url, secret) == files(disk_url) == []
    assert set(others) <= set(saved_vectors())


@pytest.mark.parametrize(("backend", "share"), [("duckdb", 0), ("duckdb", 0.6), ("lancedb", 0.4)])
def test_a_purge_that_is_killed_resumes(backend, share, tmp_path):
    url = url_for(backend, tmp_path)
    id = spread(url)
    with opened(url) as other:
        assert other.recall(MARKER)
        command = [sys.executable, Path(__file__).with_name("killed.py"), url, id, str(share)]
        assert subprocess.run(command, timeout=120).returncode == -signal.SIGKILL
        assert not other.doctor().ok
        assert_not_served(other, id)
        with opened(url) as memory:
            assert_neighbours_intact(memory)
    assert not files(url)
    assert not holders(url)


def test_forget_scope_leaves_nothing_but_other_scopes(disk_url, tmp_path):
    spread(disk_url)
    with opened(disk_url) as memory:
        ids = [memory.remember(f"{MARKER} {n}").id for n in range(250 if "duck" in disk_url else 9)]
        memory.consolidate(ids[::2], f"many {MARKER}", reason=MARKER)
        memory.memorize(f"The manual of {MARKER}", description=MARKER)
        memory.synthesize(since="2000-01-01")
        memory.export(tmp_path / "export")
        memory.forget_scope()
        assert memory.activity() == memory.entities() == memory.conversations() == []
        assert not memory.recall(MARKER)
        assert memory.conversation("c").sync(HISTORY) == []
        memory.export(tmp_path / "export")
        assert [note.text for note in memory.scope("other").notes()] == ["a bystander"]
    assert files(disk_url) == files(disk_url, "garden") == []
    assert not holders(disk_url)


def test_forgetting_a_conversation_leaves_the_others(url):
    with Memory.open(url, embedder=None) as memory:
        said = memory.conversation("c").extend(HISTORY)[0]
        kept = memory.conversation("d").append(user("stays"))
        memory.conversation("c").context(1200)
        memory.remember(MARKER, sources=said.id)
        assert memory.conversation("c").forget().counts["message"] == len(HISTORY)
        assert (memory.conversations(), memory.activity()) == (["d"], [kept])
        assert list(memory.grep("Neighbour")) == []
