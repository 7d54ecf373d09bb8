import re
import subprocess
import sys

import pytest

from lossless_memory import Memory
from tests.importing.transcripts.samples import jsonl, write
from tests.interfaces.cli.conftest import COMMAND
from tests.support import assistant, user


def test_import_says_what_was_new(cli, tmp_path):
    path = write(tmp_path / "chat.jsonl", [user("hi")])
    assert cli("import", path).startswith("Imported 1 message into chat-")
    assert cli("import", path).startswith("Nothing new in chat-")
    write(path, [user("hi"), assistant("hello")])
    [grown] = cli.json("import", path)
    assert (grown["messages"], grown["added"]) == (2, 1)


def test_a_bad_file_alone_leaves_no_trace_and_among_many_stops_no_other(cli, tmp_path):
    good = write(tmp_path / "good.jsonl", [user("hi")])
    bad = write(tmp_path / "bad.jsonl", [user("hi"), {"role": "user"}])
    assert "bad.jsonl, line 2 has no 'content'" in cli.fails("import", bad)
    assert sorted(tmp_path.iterdir()) == [bad, good]
    both = cli.run("import", good, bad)
    assert (both.code, "line 2" in both.err, "Imported 1 message" in both.out) == (1, True, True)


def test_a_bad_pipe_leaves_no_trace(cli, tmp_path):
    ran = subprocess.run([*COMMAND, "import", "-"], input=b"{", capture_output=True)
    assert (ran.returncode, b"line 1" in ran.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


def test_a_clash_of_ids_names_its_file_and_line(cli, tmp_path):
    clash = write(tmp_path / "clash.jsonl", [user("hi", id="1"), assistant("hello", id="1")])
    assert f"{clash}, line 2" in cli.fails("import", clash)


def test_import_reads_a_pipe(cli):
    subprocess.run([*COMMAND, "import", "-"], input=jsonl([user("hi")]).encode(), check=True)
    assert [message["raw"] for message in cli.json("show", "stdin")] == [user("hi")]


def test_show_takes_the_id_that_a_message_came_with(cli, tmp_path):
    cli("import", write(tmp_path / "a.jsonl", [user("first", id="D1:3")]))
    assert cli.json("show", "D1:3")["text"] == "first"
    cli("import", write(tmp_path / "b.jsonl", [user("second", id="D1:3")]))
    assert [message["text"] for message in cli.json("show", "D1:3")] == ["first", "second"]


def test_show_prefers_a_whole_id_to_the_start_of_a_conversation_s(cli, tmp_path):
    said = [user("first", id="1"), assistant("second", id="2")]
    cli("import", write(tmp_path / "a.jsonl", said), "-c", "2024-notes")
    assert cli.json("show", "2")["text"] == "second"
    assert [message["raw"] for message in cli.json("show", "20")] == said


@pytest.mark.parametrize("command", ["context", "compact"])
def test_two_conversations_are_one_too_many(cli, trip, command):
    assert "Two conversations are named" in cli.fails(command, "other", "-c", "trip")


def test_recall_shows_speaker_date_and_id(cli, trip):
    report = cli.json("recall", "moved to Lisbon", "-k", 1)
    [hit] = report["hits"]
    assert (hit["record"]["raw"], report["attempted"]["fts"]) == (trip[0], "ok")
    heading, text = cli("recall", "moved", "to", "Lisbon").splitlines()[:2]
    assert f"Zoë  2024-05-02 09:30  {hit['id']}  trip" in heading
    assert text.strip() == trip[0]["content"]


def test_filters_take_dates_as_people_write_them(cli, trip):
    assert len(cli.json("grep", "Lisbon", "--since", "2.5.2024", "--until", "3 May 2024")) == 1
    assert cli.json("recall", "Lisbon", "--until", "1 May 2024")["hits"] == []
    assert "ambiguous" in cli.fails("recall", "Lisbon", "--since", "02/05/2024")


def test_grep(cli, trip):
    assert len(cli.json("grep", "-E", r"day 1\d", "--role", "user", "-c", "tr")) == 10
    assert cli("grep", "-i", "RIVER", "--limit", 3).count("by the river") == 3
    assert "No record holds that" in cli.run("grep", "RIVER").err


def test_context_needs_no_arguments_while_there_is_one_conversation(cli, trip, tmp_path):
    assert len(cli.json("context")["messages"]) == len(trip)
    cli("import", write(tmp_path / "other.jsonl", [user("hi")]), "-c", "other")
    assert "Name one of trip, other" in cli.fails("context")
    assert "No conversation is called 'trap'" in cli.fails("context", "trap")
    assert cli("context", "oth") == cli("context", "-c", "other") == "user\n  hi\n\n"
    assert [(chat["id"], chat["messages"]) for chat in cli.json("conversations")] == [
        ("trip", len(trip)),
        ("other", 1),
    ]
    assert "I moved to Lisbon" in cli("conversations")


def test_a_summary_expands_to_its_originals(cli, trip):
    assert cli("compact", "--budget", 600).startswith("Wrote ")
    fitted = cli.json("context", "--budget", 600, "--format", "anthropic")
    summary = fitted["items"][0]
    assert (summary["type"], fitted["tokens"] <= 600) == ("summary", True)
    assert summary["id"] in cli("context", "--budget", 600)
    assert cli("show", summary["id"]).startswith(f"summary of {summary['messages']} messages")
    originals = cli.json("show", summary["id"], "--expand")
    assert [message["raw"] for message in originals] == trip[: summary["messages"]]
    assert [message["raw"] for message in cli.json("show", "trip")] == trip
    assert "compressing" in cli("status")


def test_a_giant_record_is_read_in_pages(cli):
    text = "".join(f"{n:07}," for n in range(6_000))
    with Memory.open() as memory:
        id = memory.conversation("big").append(user(text)).id
    pages = [cli.run("show", id, "--page", page) for page in (1, 2, 3)]
    assert "".join(page.out.splitlines()[1].strip() for page in pages) == text
    assert "Page 1 of 3" in pages[0].err
    assert "the last is --page 3" in cli.fails("show", id, "--page", 4)
    assert text in cli("show", id, "--all")
    assert cli.json("show", id)["text"] == text


def test_the_life_of_a_note(cli, trip):
    def current(*args):
        return [note["text"] for note in cli.json("notes", *args)]

    said = cli.json("grep", "Lisbon")[0]["id"]
    old = cli.json("remember", "In Lisbon", "--source", said, "--at", "2024-05-02")["id"]
    new = cli.json("remember", "In Porto", "--tag", "home", "--pin", "--at", "2024-09-01")["id"]
    cli("supersede", old, "--by", new, "--reason", "moved", "--at", "2024-09-01")
    assert (current(), current("--as-of", "2024-06-01")) == (["In Porto"], ["In Lisbon"])
    assert "[superseded]" in cli("notes", "--all")
    assert "#home  pinned" in cli("notes", "--tag", "home")
    cli("reinstate", old)
    assert cli("activity", "--limit", 1).startswith("reinstated ")
    both = cli.json("consolidate", old, new, "--text", "Moves often")["id"]
    assert current() == ["Moves often"]
    assert said in cli("provenance", both)
    assert [source["id"] for source in cli.json("provenance", both)["sources"]] == [old, new]


def test_forget_shows_its_cascade_first(cli, trip):
    said = cli.json("grep", "Lisbon")[0]["id"]
    note = cli.json("remember", "In Lisbon", "--source", said)["id"]
    plan = cli("forget", said, "--dry-run")
    assert plan.startswith("Would forget 1 message, 1 note.")
    assert note in plan
    assert len(cli.json("grep", "Lisbon")) == 2
    assert cli("forget", said).startswith("Forgot 1 message, 1 note.")
    cli("import", "trip.jsonl", "-c", "trip")
    assert cli.json("grep", "Lisbon") == []


@pytest.mark.parametrize("agreed", [True, False])
def test_in_a_terminal_forget_asks(cli, trip, monkeypatch, agreed):
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _: "y" if agreed else "")
    result = cli.run("forget", "-c", "trip")
    assert f"Would forget {len(trip)} messages." in result.out
    assert (result.code, cli.json("status")["messages"]) == ((0, 0) if agreed else (1, len(trip)))


