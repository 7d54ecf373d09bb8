"""The host's message dicts, on their way into a conversation and back. All of it is pure."""

from collections.abc import Iterable, Sequence

from lossless_memory import checks, content
from lossless_memory.content import Json
from lossless_memory.errors import InvalidInput
from lossless_memory.formats.messages import ROLES

# The host marks what it puts in to nudge the model, and takes it out again when the turn ends.
_SCAFFOLDING = (
    "_empty_recovery_synthetic",
    "_empty_terminal_sentinel",
    "_thinking_prefill",
    "_verification_stop_synthetic",
    "_pre_verify_synthetic",
    "_kanban_stop_synthetic",
)
# Copies of the content, which the host sends in its place.
_COPIES = ("api_content", "codex_message_items")


def is_said(message: Json) -> bool:
    """Tell a part of the conversation from the host's scaffolding and bookkeeping."""
    return message.get("role") in ROLES and not any(map(message.get, _SCAFFOLDING))


def storable(messages: Iterable[Json]) -> list[Json]:
    """Return copies of what was said, in JSON's types and without the host's private marks."""
    return [_storable(message) for message in messages if is_said(message)]


def _storable(message: Json) -> Json:
    kept = {key: _json(value) for key, value in message.items() if not key.startswith("_")}
    dated = {"at": kept["timestamp"]} if isinstance(kept.get("timestamp"), int | float) else {}
    return {"content": None, **kept, **dated}


def _json(value: object) -> object:
    try:
        return checks.json_value(value, "A field")
    except InvalidInput:  # One odd field must not keep a whole history out.
        return str(value)


def restored(request: Sequence[Json], originals: Sequence[Json]) -> list[Json]:
    """Return a context's messages as the host's own dicts, where it has them.

    Those hold what a request lacks, such as the reasoning that some providers want back.
    """
    known: dict[str, list[Json]] = {}
    for original in filter(is_said, originals):
        known.setdefault(_identity(original), []).append(original)
    result = []
    for message in reversed(request):  # From the end, since texts and call ids repeat.
        alike = known.get(_identity(message))
        original = alike.pop() if alike else message
        if content.signature(original) != content.signature(message):
            original = {key: original[key] for key in original if key not in _COPIES} | message
        result.append(original)
    nudges = []
    for original in reversed(originals):  # The model has yet to answer these.
        if not any(map(original.get, _SCAFFOLDING)):
            break
        nudges.append(original)
    return [unsaved(message) for message in reversed([*nudges, *result])]


def unsaved(message: Json) -> Json:
    """Return a copy that the host will write to its own database again."""
    return {key: value for key, value in message.items() if key != "_db_persisted"}


def _identity(message: Json) -> str:
    """Return what a message keeps even as an excerpt: the ids of its calls, if it has any."""
    ids = [message.get("tool_call_id"), *(c.get("id") for c in message.get("tool_calls") or ())]
    return repr(ids) if any(ids) else content.signature(message)
