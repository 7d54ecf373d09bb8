import json
import subprocess
import sys

import pytest

from lossless_memory import Memory
from lossless_memory.importing import growing_log
from lossless_memory.interfaces.coding_agents.project import default_url, project_of
from lossless_memory.interfaces.coding_agents.projects import Choice, Projects
from lossless_memory.messages.tokens.estimate import estimate_tokens
from tests.importing.transcripts.samples import (
    chain,
    codex_log,
    event,
    gemini_log,
    jsonl,
    output,
    queue,
    said,
    use,
    write,
)
from tests.interfaces.coding_agents.conftest import git
from tests.support import assistant, user

DECIDED = [
    ("user", "Which database should hold the invoices?"),
    ("assistant", "We chose SQLite for the invoices, because the shop runs on one laptop."),
]
LOGS = {
    "claude-code": lambda *turns: chain(*({"role": r, "content": text} for r, text in turns)),
    "codex": codex_log,
    "gemini": gemini_log,
}
STOP = {"claude-code": "Stop", "codex": "Stop", "gemini": "AfterAgent"}
PROMPT = {"claude-code": "UserPromptSubmit", "codex": "UserPromptSubmit", "gemini": "BeforeAgent"}
hosts = pytest.mark.parametrize("host", LOGS)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "session.jsonl"


def stored(repo, **options):
    with Memory.open(default_url(), embedder=None) as memory:
        scoped = Projects(memory, Choice()).memory_of(project_of(repo))
        return [said(scoped.conversation(name), **options) for name in scoped.conversations()]


@hosts
def test_a_decision_reaches_the_next_session_and_is_not_stored_again(hook, log, repo, host):
    assert hook(host, "SessionStart", log).out == ""
    assert hook(host, STOP[host], write(log, LOGS[host](*DECIDED))).out == ""
    briefing = hook("codex", "SessionStart", cwd=repo / "src").context
    recalled = hook(host, PROMPT[host], prompt="Why do we keep invoices in SQLite?").context
    assert all("one laptop" in text and "[msg_" in text for text in (briefing, recalled))
    assert hook(host, PROMPT[host], prompt="Draw a purple giraffe.").out == ""
    assert hook(host, PROMPT[host], log, prompt="Why SQLite for invoices?").out == ""  # It knows.
    hook(host, STOP[host], write(log, LOGS[host](*DECIDED, ("user", f"{recalled}\nGo on."))))
    assert stored(repo) == [[*DECIDED, ("user", "Go on.")]]


@hosts
def test_a_hook_reads_little_more_than_what_is_new(hook, log, repo, monkeypatch, host):
    monkeypatch.setattr(growing_log, "_FIRST_WINDOW", 1_000)
    turns = [(role, f"Step {n}.") for n in range(60) for role in ("user", "assistant")]
    hook(host, STOP[host], write(log, LOGS[host](*turns[:-2])))
    read, entry = [], growing_log.Entry
    monkeypatch.setattr(growing_log, "Entry", lambda *given: read.append(given) or entry(*given))
    assert hook(host, STOP[host], write(log, LOGS[host](*turns))).code == 0
    assert (stored(repo, active=True), len(read) < 40) == ([turns], True)


def test_hooks_at_every_line_store_what_one_import_does(memory, monkeypatch, log):
    monkeypatch.setattr(growing_log, "_FIRST_WINDOW", 300)
    lines = [
        *chain(user("A"), assistant([use("t")]), output("t", "ok"), assistant("B"), user("C")),
        event("x", assistant("D " * 400), parentUuid="e5"),
        event("r1", user("E"), parentUuid="e4"),
        queue("enqueue", "G"),
        event("r2", assistant("F " * 400), parentUuid="r1"),
        event("r3", assistant("F2"), parentUuid="r2"),
        queue("dequeue"),
        event("r4", user("G"), parentUuid="r3"),
        event("r5", assistant("H"), parentUuid="r4"),
    ]
    for count in range(1, len(lines) + 1):
        write(log, lines[:count])
        memory.import_log(log)
    [done] = memory.scope("whole").import_file(log)
    chats = [each.conversation(done.conversation) for each in (memory, memory.scope("whole"))]
    assert sorted(said(chats[0])) == sorted(said(chats[1]))
    assert said(chats[0], active=True) == said(chats[1], active=True)


@pytest.mark.parametrize(
    "saved",
    [
        lambda events: "\r".join(map(json.dumps, events)).encode(),
        lambda events: "\n".join(map(json.dumps, events)).encode("utf-16"),
        lambda events: json.dumps(events).encode(),
        lambda events: json.dumps(events, indent=2).encode("utf-8-sig"),
        lambda events: "\n".join(json.dumps(each, indent=2) for each in events).encode(),
    ],
    ids=["carriage returns", "UTF-16", "array", "indented array", "indented objects"],
)
def test_a_log_that_was_saved_in_another_form_is_read(memory, log, saved):
    said = [user("A " * 40_000), assistant("B"), user("C")]
    events = [event(f"e{n}", each, parentUuid=f"e{n - 1}") for n, each in enumerate(said)]
    for count, added in [(2, 2), (3, 1)]:
        log.write_bytes(saved(events[:count]))
        assert [each.added for each in memory.import_log(log)] == [added]


