"""What differs between the coding agents. To add one, write its reader and list it here."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, TypeAlias

import attrs

from lossless_memory.importing.transcripts import claude_code, codex, gemini_cli
from lossless_memory.importing.transcripts.base import Reader

Job: TypeAlias = Literal["brief", "recall", "store"]

SECONDS: Mapping[Job, int] = {"brief": 20, "recall": 20, "store": 50}
"""After this long, a hook gives up."""


@attrs.frozen(kw_only=True)
class Host:
    """A coding agent. Its files are named from its own `folder`."""

    name: str
    title: str
    reader: Reader
    events: Mapping[str, Job]
    folder_name: str
    folder_variable: str
    variable_is_home: bool = False
    """Whether that variable names the folder's parent, and not the folder."""
    hooks_file: str
    servers_file: str
    servers_key: str = "mcpServers"
    logs_folder: str
    log_has_header: bool = True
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

HOSTS = {
    host.name: host
    for host in (
        Host(
            name="claude-code",
            title="Claude Code",
            reader=claude_code,
            events=_CLAUDE_EVENTS,
            folder_name=".claude",
            folder_variable="CLAUDE_CONFIG_DIR",
            hooks_file="settings.json",
            servers_file="~/.claude.json",
            logs_folder="projects",
            log_has_header=False,
            compaction_mark=b'"compact_boundary"',
        ),
        Host(
            name="codex",
            title="Codex",
            reader=codex,
            events=_CLAUDE_EVENTS,
            folder_name=".codex",
            folder_variable="CODEX_HOME",
            hooks_file="hooks.json",
            servers_file="config.toml",
            servers_key="mcp_servers",
            logs_folder="sessions",
            compaction_mark=b'"compacted"',
            advice="Codex runs new hooks only once you trust them. It asks when it next starts.",
        ),
        Host(
            name="gemini",
            title="Gemini CLI",
            reader=gemini_cli,
            events={
                "SessionStart": "brief",
                "BeforeAgent": "recall",
                "AfterAgent": "store",
                "PreCompress": "store",
            },
            folder_name=".gemini",
            folder_variable="GEMINI_CLI_HOME",
            variable_is_home=True,
            hooks_file="settings.json",
            servers_file="settings.json",
            logs_folder="tmp",
            compaction_mark=b"<state_snapshot>",
            starts_after_compaction=False,
            timeout_units_per_second=1_000,
        ),
    )
}
