"""`where=` filters recall, grep and notes on metadata."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import InvalidInput, Memory
from lossless_memory.interfaces.cli import main
from tests.recall.helpers import Hashing, say, texts
from tests.support import user

VALUES = st.sampled_from(["s7", "S7", "7", 7, 7.5, True, None, "' OR 1=1 --", "\ud800"])
METADATA = st.dictionaries(st.sampled_from(["site", "a.b", ""]), VALUES | st.lists(VALUES))


def as_set(value):
    return set(map(repr, value if isinstance(value, list) else [value]))


@settings(max_examples=25)
@given(st.lists(METADATA, min_size=1, max_size=6), METADATA)
def test_recall_grep_and_notes_agree_with_the_rule(stored, where):
    def passes(held):
        return all(key in held and as_set(held[key]) & as_set(where[key]) for key in where)

    with Memory.open("memory://", embedder=Hashing()) as memory:
        for n, metadata in enumerate(stored):
            say(memory, f"pump said{n}", metadata=metadata)
            memory.remember(f"pump noted{n}", metadata=metadata)
        wanted = [n for n, metadata in enumerate(stored) if passes(metadata)]
        notes = [f"pump noted{n}" for n in wanted]
        both = sorted([*notes, *(f"pump said{n}" for n in wanted)])
        assert [note.text for note in memory.notes(where=where)] == notes
        assert sorted(match.record.text for match in memory.grep("pump", where=where)) == both
        assert sorted(texts(memory.recall("pump", k=20, where=where))) == both


def test_it_applies_before_the_cut_and_to_every_passage_after_a_reopen(disk_url):
    with Memory.open(disk_url, embedder=None) as memory:
        say(memory, *(f"The pump {n} leaks." for n in range(80)), metadata={"site": "s1"})
        say(memory, "All is well. " * 200 + "One pump is old.", metadata={"site": "s7", "n": 7.0})
    with Memory.open(disk_url, embedder=None) as memory:
        (hit,) = memory.recall("pump leaks", k=1, where={"site": "s7", "n": 7})
        assert hit.text.endswith("One pump is old.")
        assert "where" in " ".join(memory.recall("pump", where={"site": "s9"}).suggestions)


def test_metadata_that_a_repeat_added_counts(memory):
    memory.remember("The pump leaks.", metadata={"by": "Ana"})
    memory.remember("The pump leaks.", metadata={"site": "s7"})
    for site, count in (("s1", 0), ("s7", 1)):
        found = (memory.recall("pump", where=(where := {"site": site})), memory.notes(where=where))
        assert [*map(len, found), len(memory.grep("pump", where=where))] == [count] * 3


@pytest.mark.parametrize("format", ["openai", "anthropic"])
def test_metadata_reaches_no_provider(format):
    with Memory.open("memory://", embedder=(embedder := Hashing())) as memory:
        say(memory, "The pump leaks.", conversation="old", metadata={"site": "s7"})
        chat = memory.conversation("chat")
        chat.append(user("What about the pump?", metadata={"site": "s7"}))
        sent = json.dumps(list(chat.context(2000, query="pump", format=format).messages))
    assert "leaks" in sent
    assert "s7" not in sent + " ".join(embedder.seen)


@pytest.mark.parametrize("where", ["site=s7", {1: 2}, {"n": {"gt": 1}}, {"n": [[1]]}, {"n": 1e999}])
def test_a_filter_that_cannot_be_met_is_refused(memory, where):
    with pytest.raises(InvalidInput, match="where"):
        memory.recall("pump", where=where)


@pytest.mark.parametrize("where", [{"n": 7}, '{"n": [7, 8]}', "n=7"])
def test_tools_filter(memory, where):
    for n in (6, 7):
        say(memory, f"pump said{n}", metadata={"n": n})
        memory.remember(f"pump noted{n}", metadata={"n": n})
    asked = {"recall": {"query": "pump"}, "lcm_grep": {"pattern": "pump"}, "list_memories": {}}
    for tool, arguments in asked.items():
        answer = str(memory.tools().call(tool, arguments | {"where": where}))
        assert "d7" in answer
        assert "d6" not in answer


@pytest.mark.parametrize("command", [["recall", "pump"], ["grep", "pump"], ["notes"]])
def test_commands_filter(tmp_path, capsys, monkeypatch, command):
    monkeypatch.setenv("LOSSLESS_MEMORY_EMBEDDER__PROVIDER", "none")
    with Memory.open(url := str(tmp_path / "m.duckdb")) as memory:
        for n in (6, 7, "8"):
            memory.remember(f"pump noted{n}", metadata={"n": n})
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--url", url, "--where", "n=7", "--where", "n=8"])
    shown = capsys.readouterr().out
    assert [f"noted{n}" in shown for n in (6, 7, 8)] == [False, True, True]
    with pytest.raises(SystemExit, match="2"):
        main([*command, "--url", url, "--where", "n"])
    assert "KEY=VALUE" in capsys.readouterr().err
