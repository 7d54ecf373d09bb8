"""Turning a context back into Responses items."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from lossless_memory import Context, Conversation, Message
from lossless_memory.conversation.conversation import unmerged_context
from lossless_memory.conversation.prompt import markup
from lossless_memory.errors import BudgetTooSmall
from lossless_memory.formats.neutral import Call, Json, part_text
from lossless_memory.interfaces.openai_agents.items import held_by
from lossless_memory.messages import content
from lossless_memory.tokens.estimate import estimate_tokens

_TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_CUTTABLE = ("text", "content", "input", "output", "arguments", "stdout", "stderr", "diff", "code")
_ORPHAN_CHARS = 100
_ENCRYPTED_CHARS_PER_TOKEN = 5  # Four characters a token, in base64.


def within(chat: Conversation, budget: int) -> list[Json]:
    """Return the history in `budget` tokens: summaries, then the latest items as they came."""
    room, items = budget, None
    while True:
        try:
            context = unmerged_context(chat, room)
        except BudgetTooSmall:
            if items is None:
                raise
            return [_without_id(item) for item in items if item.get("type") != "reasoning"]
        # A context counts neither reasoning nor a call without its output, as it sends neither.
        orphans = {message.id: estimate_tokens(message.text) for message in context.omitted}
        bulky = {id for id, tokens in orphans.items() if tokens > budget // 4}
        items = list(_items(context, bulky))
        uncounted = [_ORPHAN_CHARS if id in bulky else orphans[id] for id in orphans]
        if context.tokens + sum([*uncounted, *map(_reasoning_tokens, items)]) <= budget:
            return items
        room = room * 2 // 3


def _without_id(item: Json) -> Json:
    """The API takes a reply without its reasoning, so long as it has no id to tie it to that."""
    return {key: value for key, value in item.items() if key != "id"}


def _reasoning_tokens(item: Json) -> int:
    if item.get("type") != "reasoning":
        return 0
    parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
    words = estimate_tokens("\n".join(str(part.get("text")) for part in parts))
    return max(words, len(item.get("encrypted_content") or "") // _ENCRYPTED_CHARS_PER_TOKEN)


def _items(context: Context, bulky: Collection[str]) -> Iterator[Json]:
    injected: dict[str, Json] = {}
    cut: dict[str, tuple[str, str]] = {}
    for message in context.messages:
        for block, text in _blocks(message):
            if block.tag != markup.EXCERPT:
                injected[block.id] = message
            elif len(text) > len(cut.get(block.id, ("", ""))[0]):
                cut[block.id] = text, content.readable(message)
    records = {record.id for record in context.items}
    notes = [message for id, message in injected.items() if id not in records]
    for record in context.items:
        if not isinstance(record, Message) or record.role not in ("system", "developer"):
            yield from notes
            notes = []
        if not isinstance(record, Message):
            yield injected[record.id]
        elif record.id in cut:
            yield from (_shortened(item, record.id, *cut[record.id]) for item in held_by(record))
        elif record.id in bulky:
            yield from (_cut(item, "", record.id, _ORPHAN_CHARS) for item in held_by(record))
        else:
            yield from held_by(record)
    yield from notes


def _blocks(message: Json) -> Iterator[tuple[markup.Block, str]]:
    """Yield each part of a request message that is one block of ours, and its text."""
    for part in content.parts(message):
        text = part_text(part)
        if isinstance(part, Call) and part.arguments.startswith('{"excerpt": "<excerpt'):
            text = json.loads(part.arguments)["excerpt"]
        yield from ((block, text[block.start : block.stop]) for block in markup.blocks(text))


def _shortened(item: Json, id: str, excerpt: str, shown: str) -> Json:
    """Cut an item as the context cut its message. Its type and ids stay, and reasoning is whole."""
    if item.get("type") in _TEXT_OUTPUTS:
        return item | {"output": shown}
    if item.get("role", "assistant") != "assistant":
        return item | {"content": shown}
    return dict(_cut(item, "", id, len(excerpt)))


def _cut(value: Any, key: str, id: str, width: int) -> Any:
    if isinstance(value, dict) and value.get("type") != "reasoning":
        return {name: _cut(inner, name, id, width) for name, inner in value.items()}
    if isinstance(value, list):
        return [_cut(inner, key, id, width) for inner in value]
    if not isinstance(value, str) or key not in _CUTTABLE or len(value) <= width:
        return value
    room = max(width - len(markup.excerpt(id, markup.ELLIPSIS, len(value))), 0)
    text = markup.excerpt(id, value[:room] + markup.ELLIPSIS, len(value))
    return json.dumps({"excerpt": text}, ensure_ascii=False) if key == "arguments" else text
