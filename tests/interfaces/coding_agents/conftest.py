"""Each test has a home of its own, so that none can touch the machine's settings or logs."""

import io
import json
import os
import subprocess

import pytest

from tests.interfaces.cli.conftest import COMMAND, Cli
from tests.interfaces.coding_agents.real_hosts import isolated


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in set(os.environ) - {"PATH", "PYTHONPATH", "CODING_AGENTS", "REQUIRE_ALL_TESTS"}:
        monkeypatch.delenv(name)
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("LOSSLESS_MEMORY_EMBEDDER__PROVIDER", "none")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def cli(capsys):
    return Cli(capsys)


@pytest.fixture
def setup(home):
    """Run `setup` as the hosts are run: with that home, and without a network."""

    def setup(*arguments, answer=""):
        kept = ("HOME", "PYTHONPATH", "LOSSLESS_MEMORY_EMBEDDER__PROVIDER")
        variables = {name: os.environ.get(name, "") for name in kept}
        return isolated([*COMMAND, "setup", *arguments], variables, input=answer)

    return setup


def git(folder, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", "-C", folder, *who, *arguments], check=True, capture_output=True)


@pytest.fixture
def repo(tmp_path):
    (folder := tmp_path / "shop").joinpath("src").mkdir(parents=True)
    git(folder, "init", "--initial-branch", "main")
    return folder


@pytest.fixture
def hook(cli, repo, monkeypatch):
    """Run a hook. The result's `context` is what it adds to the agent's."""

    def hook(host, event, log=None, *options, stdin=None, **fields):
        payload = {"hook_event_name": event, "transcript_path": log, "cwd": repo, **fields}
        data = json.dumps(payload, default=str).encode() if stdin is None else stdin
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        result = cli.run("hook", host, *options)
        output = json.loads(result.out)["hookSpecificOutput"] if result.out else {}
        assert output.get("hookEventName", event) == event
        result.context = output.get("additionalContext", "")
        return result

    return hook
