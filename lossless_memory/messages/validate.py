"""Checking a message on its way in."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import islice

import attrs

from lossless_memory import times, validation
from lossless_memory.errors import InvalidInput
from lossless_memory.messages.content import Json

SYSTEM_ROLES = ("system", "developer")
ROLES = (*SYSTEM_ROLES, "user", "assistant", "tool", "function")

_BODIES = ("content", "tool_calls", "function_call", "refusal", "audio")


@attrs.frozen
class Incoming:
    """A valid message that is not stored yet."""

    raw: Json
    external_id: str | None = None
    at: datetime | None = None


def admit(message: object, where: str, *, id: object = None, at: object = None) -> Incoming:
    """Check and copy a provider's message. `id` and `at` take the place of its own.

    `where` names the message in errors.
    """
    if isinstance(message, Mapping) and isinstance(message.get("at"), datetime):
        message = {**message, "at": message["at"].isoformat()}
    raw = validation.json_value(message, where)
    if not isinstance(raw, dict):
        raise InvalidInput(
            f'{where} must be a dict such as {{"role": "user", "content": "Hello"}}, '
            f"not {validation.brief(message)}."
        )
    _check_shape(raw, where)
    id, at = raw.get("id") if id is None else id, raw.get("at") if at is None else at
    if isinstance(id, bool) or not isinstance(id, str | int | None):
        raise InvalidInput(f"{where}: 'id' must be a string, not {validation.brief(id)}.")
    external_id = None if id in (None, "") else str(id)
    return Incoming(raw, external_id, times.optional_utc(at, f"{where}: 'at'"))


def admit_all(messages: object, what: str) -> list[Incoming]:
    """Check and copy a list of messages. An error names the index of the bad one."""
    single = isinstance(messages, str | bytes | Mapping) or hasattr(messages, "model_dump")
    if single or not isinstance(messages, Iterable):
        raise InvalidInput(f"{what} must be a list of messages, not {validation.brief(messages)}.")
    batch = list(islice(messages, validation.MAX_BATCH + 1))
    if len(batch) > validation.MAX_BATCH:
        raise InvalidInput(f"{what} has over {validation.MAX_BATCH:,} messages. Split it up.")
    return [admit(message, f"{what}[{index}]") for index, message in enumerate(batch)]


def _check_shape(raw: Json, where: str) -> None:
    if "role" not in raw:
        raise InvalidInput(f"{where} has no 'role'. Give it one of: {', '.join(ROLES)}.")
    if raw["role"] not in ROLES:
        validation.choice(raw["role"], f"role in {where}:", ROLES)
    if not any(key in raw for key in _BODIES):
        raise InvalidInput(f"{where} has no 'content'. Give it a string or a list of blocks.")
    body = raw.get("content")
    blocks = isinstance(body, list) and all(isinstance(block, dict | str) for block in body)
    if not (blocks or isinstance(body, str | None) or raw["role"] in ("tool", "function")):
        raise InvalidInput(
            f"{where}: 'content' must be a string or a list of blocks, "
            f"not {validation.brief(body)}."
        )
    calls = raw.get("tool_calls")
    if calls is not None and not (isinstance(calls, list) and all(map(_is_call, calls))):
        raise InvalidInput(
            f"{where}: 'tool_calls' must be a list of calls such as "
            '{"id": "call_1", "type": "function", "function": {"name": "f", "arguments": "{}"}}.'
        )


def _is_call(call: object) -> bool:
    return isinstance(call, dict) and isinstance(call.get("function") or call.get("custom"), dict)
