"""The conversations in claude.ai's data export."""

from collections.abc import Iterator

from lossless_memory.importing.transcripts.base import (
    Item,
    Structure,
    name_after_id,
    object_fields,
    objects,
)
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.importing.transcripts.tree import PREVIOUS, Tree
from lossless_memory.messages.content import Json
from lossless_memory.messages.normalize_keys import keyword
from lossless_memory.messages.validate import admit
from lossless_memory.text import times

IS_LOG = False

_NO_PARENT = "00000000-0000-4000-8000-000000000000"
_OWN_BLOCKS = ("text", "thinking")


def matches(fields: Json) -> bool:
    return "chat_messages" in fields


def read(entries: Iterator[Entry]) -> Iterator[Item]:
    for entry in entries:
        yield from _conversation(entry)


def _conversation(entry: Entry) -> Iterator[Item]:
    chat = entry.fields
    started, updated = (
        times.optional_utc(chat.get(key), f"{entry.where}: {key}")
        for key in ("created_at", "updated_at")
    )
    name = name_after_id("claude", chat.get("uuid"), started)
    structure = Structure(name=name, by_id=True, exported_at=updated, editable=True)
    tree = Tree(structure)
    for item in entry.items("chat_messages"):
        said = object_fields(item)
        sender, blocks = keyword(said.get("sender")), _blocks(said)
        if blocks:
            role = "user" if sender == "human" else sender
            raw = {"role": role, "content": blocks, "claude_ai": item.value}
            at = times.optional_utc(said.get("created_at"), f"{item.where}: created_at")
            yield structure, admit(raw, item.where, id=said.get("uuid"), at=at or started)
        if said.get("uuid"):
            parent = said.get("parent_message_uuid") or PREVIOUS
            tree.add(
                str(said["uuid"]), None if parent == _NO_PARENT else parent, message=bool(blocks)
            )
    structure.inactive = tree.off_branch(chat.get("current_leaf_message_uuid"))


def _blocks(said: Json) -> list[Json]:
    """Return a message's words. Its tools' calls and results, which have no ids, become text."""
    blocks = []
    for block in objects(said.get("content")):
        kind = keyword(block.get("type"))
        words = "\n".join(_words([block.get(key) for key in ("text", "input", "content")]))
        if kind in _OWN_BLOCKS and block.get(kind):
            blocks.append({"type": kind, kind: block[kind]})
        elif kind not in _OWN_BLOCKS and words:
            blocks.append(_text(f"[{block.get('name') or kind}]\n{words}"))
    if said.get("text") and not any(block["type"] == "text" for block in blocks):
        blocks.append(_text(said["text"]))
    for file in [*objects(said.get("attachments")), *objects(said.get("files"))]:
        extracted = file.get("extracted_content") or ""
        blocks.append(_text(f"[{file.get('file_name') or 'file'}]\n{extracted}".strip()))
    return blocks


def _text(text: object) -> Json:
    return {"type": "text", "text": text}


def _words(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        value = [item for key, item in value.items() if key not in ("type", "uuid")]
    if isinstance(value, list):
        yield from (word for item in value for word in _words(item))
    elif isinstance(value, str) and value:
        yield value
    elif type(value) in (int, float):
        yield str(value)
