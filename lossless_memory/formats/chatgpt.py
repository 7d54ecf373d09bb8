"""The conversations in ChatGPT's data export, each a tree of messages."""

from collections.abc import Iterator, Mapping
from typing import Any

from lossless_memory import checks, times
from lossless_memory.content import Json
from lossless_memory.errors import InvalidInput
from lossless_memory.formats.messages import Incoming, admit

_WORDS = ("parts", "text", "result", "content", "thoughts", "user_profile", "user_instructions")


def name(chat: Json, where: str) -> str | None:
    """Name a conversation by its day and id, which outlast a change of title."""
    id = chat.get("conversation_id") or chat.get("id")
    if not isinstance(id, str):
        return None
    started = times.optional_utc(chat.get("create_time"), f"{where}: create_time")
    return "-".join(["chatgpt", *([str(started.date())] if started else []), id[-8:]])


def branches(chat: Json, where: str) -> list[list[Incoming]]:
    """Return the history that leads to each leaf, with the one that was on screen last."""
    nodes = chat["mapping"]
    if not isinstance(nodes, dict) or not all(isinstance(node, dict) for node in nodes.values()):
        raise _damaged(where, "its 'mapping' is not an object of nodes")
    parents = {id: _known(node.get("parent"), nodes) for id, node in nodes.items()}
    inner = set(parents.values())
    current = _known(chat.get("current_node"), nodes)
    tips = [id for id in nodes if id not in inner and id != current]
    paths = [_path(tip, parents, where) for tip in (tips if current is None else [*tips, current])]
    if len({id for path in paths for id in path}) < len(nodes):
        raise _damaged(where, "a message is its own ancestor")
    admitted: dict[str, Incoming | None] = {}
    for path in paths:
        at = chat.get("create_time")
        for id in path:
            message = nodes[id].get("message")
            at = (isinstance(message, dict) and message.get("create_time")) or at
            if id not in admitted:
                admitted[id] = _admit(message, id, at, f"{where}, message {checks.brief(id)}")
    histories = [[found for id in path if (found := admitted[id]) is not None] for path in paths]
    return [history for history in histories if history]


def _known(id: object, nodes: Mapping[str, Any]) -> str | None:
    return id if isinstance(id, str) and id in nodes else None


def _path(tip: str | None, parents: Mapping[str, str | None], where: str) -> list[str]:
    path = []
    while tip is not None:
        path.append(tip)
        tip = parents[tip]
        if len(path) > len(parents):
            raise _damaged(where, "a message is its own ancestor")
    return path[::-1]


def _admit(message: object, id: str, at: Any, where: str) -> Incoming | None:
    """Put a message in OpenAI's shape, with the export's own under `chatgpt`."""
    if message is None:
        return None
    if not isinstance(message, dict) or not isinstance(author := message.get("author"), dict):
        raise _damaged(where, "it has no author")
    original = checks.json_value(message, where)
    text = "\n".join(filter(None, _words(original.get("content"))))
    if not text:  # The export is full of hidden placeholders.
        return None
    # A tool's output has no call id here, and a provider would refuse it under the role "tool".
    role = "assistant" if author.get("role") == "tool" else author.get("role")
    speaker = {"name": author["name"]} if author.get("name") else {}
    raw = {"role": role, **speaker, "content": text, "chatgpt": original}
    return admit(raw, where, id=id, at=times.optional_utc(at, f"{where}: create_time"))


def _words(content: object) -> Iterator[str]:
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for part in content:
            yield from _words(part)
    elif isinstance(content, dict):
        kind = str(content.get("content_type"))
        if kind.endswith("asset_pointer"):
            yield "[image]" if kind.startswith("image") else "[audio]"
        yield from _words([content.get(key) for key in _WORDS])


def _damaged(where: str, cause: str) -> InvalidInput:
    return InvalidInput(f"{where}, is not as ChatGPT writes it: {cause}. Export the data again.")
