"""Files that do not fit one window or one commit, with both made tiny."""

import json
import tracemalloc

import pytest

from lossless_memory import Conflict, InvalidInput
from lossless_memory.importing.transcripts.reader import read_file
from tests.importing.transcripts.samples import chain, jsonl, write
from tests.support import assistant, chatter, system, user

SHAPES = {
    "lines": jsonl,
    "list": lambda messages: json.dumps(messages, indent=1),
    "request": lambda said: json.dumps(
        {"system": said[0]["content"], "messages": said[1:], "n": 1}
    ),
}


@pytest.fixture(autouse=True)
def tiny(monkeypatch):
    monkeypatch.setattr("lossless_memory.text.textfiles._CHUNK_BYTES", 61)
    monkeypatch.setattr("lossless_memory.importing.transcripts.json_values._LARGE_OBJECT", 300)
    monkeypatch.setattr("lossless_memory.importing.transcripts.spool.BATCH_BYTES", 5_000)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("turns", [chatter(40), [user("ja 東京"), assistant("ok")] * 20])
def test_it_is_stored_whole_and_once(memory, tmp_path, shape, turns):
    path, messages, counts = tmp_path / "big.json", [system("Be brief."), *turns], []
    for length in (25, 25, 41, 41, 30):
        path.write_text(SHAPES[shape](messages[:length]), encoding="utf-8")
        [done] = memory.import_file(path)
        counts.append(done.added)
    assert counts == [25, 0, 16, 0, 0]
    assert [m.raw for m in memory.conversation(done.conversation).messages(active=True)] == messages


def test_a_rewind_reaches_across_commits(load):
    lines = chain(*chatter(30))
    lines[28]["parentUuid"] = "e2"
    for new in (30, 0):
        chat, added = load(lines)
        active = [message.external_id for message in chat.messages(active=True)]
        assert (added, active) == (new, ["e1", "e2", "e29", "e30"])


@pytest.mark.parametrize(("last", "error"), [({}, InvalidInput), (user("Other", id="0"), Conflict)])
def test_a_fault_at_the_end_stores_nothing(memory, tmp_path, last, error):
    lines = [*(turn | {"id": str(n)} for n, turn in enumerate(chatter(40))), last]
    with pytest.raises(error, match="line 41"):
        memory.import_file(write(tmp_path / "big.jsonl", lines))
    assert memory.scopes() == []


@pytest.mark.parametrize("shape", SHAPES)
def test_reading_holds_a_fraction_of_the_file(tmp_path, monkeypatch, shape):
    monkeypatch.setattr("lossless_memory.text.textfiles._CHUNK_BYTES", 4_096)
    path = tmp_path / "big.json"
    path.write_text(SHAPES[shape]([system("Hi."), *[user("word " * 2_000)] * 300]))
    read_file(write(tmp_path / "warm.json", [user("Load what reading needs.")])).close()
    tracemalloc.start()
    read_file(path).close()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 5
