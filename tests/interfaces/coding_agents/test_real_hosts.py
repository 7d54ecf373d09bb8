import json
import os

import pytest

from tests.interfaces.coding_agents.real_hosts import RealHost

DECISION = "We chose SQLite for the invoices, because the shop runs on one laptop."
QUERY = {"query": "invoices"}
RECALL = {
    "claude-code": {"name": "mcp__lossless-memory__recall", "arguments": QUERY},
    "codex": {"namespace": "mcp__lossless_memory", "name": "recall", "arguments": QUERY},
    "gemini": {"name": "mcp_lossless-memory_recall", "arguments": QUERY},
}
FLAGS = {
    "claude-code": ["--allowedTools", "mcp__lossless-memory"],
    "codex": [
        *("-c", "mcp_servers.lossless-memory.required=true"),  # Wait for it, however long it takes.
        *("-c", "mcp_servers.lossless-memory.startup_timeout_sec=200"),
    ],
    "gemini": ["--allowed-tools", "mcp_lossless-memory_recall"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", RECALL)
def test_what_one_run_decides_is_in_the_next_runs_request(cli, setup, home, repo, name):
    (config := home / "memory.toml").write_text('embedder.provider = "none"')
    host = RealHost(name, home, PYTHONPATH=os.environ.get("PYTHONPATH", ""))
    assert setup(name, "--yes", "--config", config).returncode == 0

    [*_, first] = host.run(repo, "Which database should hold the invoices?", reply=DECISION)
    question = "Why are the invoices in SQLite?"
    asked, *_, last = host.run(repo / "src", question, *FLAGS[name], call=RECALL[name])

    assert DECISION not in json.dumps(first)
    assert DECISION in json.dumps(asked)
    assert json.dumps(last).count(DECISION) > json.dumps(asked).count(DECISION)  # From the server.
    said = cli.json("grep", "one laptop", "--project", repo)
    assert [match["record"]["author"] for match in said] == ["assistant", "tool"]
    authors = [match["record"]["author"] for match in cli.json("grep", question, "--project", repo)]
    assert authors == ["user" if name == "gemini" else "system"]  # The others mark a headless run.
    assert "No problems" in cli("doctor", "--project", repo)
