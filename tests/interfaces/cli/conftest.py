import json
import sys
from types import SimpleNamespace

import pytest

from lossless_memory.interfaces.cli import main
from tests.importing.transcripts.samples import write
from tests.support import assistant, user

COMMAND = [sys.executable, "-m", "lossless_memory.interfaces.cli"]


class Cli:
    """Runs commands in this process, on a DuckDB file in the current folder."""

    def __init__(self, capsys):
        self._capsys = capsys

    def run(self, *args):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, args)))
        out, err = self._capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    def __call__(self, *args):
        result = self.run(*args)
        assert result.code == 0, result.err
        return result.out

    def json(self, *args):
        return json.loads(self(*args, "--json"))

    def fails(self, *args):
        result = self.run(*args)
        assert (bool(result.code), result.out) == (True, "")
        assert result.err.startswith("Error: ")
        assert "Unexpected" not in result.err
        return result.err


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOSSLESS_MEMORY_URL", "agent.duckdb")
    monkeypatch.setenv("LOSSLESS_MEMORY_EMBEDDER__PROVIDER", "none")
    return Cli(capsys)


@pytest.fixture
def trip(cli, tmp_path):
    """Import a conversation called "trip", and return its messages."""
    said = [user("I moved to Lisbon in May.", name="Zoë", at="2024-05-02T09:30:00Z")]
    for day in range(1, 21):
        said.append(assistant(f"On day {day} the plan is to walk {day + 3} km by the river."))
        said.append(user(f"Good, book a table for day {day} at a place that serves fish."))
    cli("import", write(tmp_path / "trip.jsonl", said), "-c", "trip")
    return said
