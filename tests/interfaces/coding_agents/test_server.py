"""The MCP server of a project answers hooks, and keeps secrets out."""

import json
import os
import subprocess
from contextlib import closing

import pytest

from lossless_memory import Memory
from lossless_memory.interfaces.coding_agents.pending import PendingFiles
from lossless_memory.interfaces.coding_agents.project import project_of
from lossless_memory.interfaces.coding_agents.projects import Choice
from lossless_memory.interfaces.coding_agents.server import ProjectServer
from tests.importing.transcripts.samples import chain, write
from tests.interfaces.cli.conftest import COMMAND
from tests.support import assistant, user

CAUSE = "The invoices are slow because the tax table has no index."


@pytest.fixture
def memory():
    with Memory.open("memory://", embedder=None) as memory:
        yield memory


@pytest.fixture
def server(memory, repo):
    files = PendingFiles("memory://")
    with closing(ProjectServer(memory, project_of(repo), Choice("p"), files, Memory.tools)) as made:
        yield made


def fire(server, event, log, **fields):
    payload = {"host": "claude-code", "hook_event_name": event, "transcript_path": str(log)}
    return server.call("hook", payload | fields)


def test_a_reply_that_the_log_gets_late_is_stored(server, memory, tmp_path):
    asked, replied = chain(user("Why are the invoices slow?"), assistant(CAUSE))
    log = write(tmp_path / "s.jsonl", [asked])
    assert fire(server, "Stop", log) == {}
    write(log, [asked, replied])
    server.close()
    assert memory.scope("p").grep(CAUSE)
    added = fire(server, "UserPromptSubmit", tmp_path / "new.jsonl", prompt="Speed up the invoices")
    assert CAUSE in added["hookSpecificOutput"]["additionalContext"]


def test_only_a_host_calls_the_hook(server):
    assert "hook" not in server.tools.names
    assert "setup" in server.call("hook", {"hook_event_name": "Stop"})["error"]


def test_the_tools_stop_once_the_project_is_left_out(server, memory, cli, repo):
    cli("exclude", repo)
    assert "left this project out" in server.call("remember", {"content": "A walrus."})["error"]
    assert not memory.scope("p").notes()


def test_the_command_stores_no_secret_and_nothing_private(cli, repo):
    words = "Use " + "ghp_" + "a1B2" * 9 + " and <private>my PIN</private>."
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    calls = [
        {"id": 1, "method": "initialize", "params": hello},
        {"id": 2, "method": "tools/call", "params": {"name": "remember"}},
    ]
    hello["clientInfo"] = {"name": "test", "version": "1"}
    calls[1]["params"]["arguments"] = {"content": words}
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    command = [*COMMAND, "mcp", "--starter", "--project", repo]
    with subprocess.Popen(command, text=True, env=os.environ, **pipes) as child:
        for call in calls:
            print(json.dumps({"jsonrpc": "2.0", **call}), file=child.stdin, flush=True)
            assert "result" in json.loads(child.stdout.readline())
    [note] = cli.json("notes", "--project", repo)
    assert note["text"] == "Use [REDACTED:github] and [private]."
