"""Convert between the host's message dicts and a conversation's messages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from lossless_memory.adapter import ROLES, Json, markup, readable, signature, validation
from lossless_memory.errors import InvalidInput

# The host marks what it puts in to nudge the model, and takes it out again when the turn ends.
_NUDGE_MARKS = (
    "_empty_recovery_synthetic",
    "_empty_terminal_sentinel",
    "_thinking_prefill",
    "_verification_stop_synthetic",
    "_pre_verify_synthetic",
    "_kanban_stop_synthetic",
)
# After a compression it adds the open tasks as the user's, and may merge them into a real turn.
_TASK_LIST = re.compile(
    r"\[Your active task list was preserved across context compression\]"
    r"(?:\n- \[.\] .*? \((?:pending|in_progress)\)$)+(?:\n\n)?",
    re.DOTALL | re.MULTILINE,
)
# Copies of the content, which the host sends in its place.
_COPIES = ("api_content", "codex_message_items")

# Said for the assistant between two messages of the user's, which the host would otherwise merge.
_SEPARATOR = "(Some of our earlier turns are shown as summaries.)"
# The same, where one of the two repeats a request that is under way.
_RESUMING = "(I am working on this request. The summary includes what I have done so far.)"
_REPEATED_CHARS = 4_000


def is_message(message: Json) -> bool:
    """Tell a message of the conversation from the host's nudges and task lists."""
    text = message.get("content")
    if (
        message.get("role") == "user"
        and isinstance(text, str)
        and text
        and not _without_task_list(text)
    ):
        return False
    return message.get("role") in ROLES and not any(map(message.get, _NUDGE_MARKS))


def _without_task_list(text: str) -> str:
    return _TASK_LIST.sub("", text)


def storable(messages: Iterable[Json]) -> list[Json]:
    """Return copies of what was said, in JSON's types and without the host's private marks."""
    said = [_storable(message) for message in messages if is_message(message)]
    added: set[int] = set()  # What `to_host` put in beside a summary.
    for n, message in enumerate(said):
        if message["role"] == "assistant" and message["content"] in (_SEPARATOR, _RESUMING):
            beside = {m for m in (n - 1, n + 1) if 0 <= m < len(said)}
            if summaries := {m for m in beside if _is_summary(said[m])}:
                added |= {n} if message["content"] == _SEPARATOR else {n, *beside} - summaries
    return [message for n, message in enumerate(said) if n not in added]


def _storable(message: Json) -> Json:
    kept = {key: _json(value) for key, value in message.items() if not key.startswith("_")}
    if kept["role"] == "user" and isinstance(text := kept.get("content"), str):
        kept["content"] = _without_task_list(text)
    dated = {"at": kept["timestamp"]} if isinstance(kept.get("timestamp"), int | float) else {}
    return {"content": None, **kept, **dated}


def _json(value: object) -> object:
    try:
        return validation.json_value(value, "A field")
    except InvalidInput:  # One odd field must not keep a whole history out.
        return str(value)


def to_host(request: Sequence[Json], originals: Sequence[Json]) -> list[Json]:
    """Return a context's messages as the host's own dicts, where it has them.

    Those hold what a request lacks, such as the reasoning that some providers want back.
    """
    known: dict[str, list[Json]] = {}
    for original in filter(is_message, originals):
        known.setdefault(_identity(original), []).append(original)
    result = []
    for message in reversed(request):  # From the end, since texts and call ids repeat.
        alike = known.get(_identity(message))
        original = alike.pop() if alike else message
        if signature(original) != signature(message):
            original = {key: original[key] for key in original if key not in _COPIES} | message
        result.append(original)
    nudges = []
    for original in reversed(originals):  # The model has yet to answer these.
        if not any(map(original.get, _NUDGE_MARKS)):
            break
        nudges.append(original)
    history = list(_alternating(reversed([*nudges, *result])))
    return [without_saved_mark(message) for message in _with_request(history, originals)]


def _alternating(messages: Iterable[Json]) -> Iterator[Json]:
    """Join neighbouring summaries, and keep them apart from the user's own messages.

    As a turn ends, the host writes its request back to the index that it began at, so it must
    find nothing to merge.
    """
    role = None
    for ours, run in groupby(messages, _is_summary):
        turns = list(run)
        if ours:
            turns = [{"role": "user", "content": "\n\n".join(turn["content"] for turn in turns)}]
        if role == turns[0]["role"] == "user":
            yield {"role": "assistant", "content": _SEPARATOR}
        yield from turns
        role = turns[-1]["role"]


def _with_request(messages: list[Json], originals: Sequence[Json]) -> list[Json]:
    """Repeat the request that the agent is working on, if a summary has taken its place."""
    request = next(filter(_is_request, reversed(originals)), None)
    recent = max((n + 1 for n, message in enumerate(messages) if _is_summary(message)), default=0)
    answered = originals[-1]["role"] == "assistant"
    if not request or not recent or answered or any(map(_is_request, messages[recent:])):
        return messages
    resuming = {"role": "assistant", "content": _RESUMING}
    if request is not originals[0]:
        return [*messages[:recent], resuming, _repeat(request), *messages[recent:]]
    # A first request stays first, or the host would write it back over the summary.
    return [_repeat(request), resuming, *messages] if _is_summary(messages[0]) else messages


def _is_summary(message: Json) -> bool:
    """Tell a block of ours, pinned notes included, from a turn or an excerpt of one."""
    text = message.get("content")
    blocks = markup.blocks(text) if message["role"] == "user" and isinstance(text, str) else ()
    return any(block.tag != markup.EXCERPT for block in blocks)


def _is_request(message: Json) -> bool:
    return is_message(message) and message["role"] == "user" and not _is_summary(message)


def _repeat(request: Json) -> Json:
    text = markup.escape(readable(request))
    cut = text if len(text) <= _REPEATED_CHARS else text[:_REPEATED_CHARS] + markup.ELLIPSIS
    return {"role": "user", "content": cut}


def without_saved_mark(message: Json) -> Json:
    """Return a copy that the host will write to its own database again."""
    return {key: value for key, value in message.items() if key != "_db_persisted"}


def _identity(message: Json) -> str:
    """Return what a message keeps even as an excerpt: the ids of its calls, if it has any."""
    ids = [message.get("tool_call_id"), *(c.get("id") for c in message.get("tool_calls") or ())]
    return repr(ids) if any(ids) else signature(message)
