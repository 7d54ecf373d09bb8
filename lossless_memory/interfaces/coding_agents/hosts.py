"""What differs between the coding agents. To add one, write its reader and list it here."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeAlias

import attrs

Job: TypeAlias = Literal["brief", "recall", "store"]

HOOK_TOOL = "hook"
"""The tool of our server that hooks call."""

SECONDS: Mapping[Job, int] = {"brief": 20, "recall": 20, "store": 50}
"""After this long, a hook gives up."""


@attrs.frozen(kw_only=True)
class Host:
    """A coding agent. Its files are named from its own `folder`."""

    name: str
    title: str
    events: Mapping[str, Job]
    served: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict, hash=False)
    """The events that our running MCP server can answer, with the fields to pass it for each."""
    backed_up: tuple[str, ...] = ()
    """Those of them that also run a command in the background, in case the server is off."""
    windows_shell: Literal["none", "cmd", "powershell"]
    """What runs a hook's command on Windows. With "none" the host takes a list of arguments."""
    blocks_on_failure: bool = False
    """Whether it takes any exit code above 1 for a refusal, even that of a missing program."""
    folder_name: str
    folder_variable: str
    variable_is_home: bool = False
    """Whether that variable names the folder's parent, and not the folder."""
    hooks_file: str
    servers_file: str
    servers_key: str = "mcpServers"
    passes: Literal["all", "listed", "no secrets"] = "all"
    """Which of its environment variables it passes to an MCP server."""
    logs: tuple[str, ...]
    """Patterns that match its logs."""
    compaction_mark: bytes
    """What its log holds where the context was compacted."""
    starts_after_compaction: bool = True
    timeout_units_per_second: int = 1
    advice: str = ""

    @property
    def folder(self) -> Path:
        moved = os.environ.get(self.folder_variable)
        if moved and not self.variable_is_home:
            return Path(moved)
        return Path(moved or Path.home(), self.folder_name)

    def past_logs(self) -> list[Path]:
        """Return its logs, oldest first."""
        found = (file for pattern in self.logs for file in self.folder.glob(pattern))
        return sorted(filter(Path.is_file, found), key=lambda file: (file.stat().st_mtime, file))

    def path(self, name: str) -> Path:
        """Return one of its files. One named "~/..." is in the home, unless the folder is set."""
        if name.startswith("~/") and not os.environ.get(self.folder_variable):
            return Path(name).expanduser()
        return self.folder / name.removeprefix("~/")


_CLAUDE_EVENTS: Mapping[str, Job] = {
    "SessionStart": "brief",
    "UserPromptSubmit": "recall",
    "Stop": "store",
    "SubagentStop": "store",
    "PreCompact": "store",
}

# Claude Code has no server yet when a session starts. And where one fails to start, that first
# hook still notes the log, for the next session to store.
_CLAUDE_SERVED = {
    "UserPromptSubmit": ("prompt",),
    "Stop": (),
    "SubagentStop": ("agent_transcript_path",),
    "PreCompact": (),
}

HOSTS = {
    host.name: host
    for host in (
        Host(
            name="claude-code",
            title="Claude Code",
            events=_CLAUDE_EVENTS,
            served=_CLAUDE_SERVED,
            backed_up=("Stop", "SubagentStop"),
            windows_shell="none",
            folder_name=".claude",
            folder_variable="CLAUDE_CONFIG_DIR",
            hooks_file="settings.json",
            servers_file="~/.claude.json",
            logs=("projects/**/*.jsonl",),
            compaction_mark=b'"compact_boundary"',
        ),
        Host(
            name="codex",
            title="Codex",
            events=_CLAUDE_EVENTS,
            served=_CLAUDE_SERVED,
            windows_shell="cmd",
            folder_name=".codex",
            folder_variable="CODEX_HOME",
            hooks_file="hooks.json",
            servers_file="config.toml",
            servers_key="mcp_servers",
            passes="listed",
            logs=("sessions/**/*.json*", "archived_sessions/**/*.json*"),
            compaction_mark=b'"compacted"',
            advice="\nCodex runs new hooks only once you trust them. It asks at its next start.",
        ),
        Host(
            name="gemini",
            title="Gemini CLI",
            # PreCompress fires before every request, and a compaction takes nothing from the log.
            events={"SessionStart": "brief", "BeforeAgent": "recall", "AfterAgent": "store"},
            windows_shell="powershell",
            blocks_on_failure=True,
            folder_name=".gemini",
            folder_variable="GEMINI_CLI_HOME",
            variable_is_home=True,
            hooks_file="settings.json",
            servers_file="settings.json",
            passes="no secrets",
            logs=("tmp/*/chats/**/*.json*",),
            compaction_mark=b"<state_snapshot>",
            starts_after_compaction=False,
            timeout_units_per_second=1_000,
        ),
    )
}
