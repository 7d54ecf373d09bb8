"""The real coding agents, each with a scratch home, a bare environment and loopback alone.

CODING_AGENTS names the folder into which npm installed them.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import unavailable

MOCK = "http://127.0.0.1:8399"
PROGRAMS = {
    "claude-code": "@anthropic-ai/claude-code-linux-*/claude",
    "codex": "@openai/codex-linux-*/vendor/*/bin/codex",
    "gemini": "@google/gemini-cli/bundle/gemini.js",
}
ENVIRONMENTS = {
    "claude-code": {
        "ANTHROPIC_BASE_URL": MOCK,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "MCP_TIMEOUT": "200000",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
    },
    "codex": {"MOCK_KEY": "dummy"},
    "gemini": {
        "GOOGLE_GEMINI_BASE_URL": MOCK,
        "GEMINI_API_KEY": "dummy",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
    },
}
CODEX_CONFIG = f"""\
model = "mock"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[features]
apps = false
plugins = false
daemon_auto_start = false
enable_request_compression = false

[model_providers.mock]
name = "Mock"
base_url = "{MOCK}/v1"
env_key = "MOCK_KEY"
wire_api = "responses"
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def isolated(command, environment, **options):
    """Run a command with no variables but these, and no network but loopback."""
    if not shutil.which("unshare"):
        unavailable("unshare is missing")
    bare = ["env", "-i", *(f"{name}={value}" for name, value in environment.items())]
    whole = ["unshare", "-rn", *bare, *command]
    return subprocess.run(whole, capture_output=True, text=True, timeout=300, **options)


class RealHost:
    def __init__(self, name, home, **environment):
        folder = os.environ.get("CODING_AGENTS")
        found = folder and next(Path(folder, "node_modules").glob(PROGRAMS[name]), None)
        if not (found and shutil.which("node")):
            unavailable(f"{name} or node is missing; set CODING_AGENTS")
        self.name, self.program = name, str(found)
        self.environment = {
            "HOME": str(home),
            "PATH": f"{Path(shutil.which('node')).parent}:/usr/bin:/bin",
            **ENVIRONMENTS[name],
            **environment,
        }
        settings = {
            ".codex/config.toml": CODEX_CONFIG,
            ".gemini/settings.json": json.dumps(GEMINI_SETTINGS),
        }
        for path, text in settings.items():
            if not (file := home / path).exists():
                file.parent.mkdir(parents=True)
                file.write_text(text)

    def run(self, cwd, prompt, *flags, reply="Noted.", call=None):
        """Give the agent one prompt, and return the requests that it sent to the model."""
        arguments = {
            "claude-code": [self.program, "-p", prompt],
            "codex": [self.program, "exec", "--dangerously-bypass-hook-trust", prompt],
            "gemini": ["node", self.program, "-m", "gemini-2.5-flash", "-p", prompt],
        }[self.name]
        variables = {**self.environment, "REPLY": reply, "CALL": json.dumps(call)}
        model = [sys.executable, Path(__file__).with_name("mock_model.py")]
        done = isolated([*model, *arguments, *flags], variables, cwd=cwd)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads(done.stdout)
