"""Transcript files, told apart by what they hold and read as conversations."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import attrs

from lossless_memory import times, validation
from lossless_memory.errors import InvalidInput
from lossless_memory.messages import content
from lossless_memory.messages.content import Json
from lossless_memory.messages.validate import SYSTEM_ROLES, Incoming, admit
from lossless_memory.transcripts import chatgpt
from lossless_memory.transcripts.json_lines import Located, read_values
from lossless_memory.transcripts.normalize_keys import canonical, lower_keys

_TIME_KEYS = ("timestamp", "created_at", "create_time")
_SHAPES = (
    'Each line or item must be a message with a "role", a conversation with "messages", an event '
    "of a Claude Code log or a conversation of a ChatGPT export."
)


@attrs.frozen
class Transcript:
    """One conversation of a file: its active `history`, and the whole `tree` if it branches."""

    conversation: str
    history: Sequence[Incoming]
    tree: Sequence[chatgpt.Node]

    @property
    def size(self) -> int:
        """How many messages it has. Those that share an id are one."""
        messages = [*self.history, *(node.message for node in self.tree)]
        return len({message.external_id or id(message) for message in messages})


@attrs.frozen
class _Piece:
    """Part of a file. Pieces of one `thread` follow one another in one conversation."""

    thread: object
    history: Sequence[Incoming]
    tree: Sequence[chatgpt.Node] = ()
    name: str | None = None


def read_transcripts(
    path: str | os.PathLike[str], conversation: str | None = None
) -> list[Transcript]:
    """Return a file's conversations, or all of them as one if that is given a name."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidInput(f"The file to import must be a path, not {validation.brief(path)}.")
    if conversation is not None:
        validation.name(conversation, "The conversation's id")
    threads: dict[object, list[_Piece]] = {}
    entries = list(_entries(file := Path(path)))
    is_log = any(_is_event(entry.value) for entry in entries)
    for entry in entries:
        piece = _piece(entry, is_log=is_log)
        if piece.history:
            threads.setdefault(conversation or piece.thread, []).append(piece)
    if not threads:
        raise InvalidInput(f"{file} holds no messages. {_SHAPES}")
    names = _distinct(conversation or _name(file, pieces) for pieces in threads.values())
    return list(map(_join, names, threads.values()))


def _entries(file: Path) -> Iterator[Located]:
    """Yield the top-level values, or their items where they are lists of more than messages."""
    for found in read_values(file):
        if isinstance(found.value, list) and not any(map(_is_message, found.value)):
            yield from found.members()
        else:
            yield found


def _piece(found: Located, *, is_log: bool) -> _Piece:
    if isinstance(found.value, list):
        return _Piece(object(), _messages(found))
    fields = lower_keys(found.value)
    if "role" in fields:
        return _Piece("main", [_message(found.value, found.where)])
    if "mapping" in fields:
        name = chatgpt.name(fields, found.where)
        return _Piece(object(), *chatgpt.read(fields, found.where), name)
    if "messages" in fields:
        return _Piece(object(), _request(found, fields))
    if is_log and "type" in fields:
        return _event(fields, found.where)
    if "lossless_memory" in fields:
        raise InvalidInput(f"{found.path} is a dump. Load it with `lossless-memory restore`.")
    raise InvalidInput(f"{found.where}, holds {validation.brief(found.value)}. {_SHAPES}")


def _is_message(value: object) -> bool:
    return "role" in lower_keys(value)


def _is_event(value: object) -> bool:
    fields = lower_keys(value)
    return "role" not in fields and ("sessionid" in fields or _is_message(fields.get("message")))


def _request(found: Located, fields: Json) -> list[Incoming]:
    """Read `{"messages": [...]}`, with the `system` that Anthropic's requests have beside it."""
    if not isinstance(fields["messages"], list):
        raise InvalidInput(
            f'{found.where}: "messages" must be a list, not {validation.brief(fields["messages"])}.'
        )
    system = [{"role": "system", "content": fields["system"]}] if fields.get("system") else []
    return [*(admit(raw, found.where) for raw in system), *_messages(found.field("messages"))]


def _messages(found: Located) -> list[Incoming]:
    items = enumerate(found.members(), 1)
    return [_message(item.value, f"{item.where}, message {n}") for n, item in items]


def _event(fields: Json, where: str) -> _Piece:
    """Read an event of a Claude Code log. Only two of its many types hold a message."""
    raw = fields.get("message")
    if str(fields["type"]).lower() not in ("user", "assistant") and not _is_message(raw):
        return _Piece("main", [])
    # One reply is written as several events that share its id, so the event's own id is used.
    at = times.optional_utc(fields.get("timestamp"), f"{where}: timestamp")
    message = admit(canonical(raw), where, id=fields.get("uuid"), at=at)
    # A subagent's turns would come between the main thread's tool calls and their results.
    aside = fields.get("issidechain") is True
    return _Piece(f"subagent {fields.get('agentid')}" if aside else "main", [message])


def time_key(message: object) -> str | None:
    """Return the key, in lower case, under which a message states its time."""
    fields = lower_keys(message)
    if fields.get("at") is not None:
        return "at"
    return next((key for key in _TIME_KEYS if fields.get(key)), None)


def _message(value: object, where: str) -> Incoming:
    message, key = canonical(value), time_key(value)
    if key is None or key == "at":
        return admit(message, where)
    return admit(message, where, at=times.to_utc(lower_keys(value)[key], f"{where}: {key}"))


def _join(conversation: str, pieces: Sequence[_Piece]) -> Transcript:
    history = [message for piece in pieces for message in piece.history]
    branched = any(len(piece.tree) > len(piece.history) for piece in pieces)
    tree = [node for piece in pieces for node in piece.tree] if branched else []
    return Transcript(conversation, history, tree)


def _name(file: Path, pieces: Sequence[_Piece]) -> str:
    """Name a conversation after its file and its opening.

    The opening stays the same when a file grows, moves or is saved again, and tells apart the many
    files that are called chat.json.
    """
    readable = re.sub(r"[^\w.-]+", "-", pieces[0].name or file.stem)[:80].strip("-.") or "chat"
    if pieces[0].name:
        return readable
    opening = hashlib.blake2b(digest_size=3)
    for message in (message for piece in pieces for message in piece.history):
        marks = content.signature(message.raw), message.external_id, str(message.at)
        opening.update(json.dumps(marks).encode())
        if message.raw["role"] not in SYSTEM_ROLES:
            break
    return f"{readable}-{opening.hexdigest()}"


def _distinct(names: Iterable[str]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}-{seen[name]}"
