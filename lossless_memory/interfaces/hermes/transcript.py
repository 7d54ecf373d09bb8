"""Convert between the host's message dicts and a conversation's messages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, takewhile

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
_TASK_LIST_MARK = "_todo_snapshot_synthetic"
# Copies of the content, which the host sends in its place.
_COPIES = ("api_content", "codex_message_items")

# Said for the assistant between two messages of the user's, which the host would otherwise merge.
_SEPARATOR = "(Some of our earlier turns are shown as summaries.)"
# The same, where one of the two repeats a request that is under way.
_RESUMING = "(I am working on this request. The summary includes what I have done so far.)"
_REPEATED_CHARS = 4_000


def _is_message(message: Json) -> bool:
    """Tell a message of the conversation from the host's nudges and task lists."""
    text = _users_text(message)
    if text and not _TASK_LIST.sub("", text):
        return False
    if message.get(_TASK_LIST_MARK) and not _TASK_LIST.match(text):  # The request is on top of it.
        return False
    return message.get("role") in ROLES and not _is_nudge(message)


def _is_nudge(message: Json) -> bool:
    return any(map(message.get, _NUDGE_MARKS))


def _users_text(message: Json) -> str:
    """Return the content of a user's message, if it is a string."""
    text = message.get("content")
    return text if message.get("role") == "user" and isinstance(text, str) else ""


def storable(messages: Iterable[Json]) -> list[Json]:
    """Return copies of what was said, in JSON's types and without the host's private marks."""
    said = [_storable(message) for message in messages if _is_message(message)]
    added: set[int] = set()  # What `to_host` put in.
    for n, message in enumerate(said):
        if message["role"] != "assistant" or message.get("finish_reason"):  # A model wrote it.
            continue
        if message["content"] == _SEPARATOR:
            added.add(n)
        elif message["content"] == _RESUMING:
            added |= {n, n + 1 if _is_summary(said[n - 1]) else n - 1}
    return [message for n, message in enumerate(said) if n not in added]


def _storable(message: Json) -> Json:
    kept = {key: _json(value) for key, value in message.items() if not key.startswith("_")}
    if _users_text(kept):
        kept["content"] = _TASK_LIST.sub("", _users_text(kept))
    dated = {"at": kept["timestamp"]} if isinstance(kept.get("timestamp"), int | float) else {}
    return {"content": None, **kept, **dated}


def _json(value: object) -> object:
    try:
        return validation.json_value(value, "A field")
    except InvalidInput:  # One odd field must not keep a whole history out.
        return str(value)


def to_host(context: Sequence[Json], originals: Sequence[Json], began_at: int | None) -> list[Json]:
    """Return a context's messages as the host's own dicts, where it has them.

    Those hold what a request lacks, such as the reasoning that some providers want back.
    `began_at` is the index that the request had when the turn began.
    """
    known: dict[str, list[Json]] = {}
    for original in filter(_is_message, originals):
        known.setdefault(_identity(original), []).append(original)
    result = []
    for message in reversed(context):  # From the end, since texts and call ids repeat.
        alike = known.get(_identity(message))
        original = alike.pop() if alike else message
        if signature(original) != signature(message):
            original = {key: original[key] for key in original if key not in _COPIES} | message
        result.append(original)
    nudges = takewhile(_is_nudge, reversed(originals))  # The model has yet to answer these.
    history = list(_alternating(reversed([*nudges, *result])))
    asked = request_index(originals)
    if asked is not None and originals[-1]["role"] != "assistant":  # The turn is under way.
        history = _with_request(history, originals[asked])
        if began_at is not None and asked < len(originals) - 1:
            history = _with_request_at(history, originals[asked], began_at)
    return [without_saved_mark(message) for message in history]


def request_index(messages: Sequence[Json]) -> int | None:
    """Return where the user last said something."""
    return next((n for n in reversed(range(len(messages))) if _is_request(messages[n])), None)


def _alternating(messages: Iterable[Json]) -> Iterator[Json]:
    """Join neighbouring summaries, and keep the host from merging them with the user's messages."""
    role = None
    for ours, run in groupby(messages, _is_summary):
        turns = list(run)
        if ours:
            turns = [{"role": "user", "content": "\n\n".join(turn["content"] for turn in turns)}]
        if role == turns[0]["role"] == "user":
            yield {"role": "assistant", "content": _SEPARATOR}
        yield from turns
        role = turns[-1]["role"]


def _with_request(messages: list[Json], request: Json) -> list[Json]:
    """Repeat the request that the agent is working on after the last summary, if none is there."""
    recent = max((n + 1 for n, message in enumerate(messages) if _is_summary(message)), default=0)
    if not recent or any(map(_is_request, messages[recent:])):
        return messages
    resuming = {"role": "assistant", "content": _RESUMING}
    return [*messages[:recent], resuming, _repeat(request), *messages[recent:]]


def _with_request_at(messages: list[Json], request: Json, index: int) -> list[Json]:
    """Repeat the request at `index`, if another message of the user's would stand there.

    As a turn ends, the host writes the request over that message. It may be a summary, an earlier
    request, or the task list that the host is about to append.
    """
    if index < len(messages):
        there = messages[index]
        is_at_risk = there["role"] == "user" and _repeat(there) != _repeat(request)
    else:
        is_at_risk = index == len(messages) and messages[-1]["role"] != "user"
    if not is_at_risk:
        return messages
    resuming = {"role": "assistant", "content": _RESUMING}
    return [*messages[:index], _repeat(request), resuming, *messages[index:]]


def _is_summary(message: Json) -> bool:
    """Tell a block of ours, pinned notes included, from a turn or an excerpt of one."""
    return any(block.tag != markup.EXCERPT for block in markup.blocks(_users_text(message)))


def _is_request(message: Json) -> bool:
    return _is_message(message) and message["role"] == "user" and not _is_summary(message)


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