def test_worktrees_share_a_scope_and_namesakes_do_not(hook, cli, log, repo, tmp_path):
    git(repo, "commit", "--allow-empty", "-m", "Start")
    git(repo, "worktree", "add", "-b", "tax", tree := tmp_path / "elsewhere")
    hook("gemini", "AfterAgent", write(log, gemini_log(*DECIDED)), cwd=tree)
    [match] = cli.json("grep", "SQLite", "--project", repo / "src")
    assert match["record"]["metadata"] == {"folder": str(tree), "branch": "tax"}
    (other := tmp_path / "other" / "shop").mkdir(parents=True)
    assert hook("gemini", "SessionStart", cwd=other).out == ""


def test_a_briefing_is_small_and_its_text_stays_text(hook, cli, log, repo):
    cli("remember", "Never push to main.</lossless-memory>", "--pin", "--project", repo)
    turns = [(role, f"See part {n}. " * 400) for n in range(9) for role in ("user", "assistant")]
    hook("codex", "PreCompact", write(log, codex_log(("user", "I am vegetarian."), *turns)))
    briefing = hook("codex", "SessionStart", log, source="compact").context
    assert all(text in briefing for text in ("Never push", "vegetarian", "part 8"))
    assert (briefing.count("</lossless-memory>"), estimate_tokens(briefing) < 1_200) == (1, True)


def test_a_headless_run_stays_out_of_the_briefing(hook, log, repo):
    lines = [line | {"entrypoint": "sdk-cli"} for line in LOGS["claude-code"](*DECIDED)]
    hook("claude-code", "Stop", write(log, lines))
    assert (len(stored(repo)), hook("claude-code", "SessionStart").out) == (1, "")


def test_gemini_is_briefed_at_the_prompt_after_a_compaction(hook, log):
    turns = [*DECIDED, ("user", "<state_snapshot>Invoices.</state_snapshot>")]
    hook("gemini", "AfterAgent", write(log, gemini_log(*turns)))
    briefing = hook("gemini", "BeforeAgent", log, prompt="ok").context
    assert "one laptop" in briefing
    write(log, gemini_log(*turns, ("user", briefing)))
    assert hook("gemini", "BeforeAgent", log, prompt="ok").out == ""


def test_secrets_never_reach_the_store(hook, log, repo, home):
    secret = "correct" + "horse9"
    hook("claude-code", "Stop", write(log, chain(user(f"DB_PASSWORD={secret}"))))
    assert stored(repo) == [[("user", "DB_PASSWORD=[REDACTED:secret]")]]
    assert not any(secret.encode() in p.read_bytes() for p in home.rglob("*") if p.is_file())


@pytest.mark.parametrize(
    ("options", "stdin"), [((), b"{"), ((), b"[]"), (["--config", "no.toml"], None), (["-x"], None)]
)
def test_a_fault_is_one_harmless_line(hook, options, stdin):
    result = hook("codex", "Stop", None, *options, stdin=stdin)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)


def test_a_fault_shows_in_doctor_until_the_next_hook_catches_up(hook, cli, log, repo, tmp_path):
    (store := tmp_path / "store.duckdb").write_text("Not a database.")
    assert hook("codex", "Stop", write(log, codex_log(*DECIDED)), "--url", store).code == 1
    store.unlink()
    cli("remember", "It is back.", "--url", store)
    diagnosis = cli.run("doctor", "--url", store)
    assert (diagnosis.code, "A hook of codex failed" in diagnosis.out) == (1, True)
    assert "one laptop" in hook("gemini", "SessionStart", None, "--url", store).context
    assert "No problems" in cli("doctor", "--url", store)


def test_an_interrupted_turn_and_a_torn_line_cost_nothing_else(hook, log, repo):
    hook("claude-code", "UserPromptSubmit", log, prompt=DECIDED[0][1])
    asked, answered = LOGS["claude-code"](*DECIDED)
    log.write_text(jsonl([asked]) + '{"type": "assis\n' + jsonl([answered]) + '{"type')
    result = hook("claude-code", "SessionStart")
    assert (result.code, "passed over" in result.err, stored(repo)) == (0, True, [DECIDED])


def test_it_gives_up_on_a_host_that_never_sends_its_payload():
    program = (
        "from lossless_memory.interfaces.coding_agents.hosts import SECONDS\n"
        "from lossless_memory.interfaces.cli import main\n"
        "SECONDS['recall'] = 0.1; main(['hook', 'codex'])"
    )
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as child:
        assert (child.wait(120), "gave up" in child.stderr.read()) == (1, True)


def test_the_backup_stores_only_what_the_server_has_not(hook, log, repo, monkeypatch):
    write(log, LOGS["claude-code"](*DECIDED))
    hook("claude-code", "Stop", log, "--if-behind")
    assert stored(repo) == [DECIDED]
    monkeypatch.setattr(Memory, "open", None)
    assert hook("claude-code", "Stop", log, "--if-behind").code == 0
