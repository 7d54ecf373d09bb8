"""The real Hermes in a child process, a profile for it, and a model for it to talk to."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import yaml

from lossless_memory import Memory
from tests.loopback import Loopback, Say
from tests.support import unavailable

EXAMPLES = Path(__file__).parents[3] / "examples"
SUMMARY = "The user and the assistant went over some orders."
_PATIENCE = 180


class Child:
    """Forwards each method call to `Host` in hermes_child.py."""

    def __init__(self, process):
        self._process = process

    def __getattr__(self, method):
        def call(*arguments, **options):
            print(json.dumps([method, arguments, options]), file=self._process.stdin, flush=True)
            watchdog = threading.Timer(_PATIENCE, self._process.kill)
            watchdog.start()
            line = self._process.stdout.readline()
            watchdog.cancel()
            assert line, f"Hermes died or hung in {method}."
            answer = json.loads(line)
            assert "error" not in answer, answer["error"]
            return answer["result"]

        return call


@contextmanager
def child(folder):
    """Start the host with none of this user's keys, proxies or files."""
    if not (python := os.environ.get("HERMES_PYTHON")):
        unavailable("set HERMES_PYTHON to a Python that has hermes-agent 0.19.0 and this project")
    environment = {
        "PATH": os.defpath,
        "HOME": str(folder),
        "TIRITH_ENABLED": "0",
        "HF_HUB_OFFLINE": "1",
        "GATEWAY_ALLOW_ALL_USERS": "true",
    }
    command = [Path(python).absolute(), "-I", Path(__file__).with_name("hermes_child.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
        try:
            yield Child(process)
        finally:
            process.kill()


def use(tool, **arguments):
    """Return a user's message that has the model call a tool, and answer with its result."""
    return f"USE {json.dumps([tool, arguments])}"


def report(n):
    """Return a message of about 2,000 tokens, which is like no other."""
    lines = (f"Order {n}-{i} left the depot in Lisbon with {i} boxes." for i in range(160))
    return " ".join(lines)


class Profile:
    """A HERMES_HOME, with a model that does as it is told."""

    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "lossless-memory.duckdb"
        self.server = Loopback(self._reply)
        self.script = []
        """Replies to give ahead of the usual ones."""
        self.summary = SUMMARY

    def __enter__(self):
        self.server.__enter__()
        self.configure()
        return self

    def __exit__(self, *error):
        self.server.__exit__(*error)

    def configure(self, **sections):
        model = {"provider": "custom", "base_url": self.server.openai_url, "api_key": "test"}
        config = yaml.safe_load((EXAMPLES / "hermes_config.yaml").read_text()) | {
            "model": model | {"default": "main", "context_length": 64_000},
            "approvals": {"destructive_slash_confirm": False},
            "compression": {"threshold": 0.25},
            "lossless_memory": {"embedder": {"provider": "none"}},
            "auxiliary": {"title_generation": {"enabled": False}},
            "security": {"allow_lazy_installs": False},
            "agent": {"environment_probe": False},
        }
        for name, section in sections.items():
            config[name] = config.get(name, {}) | section
        (self.folder / "config.yaml").write_text(json.dumps(config))

    def memory(self):
        return Memory.open(self.store, embedder=None)

    def stored(self, conversation, scope="default"):
        """Return the text of every message that a conversation holds, on any branch."""
        with self.memory() as memory:
            return [m.text for m in memory.scope(scope).conversation(conversation).messages()]

    def requests(self, *, turns):
        """Return the bodies of the agents' own requests, or else of all the others."""
        return [r.body for r in self.server.requests if ("tools" in r.body) == turns]

    def _reply(self, body):
        if "tools" not in body:
            return self.summary
        if self.script:
            return self.script.pop(0)
        last = body["messages"][-1]
        if last["role"] == "tool":
            return last["content"]
        if "USE [" in last["content"]:
            call, _ = json.JSONDecoder().raw_decode(last["content"].rpartition("USE ")[2])
            return Say(calls=[call])
        return "Noted."