def test_forget_shows_echoes_and_takes_them(cli, trip):
    said = cli.json("grep", "Lisbon")[0]
    note = cli.json("remember", said["text"])["id"]
    plan = cli("forget", said["id"], "--dry-run")
    assert note in plan.partition("Add --echoes")[2]
    assert note in cli.json("forget", said["id"], "--echoes")["ids"]
    assert "goes with ids" in cli.fails("forget", "--all", "--echoes")


def test_forget_takes_no_guesses(cli, trip):
    assert "Name what to forget" in cli.fails("forget")
    assert "No conversation is called 'tr'" in cli.fails("forget", "-c", "tr")
    assert "No record has the id" in cli.fails("forget", "a' OR 'b'='b")
    assert "--yes" in cli.fails("forget", "--all")
    assert cli.json("forget", "--all", "--yes")["counts"]["message"] == len(trip)


def test_the_doctors_verdict_is_its_exit_code(cli, trip):
    assert cli.json("doctor")["ok"] is True

    def broken(prompt):
        raise RuntimeError("down")

    with Memory.open(llm=broken) as memory:
        memory.conversation("trip").compact(600)
    result = cli.run("doctor")
    assert (result.code, "--repair" in result.out) == (1, True)
    assert "repairs: " in cli("status")


def test_the_main_job_on_real_data_with_the_real_embedder(cli, data, monkeypatch):
    monkeypatch.delenv("LOSSLESS_MEMORY_EMBEDDER__PROVIDER")
    cli("import", data / "recall" / "locomo" / "26.messages.jsonl")
    result = cli.run("recall", "When did Caroline go to the LGBTQ support group?", "-k", 3)
    assert re.search(r"Caroline  2023-05-08 13:56 .* D1:3\n +I went to a LGBTQ", result.out)
    assert "vector ok" in result.err
