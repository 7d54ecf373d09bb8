"""The conversations in ChatGPT's data export, each a tree of messages."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from lossless_memory import times, validation
from lossless_memory.errors import InvalidInput
from lossless_memory.messages.content import Json
from lossless_memory.messages.validate import Incoming, admit
from lossless_memory.transcripts.base import Node, Transcript
from lossless_memory.transcripts.json_values import Located
from lossless_memory.transcripts.normalize_keys import lower_keys

_WORDS = ("parts", "text", "result", "content", "thoughts", "user_profile", "user_instructions")


def matches(fields: Json) -> bool:
    return "mapping" in fields


def _name(chat: Json, where: str) -> str:
    """Name a conversation by its day and id, which outlast a change of title."""
    id = chat.get("conversation_id") or chat.get("id")
    if not isinstance(id, str):
        return ""
    started = times.optional_utc(chat.get("create_time"), f"{where}: create_time")
    return "-".join(["chatgpt", *([str(started.date())] if started else []), id[-8:]])


def read(entry: Located) -> Iterator[Transcript]:
    """Yield the history that was on screen, with the whole tree, parents before children."""
    chat, where = lower_keys(entry.value), entry.where
    nodes, started = chat["mapping"], chat.get("create_time")
    if not isinstance(nodes, dict) or not all(isinstance(node, dict) for node in nodes.values()):
        raise _damaged(where, "its 'mapping' is not an object of nodes")
    children = defaultdict(list)
    for id, node in reversed(nodes.items()):
        children[parent if (parent := str(node.get("parent"))) in nodes else None].append(id)
    tree: list[Node] = []
    latest: dict[str, Node | None] = {}  # The last message up to each node, as some hold none.
    stack: list[tuple[str, Node | None, object]] = [(id, None, started) for id in children[None]]
    while stack:
        id, last, at = stack.pop()
        message = nodes[id].get("message")
        at = (isinstance(message, dict) and message.get("create_time")) or at
        if admitted := _admit(message, id, at, f"{where}, message {validation.brief(id)}"):
            tree.append(last := Node(admitted, last))
        latest[id] = last
        stack += [(child, last, at) for child in children[id]]
    if len(latest) < len(nodes):
        raise _damaged(where, "a message is its own ancestor")
    history, tip = [], latest.get(str(chat.get("current_node"))) or (tree[-1] if tree else None)
    while tip:
        history.append(tip.message)
        tip = tip.parent
    yield Transcript(history[::-1], tree, _name(chat, where))


def _admit(message: object, id: str, at: Any, where: str) -> Incoming | None:
    """Put a message in OpenAI's shape, with the export's own under `chatgpt`."""
    if message is None:
        return None
    if not isinstance(message, dict) or not isinstance(author := message.get("author"), dict):
        raise _damaged(where, "it has no author")
    original = validation.json_value(message, where)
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
