"""ShareGPT's conversations, the usual shape of data sets for fine-tuning."""

from collections.abc import Iterator

from lossless_memory.importing.transcripts import chat_json
from lossless_memory.importing.transcripts.base import (
    Item,
    Structure,
    object_fields,
    objects,
    readable_name,
)
from lossless_memory.importing.transcripts.json_values import Entry
from lossless_memory.messages.content import Json
from lossless_memory.messages.normalize_keys import keyword, lower_keys
from lossless_memory.messages.validate import Incoming, admit

IS_LOG = False

_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "assistant"), "assistant"),
    "system": "system",
}
_TOOLS = ("function_call", "observation", "tool", "function", "function_response")


def matches(fields: Json) -> bool:
    turns = fields.get("conversations")
    is_turn = [not {"from", "role"}.isdisjoint(lower_keys(turn)) for turn in objects(turns)]
    return "messages" not in fields and "role" not in fields and (turns == [] or any(is_turn))


def read(entries: Iterator[Entry]) -> Iterator[Item]:
    for entry in entries:
        # Many data sets number their conversations from 0, so the file's name is part of the id.
        id = entry.fields.get("id")
        name = f"{readable_name(entry.path.stem)}-{readable_name(str(id))}"
        structure = Structure(name="" if id is None else name)
        yield from chat_json.system_prompt(entry, structure)
        yield from ((structure, _message(item)) for item in entry.items("conversations"))


def _message(item: Entry) -> Incoming:
    turn = object_fields(item)
    if "from" not in turn:
        return chat_json.message(item, item.where)
    speaker = str(turn["from"]).strip()
    # A tool's turn has no call id here, and a provider would refuse it under the role "tool".
    role = _ROLES.get(keyword(speaker), "assistant" if keyword(speaker) in _TOOLS else "user")
    name = {} if keyword(speaker) in _ROLES else {"name": speaker}
    said = {"content": turn["value"]} if "value" in turn else {}
    rest = {k: v for k, v in item.value.items() if k.lower() not in ("from", "value")}
    return admit({"role": role, **name, **said, **({"sharegpt": rest} if rest else {})}, item.where)
