"""The conversations in ChatGPT's data export, each a tree of messages."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from lossless_memory.errors import InvalidInput
from lossless_memory.importing.transcripts.base import Item, Structure, name_after_id, objects
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.importing.transcripts.tree import Tree
from lossless_memory.messages.content import Json
from lossless_memory.messages.formats.neutral import as_dict
from lossless_memory.messages.validate import Incoming, admit
from lossless_memory.text import times, validation

IS_LOG = False

_WORDS = ("parts", "text", "result", "content", "thoughts", "user_profile", "user_instructions")


def matches(fields: Json) -> bool:
    return "mapping" in fields


def read(entries: Iterator[Entry]) -> Iterator[Item]:
    for entry in entries:
        yield from _conversation(entry.fields, entry.where)


def _conversation(chat: Json, where: str) -> Iterator[Item]:
    """Yield every branch, parents before children. The one that was on screen is active."""
    nodes = chat["mapping"]
    if not isinstance(nodes, dict) or not all(isinstance(node, dict) for node in nodes.values()):
        raise _damaged(where, "its 'mapping' is not an object of nodes")
    started = times.optional_utc(chat.get("create_time"), f"{where}: create_time")
    structure = Structure(
        name=name_after_id("chatgpt", chat.get("conversation_id") or chat.get("id"), started),
        by_id=True,
        exported_at=times.optional_utc(chat.get("update_time"), f"{where}: update_time"),
    )
    children = defaultdict(list)
    for id, node in reversed(nodes.items()):
        parent = str(node.get("parent"))
        children[parent if parent in nodes else None].append(id)
    tree, visited = Tree(structure), 0
    stack: list[tuple[str, str | None, object]] = [(id, None, started) for id in children[None]]
    while stack:
        id, after, at = stack.pop()
        message = nodes[id].get("message")
        at = (isinstance(message, dict) and message.get("create_time")) or at
        admitted = _admit(message, id, at, f"{where}, message {validation.brief(id)}")
        if admitted:
            yield structure, admitted
        tree.add(id, after, message=bool(admitted))
        stack += [(child, id, at) for child in children[id]]
        visited += 1
    if visited < len(nodes):
        raise _damaged(where, "a message is its own ancestor")
    structure.inactive = tree.off_branch(chat.get("current_node"))


def _admit(message: object, id: str, at: Any, where: str) -> Incoming | None:
    """Put a message in OpenAI's shape, with the export's own under `chatgpt`."""
    if message is None:
        return None
    author = message.get("author") if isinstance(message, dict) else None
    if not isinstance(author, dict):
        raise _damaged(where, "it has no author")
    original = validation.json_value(message, where)
    text = "\n".join(filter(None, _words(original.get("content"))))
    files = objects(as_dict(original.get("metadata")).get("attachments"))
    text = text or "\n".join(f"[{file.get('name') or 'file'}]" for file in files)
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
