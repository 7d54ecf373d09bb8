"""Give a store a profile and a coding project, through the public API and the hooks alone.

So any release can run this: 0.2.0-lived-in.tar.xz is from 0.2.0's own writer, with this added.
"""

import json
import subprocess
import sys
from pathlib import Path

from lossless_memory import Memory

FOLDER = "/srv/shop"
ORIGIN = "https://example.com/shop.git"
TRAITS = ["I am allergic to peanuts.", "I live in Lisbon."]
RETIRED = "I am vegetarian."
RULE = "Never push to main."
DECISION = "We chose SQLite for the invoices, because the shop runs on one laptop."
FORGOTTEN = "The safe opens with walrus."


def tell_of_oneself(memory):
    chat = memory.conversation("about me")
    *_, retired = [chat.append({"role": "user", "content": text}) for text in [*TRAITS, RETIRED]]
    memory.supersede(retired.id)
    memory.remember("Prefers short answers", kind="preference")
    chat.context(2_000, query="lunch", profile=True)


def make_clone(folder):
    for arguments in (["init", folder], ["-C", folder, "remote", "add", "origin", ORIGIN]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)
    return folder


def write_log(folder):
    turns = [("user", "Which database?"), ("assistant", DECISION), ("user", FORGOTTEN)]
    lines = []
    for n, (role, text) in enumerate(turns):
        stamp = {"sessionId": "s", "uuid": f"e{n}", "timestamp": f"2026-02-11T20:3{n}:00Z"}
        message = {"role": role, "content": text}
        lines.append({"type": role, "message": message, "cwd": FOLDER, **stamp})
    log = Path(folder, "session.jsonl")
    log.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return log


def code_in(project, url, home):
    """Have a hook store a session. Then pin a rule, forget a prompt, and brief the next session."""

    def run(*arguments, **payload):
        command = [sys.executable, "-m", "lossless_memory.interfaces.cli", *arguments, "--url", url]
        variables = {
            "HOME": str(home),
            "PYTHONPATH": ":".join(sys.path),
            "LOSSLESS_MEMORY_EMBEDDER__PROVIDER": "none",
        }
        stdin = json.dumps({"cwd": project, **payload}, default=str).encode()
        return subprocess.run(command, input=stdin, env=variables, check=True, capture_output=True)

    run("hook", "claude-code", hook_event_name="Stop", transcript_path=write_log(home))
    run("remember", RULE, "--pin", "--project", project)
    [match] = json.loads(run("grep", FORGOTTEN, "--json", "--project", project).stdout)
    run("forget", match["record"]["id"], "--yes", "--project", project)
    assert RULE.encode() in run("hook", "claude-code", hook_event_name="SessionStart").stdout


def live_in(url, project, home, embed):
    code_in(project, url, home)
    with Memory.open(url, embedder=embed) as memory:
        tell_of_oneself(memory.scope("person"))
        for name in memory.scopes():
            memory.scope(name).embed_pending()
