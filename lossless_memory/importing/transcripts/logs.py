"""What the readers of coding agents' logs have in common."""

import hashlib
import json
import re
from itertools import chain
from typing import Any

import attrs

from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.messages import content
from lossless_memory.messages.content import Json
from lossless_memory.messages.formats.neutral import Result
from lossless_memory.messages.validate import Incoming, admit
from lossless_memory.text import times
from lossless_memory.text.patterns import lazy_re

INJECTED_TAG = "lossless-memory"
"""The tag around all that our hooks add to an agent's context."""

# Our block has each tag on a line of its own, unlike a sentence that names them.
_INJECTED = lazy_re(
    rf"(?s)(?:<system-reminder>[^<]{{0,200}}|<hook_context>)?<{INJECTED_TAG}>\n"
    rf"(?:(?!<{INJECTED_TAG}>).)*?\n</{INJECTED_TAG}>\s*(?:</(?:system-reminder|hook_context)>\s*)?"
)
# Gemini CLI puts the output of any hook first in a text, and escapes the tags in it.
_HOOK_CONTEXT = lazy_re(r"\A(?:\s*<hook_context>[^<]*</hook_context>(?:\n|\Z))+")
_PRIVATE_TAG = lazy_re(r"(?i)<(/?)private>(?<!`<private>(?=`))")  # Not one quoted as code.
_NAMED_AS_TAG = lazy_re(r"(?i)[\"']? (?:tag|block|element)s?\b")
_PRIVATE = "[private]"


def log_message(raw: object, entry: Entry, id: object, at: object, **metadata: object) -> Incoming:
    """Check a log's message, take out what is private, and add the `metadata` that is set."""
    when = times.optional_utc(at, f"{entry.where}: timestamp")
    message = admit(raw, entry.where, id=id, at=when)
    kept = {
        key: value for key, value in metadata.items() if value and isinstance(value, str | bool)
    }
    public = without_private(message.raw, typed=is_in_users_place(message))
    return attrs.evolve(message, raw=public, metadata=kept)


def is_in_users_place(message: Incoming) -> bool:
    """Tell whether a message has the user's role, and is no tool's result."""
    if message.role != "user":
        return False
    return not any(isinstance(part, Result) for part in content.parts(message.raw))


def is_prompt(message: Incoming) -> bool:
    """Tell whether a message opens a turn: a request by the user, a script or a parent agent."""
    origin = message.metadata.get("origin")
    return origin in (None, "script", "delegation") and is_in_users_place(message)


def without_private(value: Any, *, typed: bool = False) -> Any:
    """Return a JSON value with a marker in place of all text between `<private>` tags.

    In text that was `typed`, a tag that is never closed hides the rest.
    """
    if isinstance(value, dict):
        return {key: without_private(item, typed=typed) for key, item in value.items()}
    if isinstance(value, list):
        return [without_private(item, typed=typed) for item in value]
    return _public_text(value, typed) if isinstance(value, str) else value


def _public_text(text: str, typed: bool) -> str:
    hidden: list[tuple[int, int]] = []
    opened: list[re.Match[str]] = []

    def hide(start: int, stop: int) -> None:
        while hidden and hidden[-1][0] > start:  # These lie within it.
            hidden.pop()
        hidden.append((start, stop))

    for tag in _PRIVATE_TAG.finditer(text):
        if not tag[1]:
            opened.append(tag)
        elif opened:
            hide(opened.pop().start(), tag.end())
    unclosed = [tag for tag in opened if not _NAMED_AS_TAG.match(text, tag.end())]
    if typed and unclosed:
        hide(unclosed[0].start(), len(text))
    edges = [0, *chain.from_iterable(hidden), len(text)]
    return _PRIVATE.join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))


def without_injected(text: str) -> str:
    """Remove what hooks added, which a host writes to its log as if it had been said."""
    if f"<{INJECTED_TAG}>" not in text and "<hook_context>" not in text:
        return text
    rest = _HOOK_CONTEXT.sub("", _INJECTED.sub("\n", text))
    return text if rest == text else rest.strip()


def content_without_injected(said: Any) -> Any:
    """Like `without_injected`, for a string or for blocks. A block with nothing else goes."""
    if not isinstance(said, list):
        return without_injected(said) if isinstance(said, str) else said
    kept = []
    for block in said:
        text = first_text(block) if isinstance(block, dict) else ""
        rest = without_injected(text)
        if rest or not text:
            kept.append({**block, "text": rest} if text else block)
    return kept


def first_text(blocks: object) -> str:
    """Return a message's string, or the text of its first block."""
    first = blocks[0] if isinstance(blocks, list) and blocks else blocks
    text = first.get("text") if isinstance(first, dict) else first
    return text if isinstance(text, str) else ""


def digest(*values: object) -> str:
    """Return an id for an event that has none, the same each time that it is read."""
    return hashlib.blake2b(json.dumps(values, sort_keys=True).encode(), digest_size=10).hexdigest()


def tool_use(id: object, name: object, arguments: object) -> Json:
    return {"type": "tool_use", "id": id, "name": name, "input": arguments or {}}
