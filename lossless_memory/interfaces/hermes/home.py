"""The store and the settings of one Hermes profile."""

import atexit
import threading
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import attrs
from agent.auxiliary_client import call_llm
from hermes_cli import config as host_config

from lossless_memory import Config, InvalidInput, Memory, Prompt, Reply
from lossless_memory.adapter import load_config, validation

_SECTION = "lossless_memory"
_TASK = "lcm_summary"
_SUMMARY_SECONDS = 120  # The host's default for other tasks, 30, is too short for a summary.

main_model: ContextVar[Mapping[str, Any] | None] = ContextVar("main_model", default=None)
"""The model of the agent that is being served, since one memory serves them all."""


class Home:
    """Opens the profile's memory on first use. An attempt that fails leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._memory: Memory | None = None

    def memory(self) -> Memory:
        with self._lock:
            if self._memory is None:
                self._memory = Memory.open(config=self._config(), llm=lcm_summary)
                atexit.register(self._memory.close)
            return self._memory

    def _config(self) -> Config:
        given = {key: value for key, value in _section(_SECTION).items() if key != "ignore"}
        config = load_config(given or None)
        return attrs.evolve(
            config,
            url=config.url or str(self._folder / "lossless-memory.duckdb"),
            llm=attrs.evolve(config.llm, timeout=max(config.llm.timeout, _summary_seconds())),
        )


def ignores(names: Iterable[str]) -> bool:
    """Tell whether any of a session's names matches a pattern under `ignore`."""
    patterns = validation.strings(_section(_SECTION).get("ignore"), f"{_SECTION}.ignore")
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def threshold() -> float | None:
    """Return the share of the window at which the user wants compression, if they have said."""
    section = host_config.read_raw_config().get("compression")
    share = section.get("threshold") if isinstance(section, Mapping) else None
    return share if isinstance(share, int | float) and 0 < share <= 1 else None


def compresses() -> bool:
    return bool(_section("compression").get("enabled", True))


def stamps_messages() -> bool:
    """Tell whether the gateway shows the model each message of a user's behind its time."""
    setting = _section("gateway").get("message_timestamps")
    return bool(setting.get("enabled") if isinstance(setting, Mapping) else setting)


def without_timestamp(text: str) -> str:
    from gateway.message_timestamps import strip_leading_message_timestamps  # Slow to import.

    return str(strip_leading_message_timestamps(text)[0])


def _section(name: str) -> Mapping[str, Any]:
    section = host_config.load_config_readonly().get(name) or {}
    if not isinstance(section, Mapping):
        raise InvalidInput(f"{name} in config.yaml must hold keys and values. Correct it.")
    return section


def _summary_seconds() -> float:
    task = _section("auxiliary").get(_TASK) or {}
    return float(task.get("timeout") or _SUMMARY_SECONDS)


def lcm_summary(prompt: Prompt) -> Reply:
    """Ask the model under `auxiliary.lcm_summary`, or else the agent's own, through the host."""
    response = call_llm(
        _TASK,
        main_runtime=main_model.get(),
        messages=[
            {"role": "system", "content": prompt.system},
            {"role": "user", "content": prompt.text},
        ],
        max_tokens=prompt.max_tokens,
        timeout=_summary_seconds(),
    )
    choice, usage = response.choices[0], getattr(response, "usage", None)
    return Reply(
        choice.message.content or "",
        getattr(response, "model", None),
        input_tokens=getattr(usage, "prompt_tokens", None),
        output_tokens=getattr(usage, "completion_tokens", None),
        finish_reason=getattr(choice, "finish_reason", None),
    )
