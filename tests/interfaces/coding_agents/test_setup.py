import json
import shlex
import subprocess
import sys
import tomllib
from types import SimpleNamespace

import pytest

from lossless_memory import InvalidInput
from lossless_memory.adapter import load_config
from lossless_memory.interfaces.coding_agents import variables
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
    "gemini": {".gemini/settings.json": '\ufeff{\r\n    "theme": "dark"\r\n}\r\n'},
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


@pytest.mark.parametrize(
    ("host", "variable", "files"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", ["settings.json", ".claude.json"]),
        ("codex", "CODEX_HOME", ["hooks.json", "config.toml"]),
        ("gemini", "GEMINI_CLI_HOME", [".gemini/settings.json"]),
    ],
)
def test_a_host_whose_folder_was_moved_is_followed(tmp_path, monkeypatch, host, variable, files):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    changed = [change.path for change in plan(HOSTS[host], Setup())]
    assert changed == [tmp_path / "moved" / name for name in files]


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


SETTINGS_MODULE = "lossless_memory.interfaces.coding_agents.settings"


def hooks(host, setup):
    """Return the hook that `setup` would have the host wait for at each event."""
    groups = json.loads(plan(HOSTS[host], setup)[0].after)["hooks"]
    return {event: group["hooks"][-1] for event, [group] in groups.items()}


def test_the_hooks_of_version_0_2_are_replaced(home):
    old = [{"hooks": [{"type": "command", "command": "/bin/lossless-memory hook gemini --url a"}]}]
    put(home, {".gemini/settings.json": json.dumps({"hooks": {"PreCompress": old}})})
    assert list(hooks("gemini", Setup(additions=False))) == ["SessionStart", "AfterAgent"]


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_only_a_sessions_start_waits_for_a_new_process(host):
    types = {event: hook["type"] for event, hook in hooks(host, Setup()).items()}
    assert (types.pop("SessionStart"), set(types.values())) == ("command", {"mcp_tool"})


def test_a_program_that_is_gone_does_not_block_gemini(monkeypatch, home):
    monkeypatch.setattr(f"{SETTINGS_MODULE}._program", lambda: [str(home / "gone")])
    command = hooks("gemini", Setup())["BeforeAgent"]["command"]
    assert subprocess.run(["bash", "-c", command], capture_output=True).returncode == 1


def test_on_windows_each_host_gets_its_own_shells_spelling(monkeypatch):
    program = r"C:\Users\Ann O'Neil\lossless-memory.exe"
    monkeypatch.setattr(f"{SETTINGS_MODULE}._program", lambda: [program])
    monkeypatch.setattr(f"{SETTINGS_MODULE}.os", SimpleNamespace(name="nt", getpid=lambda: 1))
    claude, codex, gemini = (hooks(host, Setup())["SessionStart"] for host in SETTINGS)
    assert (claude["command"], claude["args"]) == (program, ["hook", "claude-code"])
    assert codex["command"] == f'"{program}" hook codex'
    assert gemini["command"].startswith(r"& 'C:\Users\Ann O''Neil\lossless-memory.exe' 'hook'")
    assert all(apply(host, []) and apply(host, None) for host in SETTINGS)
    assert not any(apply(host, None) for host in SETTINGS)


def test_the_server_gets_the_variables_it_needs_by_name_alone(home, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "made-up")
    model = {"provider": "openai", "model": "m", "api_key_env": "MODEL_KEY"}
    needed = variables.needed_by(load_config({"llm": {"chain": [model]}}), "postgresql://db/a")
    codex, gemini = (plan(HOSTS[host], Setup([], needed))[-1].after for host in ("codex", "gemini"))
    listed = tomllib.loads(codex)["mcp_servers"]["lossless-memory"]["env_vars"]
    assert {"MODEL_KEY", "PGPASSWORD", "XDG_DATA_HOME", "LOSSLESS_MEMORY_EMBEDDER__PROVIDER"} < {
        *listed
    }
    assert json.loads(gemini)["mcpServers"]["lossless-memory"]["env"]["MODEL_KEY"] == "${MODEL_KEY}"
    assert "made-up" not in codex + gemini


@pytest.mark.slow
def test_setup_reads_all_of_codexs_logs_and_names_what_it_left(cli, setup, home, repo):
    zstd = pytest.importorskip(
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
    )
    logs = {name: codex_log(("user", name), cwd=str(repo)) for name in ("archived", "packed")}
    logs["astray"] = codex_log(("user", "astray"), cwd="/no/such/folder")
    for name, lines in logs.items():
        lines[0]["payload"]["id"] = name
    files = {
        "archived_sessions/a.jsonl": jsonl(logs["archived"]),
        "sessions/b.jsonl": jsonl(logs["astray"]),
        "sessions/empty.jsonl": "",
        "sessions/torn.jsonl.zst": "Not packed.",
    }
    put(home / ".codex", files)
    (home / ".codex/sessions/c.jsonl.zst").write_bytes(
        zstd.compress(jsonl(logs["packed"]).encode())
    )
    done = setup("codex", "--yes", "--reads", "team")
    assert all(word in done.stderr for word in ("empty.jsonl", "torn.jsonl", "/no/such/folder"))
    assert {each["text"] for each in cli.json("grep", "a", "--project", repo)} == {
        "archived",
        "packed",
    }
    assert "packed" in cli.run("import", home / ".codex/sessions", "--url", home / "b.duckdb").out
    assert all("--reads" in text for text in settings(home).values())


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


@pytest.mark.slow
def test_past_logs_can_be_left_out_or_put_in_one_scope(cli, setup, home, repo):
    put(home, {".codex/sessions/a.jsonl": jsonl(codex_log(("user", "Hi."), cwd=str(repo)))})
    for flags, scopes in [(["--no-import"], []), (["--scope", "all"], ["all"])]:
        assert setup("codex", "--yes", "--url", "a.duckdb", *flags).returncode == 0
        assert [each["scope"] for each in cli.json("scopes", "--url", "a.duckdb")] == scopes
    assert all("--scope" in text for text in settings(home).values())
