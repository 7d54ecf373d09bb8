import json
import shlex
import tomllib

import pytest

from lossless_memory import InvalidInput
from lossless_memory.interfaces.coding_agents.hosts import HOSTS
from lossless_memory.interfaces.coding_agents.settings import Setup, plan
from tests.importing.transcripts.samples import chain, codex_log, gemini_log, jsonl
from tests.support import assistant, user

THEIRS = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}, "é": 1.5}
SETTINGS = {
    "claude-code": {
        ".claude/settings.json": json.dumps(THEIRS, indent="\t", ensure_ascii=False),
        ".claude.json": json.dumps({"mcpServers": {"memory": {"command": "x"}}}, indent=2) + "\n",
    },
    "codex": {
        ".codex/config.toml": '# Mine\nmodel = "m"  # Fast\n\n[mcp_servers.x]\ncommand = "x"\n'
    },
    "gemini": {".gemini/settings.json": '{\r\n    "theme": "dark"\r\n}\r\n'},
}
hosts = pytest.mark.parametrize("host", SETTINGS)


def put(home, files):
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode())


def settings(home):
    files = [*home.glob(".*.json"), *home.glob(".*/*.json"), *home.glob(".*/*.toml")]
    return {str(file.relative_to(home)): file.read_bytes().decode() for file in files}


def apply(host, options):
    changes = plan(HOSTS[host], None if options is None else Setup(options))
    for change in changes:
        change.apply()
    return changes


@hosts
@pytest.mark.parametrize("fresh", [True, False])
def test_twice_is_once_and_removing_restores_every_byte(home, host, fresh):
    put(home, before := {} if fresh else SETTINGS[host])
    assert f"hook {host}" in apply(host, ["--url", "first"])[0].diff
    assert apply(host, ["--url", "first"]) == []
    apply(host, ["--url", "second"])
    assert "first" not in str(settings(home))
    apply(host, None)
    assert (settings(home), apply(host, None)) == (before, [])


@pytest.mark.parametrize(
    ("host", "name", "text"),
    [
        ("claude-code", ".claude.json", "{"),
        ("claude-code", ".claude/settings.json", '{"hooks": []}'),
        ("codex", ".codex/config.toml", "model ="),
        ("gemini", ".gemini/settings.json", '// Mine\n{"theme": "dark"}'),
    ],
)
def test_settings_that_do_not_parse_are_left_alone(home, host, name, text):
    put(home, {name: text})
    with pytest.raises(InvalidInput, match=name):
        apply(host, [])
    assert settings(home) == {name: text}


def test_a_linked_file_stays_linked_with_its_mode(home):
    put(home, {"dotfiles/gemini.json": "{}", ".gemini/x": ""})
    (real := home / "dotfiles/gemini.json").chmod(0o640)
    (home / ".gemini/settings.json").symlink_to(real)
    apply("gemini", [])
    assert ("hook gemini" in real.read_text(), real.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.slow
def test_the_command_asks_and_names_its_store_in_full(setup, home):
    name = "it's $(a) store.duckdb"
    for flags, answer, code in [(["--dry-run"], "y\n", 0), ([], "n\n", 0), ([], "", 1)]:
        done = setup("codex", *flags, answer=answer)
        assert (done.returncode, "hook codex" in done.stdout, [*home.iterdir()]) == (code, True, [])
    refused = setup("codex", "--yes", "--url", "postgresql://al:" + "open" + "sesame@localhost/db")
    assert (refused.returncode, "sesame" in refused.stdout + refused.stderr) == (1, False)
    assert "trust" in setup("codex", "--url", name, answer="y\n").stderr
    found = settings(home)
    [group] = json.loads(found[".codex/hooks.json"])["hooks"]["SessionStart"]
    assert shlex.split(group["hooks"][0]["command"])[-3:] == ["codex", "--url", str(home / name)]
    server = tomllib.loads(found[".codex/config.toml"])["mcp_servers"]["lossless-memory"]
    assert str(home / name) in server["args"]
    assert (setup("codex", "--remove", "--yes").returncode, settings(home)) == (0, {})


@pytest.mark.slow
@hosts
def test_past_logs_go_to_their_project_without_secrets(cli, setup, home, repo, host):
    words = "The key is " + "ghp_" + "a1B2" * 9
    logs = {
        ".claude/projects/p/a.jsonl": jsonl(chain(user(words), assistant("Ok."), cwd=str(repo))),
        ".codex/sessions/2026/a.jsonl": jsonl(codex_log(("user", words), cwd=str(repo / "gone"))),
        ".gemini/tmp/shop/chats/a.jsonl": jsonl(gemini_log(("user", words))),
        ".gemini/tmp/shop/.project_root": str(repo),
    }
    put(home, logs)
    assert "Replaced 1 secret" in setup(host, "--yes").stdout
    [match] = cli.json("grep", "The key", "--project", repo / "src")
    assert match["text"] == "The key is [REDACTED:github]"
