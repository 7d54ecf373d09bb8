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

from lossless_memory.backend.local_files import atomic_write
from lossless_memory.errors import InvalidInput
from lossless_memory.interfaces.coding_agents.hosts import SECONDS, Host

SERVER = "lossless-memory"

_SPARE_SECONDS = 10  # So that a hook gives up, and says so, before the host stops it.
_OUR_HOOK = re.compile(r"lossless[-_]memory\S* hook [\w-]+")

Settings: TypeAlias = MutableMapping[str, Any]
_Edit: TypeAlias = Callable[[Settings], None]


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


def plan(host: Host, options: Sequence[str] | None) -> list[FileChange]:
    """Return the changes that make the host run us with these options, or with None not at all."""
    edits: dict[Path, list[_Edit]] = {}
    edits.setdefault(host.path(host.hooks_file), []).append(lambda s: _set_hooks(s, host, options))
    edits.setdefault(host.path(host.servers_file), []).append(
        lambda settings: _set_server(settings, host, options)
    )
    changes = (_change(path, some) for path, some in edits.items())
    return [change for change in changes if change.before != change.after]


def _program() -> list[str]:
    """Return how to run this installation, whatever the host's PATH and folder are."""
    script = which("lossless-memory", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "lossless_memory.interfaces.cli"]


def _set_hooks(settings: Settings, host: Host, options: Sequence[str] | None) -> None:
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    command = join([*_program(), "hook", host.name, *(options or ())])
    hooks = _section(settings, "hooks", dict)
    was_empty = "hooks" in settings and not hooks
    for event, job in host.events.items():
        timeout = (SECONDS[job] + _SPARE_SECONDS) * host.timeout_units_per_second
        ours = {"hooks": [{"type": "command", "command": command, "timeout": timeout}]}
        groups = _section(hooks, event, list)
        others = [rest for group in groups if (rest := _without_ours(group)) is not None]
        if options is not None and (ours not in groups or len(groups) != len(others) + 1):
            hooks[event] = [*others, ours]
        elif options is None and others != groups:
            _put(hooks, event, others)
    _put(settings, "hooks", hooks, keep=was_empty)


def _without_ours(group: Any) -> Any:
    """Return a group of hooks without ours, or None if it has no others."""
    hooks = group.get("hooks") if isinstance(group, dict) else None
    if not hooks or not isinstance(hooks, list):
        return group
    commands = (str(hook.get("command")) if isinstance(hook, dict) else "" for hook in hooks)
    kept = [hook for hook, run in zip(hooks, commands, strict=True) if not _OUR_HOOK.search(run)]
    return {**group, "hooks": kept} if kept else None


def _set_server(settings: Settings, host: Host, options: Sequence[str] | None) -> None:
    servers = _section(settings, host.servers_key, dict)
    if options is None:
        if servers.pop(SERVER, None) is not None and not servers:
            del settings[host.servers_key]
        return
    scope = [] if "--scope" in options else ["--project", "."]
    program, *arguments = _program()
    arguments += ["mcp", "--starter", *scope, *options]
    # What the user has added to our entry, such as variables, stays.
    wanted = {"command": program, "args": arguments}
    if host.servers_key not in settings:
        settings[host.servers_key] = {SERVER: wanted}
    elif SERVER not in servers:
        servers[SERVER] = wanted
    else:
        _section(servers, SERVER, dict).update(wanted)


def _section(settings: Settings, key: str, kind: type[Any]) -> Any:
    if not isinstance(found := settings.get(key, kind()), kind):
        raise ValueError(f'"{key}" is not {"a list" if kind is list else "an object"}')
    return found


def _put(settings: Settings, key: str, value: object, *, keep: bool = False) -> None:
    if value or keep:
        settings[key] = value
    else:
        settings.pop(key, None)


def _change(path: Path, edits: Sequence[_Edit]) -> FileChange:
    def edit(settings: Any) -> bool:
        if not isinstance(settings, dict):
            raise ValueError("it is not an object")
        original = deepcopy(settings)
        for each in edits:
            each(settings)
        return bool(settings != original)

    try:
        # As the hosts read it: another encoding is an error to them too.
        before = path.read_bytes().decode() if path.exists() else ""
        text = before.removeprefix("\ufeff")
        after = (_edit_toml if path.suffix == ".toml" else _edit_json)(text, edit)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"Cannot understand {path}: {error}. Nothing was changed. Correct the file, or take "
            "out any comments, and run this again."
        ) from error
    return FileChange(path, before, after and before.removesuffix(text) + after)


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
