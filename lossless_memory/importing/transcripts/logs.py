"""What the readers of coding agents' logs have in common."""

import hashlib
import json
import re

import attrs

from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.messages.content import Json
from lossless_memory.messages.validate import Incoming, admit
from lossless_memory.text import times

INJECTED_TAG = "lossless-memory"
"""The tag around all that our hooks add to an agent's context."""

_INJECTED = re.compile(
    r"<hook_context>(?:(?!<hook_context>).)*?</hook_context>\s*"
    r"|(?:<system-reminder>[^<]{0,200})?"
    rf"<{INJECTED_TAG}>(?:(?!<{INJECTED_TAG}>).)*?</{INJECTED_TAG}>\s*(?:</system-reminder>\s*)?",
    re.DOTALL,
)


def log_message(raw: object, entry: Entry, id: object, at: object, **metadata: object) -> Incoming:
    """Check a log's message, and give it those of the `metadata` that are set."""
    when = times.optional_utc(at, f"{entry.where}: timestamp")
    kept = {
        key: value for key, value in metadata.items() if value and isinstance(value, str | bool)
    }
    return attrs.evolve(admit(raw, entry.where, id=id, at=when), metadata=kept)


def without_injected(text: str) -> str:
    """Remove what hooks added, which a host writes to its log as if it had been said."""
    if f"<{INJECTED_TAG}>" not in text and "<hook_context>" not in text:
        return text
    return _INJECTED.sub("\n", text).strip()


def blocks_without_injected(blocks: list[object]) -> list[object]:
    """Like `without_injected` for each block's text, leaving out those with nothing else."""
    kept = []
    for block in blocks:
        if not (isinstance(block, dict) and isinstance(text := block.get("text"), str) and text):
            kept.append(block)
        elif rest := without_injected(text):
            kept.append({**block, "text": rest})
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


def tool_result(id: object, output: object, *, failed: object = False) -> Json:
    block = {"type": "tool_result", "tool_use_id": id, "content": output}
    return {**block, "is_error": True} if failed else block
