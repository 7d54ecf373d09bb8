import subprocess

import pytest

from tests.interfaces.cli.conftest import COMMAND


@pytest.fixture
def everything(cli, trip):
    cli("remember", "Likes tea", "--scope", "ana")
    return lambda url: [
        cli.json(*args, "--url", url) for args in (["show", "trip"], ["notes", "--scope", "ana"])
    ]


def test_dump_and_restore(cli, trip, everything):
    assert cli("dump", "all.jsonl").endswith("of 2 scopes: ana, default.\n")
    cli("restore", "all.jsonl", "--url", "new.duckdb")
    assert everything("new.duckdb") == everything("agent.duckdb")
    assert "ana" in cli.fails("restore", "all.jsonl")
    assert cli.json("restore", "all.jsonl", "--url", "one.duckdb", "--scope", "ana") == {"ana": 1}
    assert "`reinstate`" in cli.fails("restore", "note_123")
    assert "`lossless-memory restore`" in cli.fails("import", "all.jsonl")


def test_a_dump_goes_down_a_pipe(cli, everything):
    command = [*COMMAND, "restore", "-", "--url", "new.duckdb"]
    subprocess.run(command, input=cli("dump").encode(), check=True)
    assert everything("new.duckdb") == everything("agent.duckdb")


def test_copy(cli, everything, tmp_path):
    assert "There is no store at typo.duckdb" in cli.fails("copy", "typo.duckdb", "new.duckdb")
    assert not (tmp_path / "new.duckdb").exists()
    cli("copy", "agent.duckdb", "lancedb://moved")
    assert everything("lancedb://moved") == everything("agent.duckdb")


def test_a_refused_restore_or_copy_starts_no_store(cli, trip, tmp_path):
    (tmp_path / "cut.jsonl").write_text(cli("dump")[:-100])
    assert "cut off" in cli.fails("restore", "cut.jsonl", "--url", "new.duckdb")
    assert "no records" in cli.fails("copy", "agent.duckdb", "new.duckdb", "--scope", "typo")
    assert not list(tmp_path.glob("new*"))


def test_one_scope_comes_back_after_a_mistaken_forget(cli, everything):
    cli("dump", "all.jsonl")
    expected = everything("agent.duckdb")
    cli("forget", "--all", "--scope", "ana", "--yes")
    assert "--overwrite" in cli.fails("restore", "all.jsonl", "--scope", "ana")
    assert "--scope" in cli.fails("restore", "all.jsonl", "--overwrite")
    assert "no records" in cli.fails("restore", "all.jsonl", "--scope", "bo", "--overwrite")
    result = cli.run("restore", "all.jsonl", "--scope", "ana", "--overwrite")
    assert (result.code, everything("agent.duckdb")) == (0, expected)
    assert "revives what was forgotten since the backup" in result.err
