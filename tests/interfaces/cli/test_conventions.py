"""What holds for every command."""

import json
import os
import re
import subprocess
import sys

import pytest

from lossless_memory import Memory
from lossless_memory.interfaces.cli.app import root
from tests.importing.transcripts.samples import write
from tests.interfaces.cli.conftest import COMMAND
from tests.support import user

HOSTILE = "marker [bold]x[/] [/oops] :smile: \x1b]0;title\x07\x1b[2J\x9b\r\u202e\x00\ud83d"
OBEYED = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f\u202e\ud83d]")


@pytest.mark.parametrize("name", root.commands)
def test_each_command_is_listed_and_has_the_shared_options(cli, name):
    assert f"\n  {name} " in cli("--help")
    shown = cli(name, "--help")
    assert all(option in shown for option in ("--url", "--config", "--scope", "--json"))


def test_shared_options_go_before_or_after_the_command(cli, tmp_path):
    cli("--url", "other.duckdb", "remember", "Likes tea", "--scope", "ana")
    (tmp_path / "memory.toml").write_text('url = "other.duckdb"')
    notes = cli("--scope", "ana", "--json", "notes", "--config", "memory.toml")
    assert [note["text"] for note in json.loads(notes)] == ["Likes tea"]
    assert cli.json("--scope", "ana", "notes", "--url", "other.duckdb", "--scope", "bo") == []
    assert "Other scopes: ana" in cli.run("status", "--url", "other.duckdb").err
    assert not (tmp_path / "agent.duckdb").exists()


@pytest.mark.parametrize("url", ["typo.duckdb", "duckdb://a/typo", "lancedb://typo", "lancedb://."])
@pytest.mark.parametrize("args", [["status"], ["recall", "x"], ["forget", "x"], ["context"]])
def test_a_mistyped_path_does_not_become_a_store(cli, tmp_path, url, args):
    assert "There is no store at" in cli.fails(*args, "--url", url)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("url", ["new.duckdb", "lancedb://new"])
@pytest.mark.parametrize(
    "args",
    [
        ["remember", " "],
        ["remember", "Likes tea", "--source", "msg_01234567890123"],
        ["remember", "Likes tea", "--at", "soon"],
        ["memorize", "--text", ""],
        ["mcp", "--scope", ""],
    ],
)
def test_a_refused_write_leaves_no_new_store(cli, tmp_path, url, args):
    cli.fails(*args, "--url", url)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["status", "--url", ""], "No store is named"),
        (["status", "--url", "duckbd://x"], "Did you mean 'duckdb'"),
        (["status", "--url", "trip.jsonl"], "trip.jsonl"),
        (["status", "--config", "none.toml"], "Cannot read none.toml"),
        (["status", "--scope", ""], "scope's name is empty"),
        (["import", "none.jsonl"], "Cannot read none.jsonl"),
        (["context", "--budget", "1"], "Pass --budget "),
        (["recall", "x", "-k", "many"], "not a valid integer"),
        (["grep", "-E", "("], "not a regular expression"),
        (["show", "msg_1"], "No record has the id"),
        (["mcp", "--tool", "forget"], "Pass --allow-forget to"),
        (["recal"], "recal"),
    ],
)
def test_an_error_is_one_message(cli, trip, args, said):
    assert said in cli.fails(*args)


def test_a_store_that_keeps_nothing_says_so(cli):
    assert "keeps nothing" in cli.run("remember", "Likes tea", "--url", "memory://").err


def test_even_a_bug_is_no_traceback(cli, trip, monkeypatch):
    monkeypatch.setattr(Memory, "status", lambda _: 1 / 0)
    result = cli.run("status")
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert "Unexpected ZeroDivisionError" in result.err
    monkeypatch.setenv("LOSSLESS_MEMORY_TRACEBACK", "1")
    with pytest.raises(ZeroDivisionError):
        cli.run("status")


def test_colour_is_for_terminals_that_do_not_refuse_it(cli, trip, monkeypatch):
    def is_cyan():
        return "\x1b[36m" in cli("grep", "Lisbon")

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert not is_cyan()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert is_cyan()
    monkeypatch.setenv("NO_COLOR", "1")
    assert not is_cyan()


@pytest.fixture
def hostile(cli, tmp_path):
    """Store text that tries to steer a terminal, and return the commands that print it."""
    cli("import", write(tmp_path / "a.jsonl", [user(HOSTILE, name=HOSTILE, id=HOSTILE)]))
    note = cli.json("remember", HOSTILE)["id"]
    return [
        *(["recall", "marker"], ["grep", "marker"], ["context"], ["conversations"], ["notes"]),
        *(["activity"], ["show", "a"], ["provenance", note], ["forget", note, "--dry-run"]),
    ]


@pytest.mark.parametrize("terminal", [False, True])
def test_text_stays_text(cli, hostile, monkeypatch, terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.setenv("COLUMNS", "200")
    for args in hostile:
        shown = re.sub(r"\x1b\[[\d;]+m", "", cli(*args))
        assert "marker [bold]x[/] [/oops] :smile:" in shown, args
        assert not OBEYED.search(shown), args
    assert not OBEYED.search(cli.fails("import", HOSTILE[:-2]))  # No shell can pass the last two.


def test_json_carries_any_text(cli, hostile):
    assert all(cli(*args, "--json").isascii() and cli.json(*args) for args in hostile)
    assert cli.json("show", "a")[0]["raw"]["content"] == HOSTILE


def test_a_closed_pipe_is_quiet(cli, trip):
    reader, writer = os.pipe()
    os.close(reader)
    ran = subprocess.run([*COMMAND, "show", "trip"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert ran.stderr == b""


def test_ctrl_c_is_quiet_and_leaves_the_store_usable(cli, trip, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Memory, "recall", interrupted)
    result = cli.run("recall", "Lisbon")
    assert (result.code, result.out, result.err.strip()) == (130, "", "")
    assert cli.json("status")["messages"] == len(trip)


def test_a_terminal_without_unicode_gets_escapes(cli, trip):
    environment = {**os.environ, "PYTHONIOENCODING": "cp1251"}
    ran = subprocess.run([*COMMAND, "show", "trip"], env=environment, capture_output=True)
    assert (ran.returncode, ran.stdout[:6]) == (0, rb"Zo\xeb")


def test_a_missing_embedder_is_reported_once(cli, trip, monkeypatch, tmp_path):
    monkeypatch.setenv("LOSSLESS_MEMORY_EMBEDDER__PROVIDER", "onnx")
    monkeypatch.setenv("LOSSLESS_MEMORY_EMBEDDER__POOLING", "mean")
    (tmp_path / "model").mkdir()
    monkeypatch.setenv("LOSSLESS_MEMORY_EMBEDDER__MODEL", str(tmp_path / "model"))
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / "model" / name).write_text("damaged")
    result = cli.run("recall", "Lisbon")
    assert (result.code, result.err.count("Warning:")) == (0, 1)
    assert trip[0]["content"] in result.out


def test_a_tree_wraps_inside_its_branches(cli, monkeypatch):
    note = cli.json("remember", "word " * 12)["id"]
    top = cli.json("remember", "Top", "--source", note)["id"]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "60")
    _, branch, rest = cli("provenance", top).splitlines()
    assert (branch[:9], rest[:10]) == ("└── note_", "      word")
