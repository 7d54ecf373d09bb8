"""Reading a transcript file as conversations, with the reader that each entry calls for."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from lossless_memory import validation
from lossless_memory.errors import InvalidInput
from lossless_memory.messages import content
from lossless_memory.messages.validate import SYSTEM_ROLES
from lossless_memory.transcripts import chat_json, chatgpt, claude_code
from lossless_memory.transcripts.base import Reader, Transcript
from lossless_memory.transcripts.json_values import Located, read_values
from lossless_memory.transcripts.normalize_keys import is_message, lower_keys
from lossless_memory.transcripts.normalize_keys import time_key as time_key

READERS: list[Reader] = [chat_json, chatgpt, claude_code]

_SHAPES = (
    'Each line or item must be a message with a "role", a conversation with "messages", an event '
    "of a Claude Code log or a conversation of a ChatGPT export."
)


def read_transcripts(
    path: str | os.PathLike[str], conversation: str | None = None
) -> list[Transcript]:
    """Return a file's conversations, or all of them as one if that is given a name."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"The file to import must be a path, not {validation.brief(path)}.")
    if conversation is not None:
        validation.name(conversation, "The conversation's id")
    file, groups = Path(path), dict[object, list[Transcript]]()
    for part in _parts(list(_entries(file))):
        if part.history:
            groups.setdefault(conversation or part.key, []).append(part)
    if not groups:
        raise InvalidInput(f"{file} holds no messages. {_SHAPES}")
    seen, found = Counter[str](), []
    for parts in groups.values():
        seen[name := conversation or _name(file, parts)] += 1
        found.append(_join(name if seen[name] == 1 else f"{name}-{seen[name]}", parts))
    return found


def _entries(file: Path) -> Iterator[Located]:
    """Yield the top-level values. A list is opened, unless it is one conversation's messages."""
    for found in read_values(file):
        is_container = isinstance(found.value, list) and not any(map(is_message, found.value))
        yield from found.members() if is_container else [found]


def _parts(entries: Sequence[Located]) -> Iterator[Transcript]:
    readers = list(map(_reader_of, entries))
    log = claude_code if claude_code in readers else None
    for entry, reader in zip(entries, readers, strict=True):
        fields = lower_keys(entry.value)
        if reader := reader or (log if "type" in fields else None):
            yield from reader.read(entry)
        elif "lossless_memory" in fields:
            raise InvalidInput(f"{entry.path} is a dump. Load it with `lossless-memory restore`.")
        else:
            raise InvalidInput(f"{entry.where}, holds {validation.brief(entry.value)}. {_SHAPES}")


def _reader_of(entry: Located) -> Reader | None:
    fields = {"messages": []} if isinstance(entry.value, list) else lower_keys(entry.value)
    return next((reader for reader in READERS if reader.matches(fields)), None)


def _join(conversation: str, parts: Sequence[Transcript]) -> Transcript:
    history = [message for part in parts for message in part.history]
    branched = any(len(part.tree) > len(part.history) for part in parts)
    tree = [node for part in parts for node in part.tree] if branched else []
    return Transcript(history, tree, conversation)


def _name(file: Path, parts: Sequence[Transcript]) -> str:
    """Name a conversation after its file and a hash of its first message, which never changes."""
    given = parts[0].conversation
    readable = re.sub(r"[^\w.-]+", "-", given or file.stem)[:80].strip("-.") or "chat"
    if given:
        return readable
    opening = hashlib.blake2b(digest_size=3)
    for message in (message for part in parts for message in part.history):
        marks = content.signature(message.raw), message.external_id, str(message.at)
        opening.update(json.dumps(marks).encode())
        if message.raw["role"] not in SYSTEM_ROLES:
            break
    return f"{readable}-{opening.hexdigest()}"
