"""Adding our hooks and MCP server to a host's settings, and taking them out again."""

import difflib
import json
import os
import re
import shlex
import stat
import subprocess
import sys
import sysconfig
from collections.abc import Callable, MutableMapping, Sequence
from copy import deepcopy
from pathlib import Path
from shutil import which
from typing import Any, TypeAlias

import attrs

from lossless_memory.adapter import atomic_write
from lossless_memory.errors import InvalidInput
from lossless_memory.interfaces.coding_agents.hosts import HOOK_TOOL, SECONDS, Host

SERVER = "lossless-memory"

_SPARE_SECONDS = 10  # So that a hook gives up, and says so, before the host stops it.
_BYTE_ORDER_MARK = "\ufeff"
_OUR_COMMAND = re.compile(r"lossless[-_]memory[\w.]*\W+hook\W+\w")
_SECRET_NAME = re.compile("KEY|PASS|SECRET|TOKEN|AUTH|CRED|CERT|PRIVATE", re.IGNORECASE)

Settings: TypeAlias = MutableMapping[str, Any]


@attrs.frozen
class FileChange:
    """A settings file's text, which is "" where there is no file."""

    path: Path
    before: str
    after: str

    @property
    def diff(self) -> str:
        lines = self.before.splitlines(), self.after.splitlines()
        names = str(self.path), str(self.path)
        return "\n".join(difflib.unified_diff(*lines, *names, n=1, lineterm=""))

    def apply(self) -> None:
        path = self.path.resolve()  # A link into the user's dotfiles stays a link.
        if not self.after and not self.path.is_symlink():
            path.unlink()
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
        temporary = path.with_name(f".{path.name}.{os.getpid()}.new")
        with atomic_write(path, temporary=temporary, mode=mode) as file:
            file.write((self.after or ("{}\n" if self.path.suffix == ".json" else "")).encode())
        path.chmod(mode)


@attrs.frozen
class Setup:
    """How a host is to run us: with these `options`, and the `variables` that our settings need.

    Without `additions` there is no hook at a prompt.
    """

    options: Sequence[str] = ()
    variables: Sequence[str] = ()
    additions: bool = True


def plan(host: Host, setup: Setup | None) -> list[FileChange]:
    """Return the changes that make the host run us in this way, or with None not at all."""
    paths = dict.fromkeys(map(host.path, (host.hooks_file, host.servers_file)))
    changes = (_change(path, host, setup) for path in paths)
    return [change for change in changes if change.before != change.after]


def _program() -> list[str]:
    """Return how to run this installation, whatever the host's PATH and folder are."""
    script = which("lossless-memory", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "lossless_memory.interfaces.cli"]


def _set_hooks(
    settings: Settings, host: Host, options: Sequence[str] | None, *, additions: bool = True
) -> None:
    """Put in the hooks that we want, and take out any others of ours."""
    wanted = {} if options is None else _hooks(host, options, additions)
    hooks = _section(settings, "hooks", dict)
    was_empty = "hooks" in settings and not hooks
    in_use = [event for event, groups in hooks.items() if isinstance(groups, list)]
    for event in dict.fromkeys([*wanted, *in_use]):
        groups = _section(hooks, event, list)
        others = [rest for rest in map(_without_ours, groups) if rest is not None]
        ours = [{"hooks": wanted[event]}] if event in wanted else []
        rest = [group for group in groups if group not in ours]
        if rest != others or len(groups) != len(others) + len(ours):
            _put(hooks, event, others + ours)
    _put(settings, "hooks", hooks, keep=was_empty)


def _hooks(host: Host, options: Sequence[str], additions: bool) -> dict[str, list[Settings]]:
    """Return the hooks for each event: a call to our running server if it can be, or a command."""
    words = [*_program(), "hook", host.name, *options]
    by_event: dict[str, list[Settings]] = {}
    for event, job in host.events.items():
        hooks: list[Settings] = []
        if event in host.backed_up:
            backup = _command(host, [*words, "--if-behind"])
            hooks.append({"type": "command", **backup, "async": True})
        if event in host.served:
            fields = ("hook_event_name", "cwd", "transcript_path", *host.served[event])
            given = {"host": host.name, **{field: f"${{{field}}}" for field in fields}}
            hooks.append({"type": "mcp_tool", "server": SERVER, "tool": HOOK_TOOL, "input": given})
        else:
            hooks.append({"type": "command", **_command(host, words)})
        timeout = (SECONDS[job] + _SPARE_SECONDS) * host.timeout_units_per_second
        if additions or job != "recall":
            by_event[event] = [{**hook, "timeout": timeout} for hook in hooks]
    return by_event


def _command(host: Host, words: Sequence[str]) -> Settings:
    """Spell a command for the shell in which the host will run it."""
    if os.name != "nt":
        return {"command": shlex.join(words) + (" || exit 1" if host.blocks_on_failure else "")}
    match host.windows_shell:
        case "none":
            return {"command": words[0], "args": list(words[1:])}
        case "cmd":
            return {"command": subprocess.list2cmdline(words)}
        case "powershell":
            quoted = " ".join("'" + re.sub("['‘’]", r"\g<0>\g<0>", word) + "'" for word in words)
            return {"command": f"& {quoted}; if ($LASTEXITCODE -ne 0) {{ exit 1 }}"}


def _without_ours(group: Any) -> Any:
    """Return a group of hooks without ours, or None if it has no others."""
    hooks = group.get("hooks") if isinstance(group, dict) else None
    if not hooks or not isinstance(hooks, list):
        return group
    kept = [hook for hook in hooks if not _is_ours(hook)]
    return {**group, "hooks": kept} if kept else None


def _is_ours(hook: object) -> bool:
    if not isinstance(hook, dict):
        return False
    if (hook.get("server"), hook.get("tool")) == (SERVER, HOOK_TOOL):
        return True
    return bool(_OUR_COMMAND.search(f"{hook.get('command')} {hook.get('args')}"))


def _set_server(settings: Settings, host: Host, setup: Setup | None) -> None:
    """Put in our server, or take it out. What the user has added to its entry stays."""
    servers = _section(settings, host.servers_key, dict)
    if setup is None:
        if servers.pop(SERVER, None) is not None and not servers:
            del settings[host.servers_key]
        return
    program, *arguments = _program()
    arguments += ["mcp", "--starter", "--project", ".", *setup.options]
    entry = _section(servers, SERVER, dict)
    wanted = {"command": program, "args": arguments, **_passing(host, setup.variables, entry)}
    if host.servers_key not in settings:
        settings[host.servers_key] = {SERVER: wanted}
    elif SERVER not in servers:
        servers[SERVER] = wanted
    else:
        entry.update({key: value for key, value in wanted.items() if entry.get(key) != value})


def _passing(host: Host, variables: Sequence[str], entry: Settings) -> Settings:
    """Return the fields of a server's entry that have the host pass on variables, by name alone."""
    if host.passes == "listed" and variables:
        listed = _section(entry, "env_vars", list)
        return {"env_vars": [*listed, *(name for name in variables if name not in listed)]}
    secrets = {name: f"${{{name}}}" for name in variables if _SECRET_NAME.search(name)}
    if host.passes == "no secrets" and secrets:
        return {"env": secrets | _section(entry, "env", dict)}
    return {}


def _section(settings: Settings, key: str, kind: type[Any]) -> Any:
    found = settings.get(key, kind())
    if not isinstance(found, kind):
        raise ValueError(f'"{key}" is not {"a list" if kind is list else "an object"}')
    return found


def _put(settings: Settings, key: str, value: object, *, keep: bool = False) -> None:
    if value or keep:
        settings[key] = value
    else:
        settings.pop(key, None)


def _change(path: Path, host: Host, setup: Setup | None) -> FileChange:
    def edit(settings: Any) -> bool:
        if not isinstance(settings, dict):
            raise ValueError("it is not an object")
        original = deepcopy(settings)
        if path == host.path(host.hooks_file):
            options = setup.options if setup else None
            _set_hooks(settings, host, options, additions=bool(setup and setup.additions))
        if path == host.path(host.servers_file):
            _set_server(settings, host, setup)
        return bool(settings != original)

    try:
        before = path.read_bytes().decode() if path.exists() else ""
        mark = _BYTE_ORDER_MARK if before.startswith(_BYTE_ORDER_MARK) else ""
        edit_text = _edit_toml if path.suffix == ".toml" else _edit_json
        after = edit_text(before.removeprefix(mark), edit)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"Cannot understand {path}: {error}. Nothing was changed. Correct the file, or take "
            "out any comments, and run this again."
        ) from error
    return FileChange(path, before, after and mark + after)


def _edit_json(text: str, edit: Callable[[Any], bool]) -> str:
    settings = json.loads(text, object_pairs_hook=_unique) if text.strip() else {}
    if not edit(settings):
        return text
    indent = re.search(r'\n([ \t]+)"', text)
    after = json.dumps(settings, indent=indent[1] if indent else 2, ensure_ascii=False)
    after = after.encode("utf-8", "backslashreplace").decode()  # For a lone surrogate.
    after += "\n" if text.endswith("\n") or not text else ""
    return after.replace("\n", "\r\n" if "\r\n" in text else "\n") if settings else ""


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value:
            raise ValueError(f'it has "{key}" twice')
    return found


def _edit_toml(text: str, edit: Callable[[Any], bool]) -> str:
    import tomlkit

    try:
        document = tomlkit.parse(text)
    except tomlkit.exceptions.TOMLKitError as error:
        raise ValueError(str(error)) from error
    if not edit(document):
        return text
    after = tomlkit.dumps(document).rstrip("\r\n")
    return after and after + ("\r\n" if "\r\n" in text else "\n")
