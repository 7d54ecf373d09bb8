"""Remove our summaries, notes and recalled text from a history that a host sends back."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import attrs

from lossless_memory import formats
from lossless_memory.conversation.history import ConversationIndex
from lossless_memory.conversation.prompt import markup
from lossless_memory.formats.neutral import Text
from lossless_memory.journal.view import View
from lossless_memory.messages import content
from lossless_memory.messages.validate import Incoming
from lossless_memory.records.conversation import Summary


@attrs.frozen
class HostMessage:
    """A message that the host wrote. `excerpts` has the ids of stored messages that it quotes."""

    incoming: Incoming
    signature: str
    excerpts: tuple[str, ...]

    @property
    def role(self) -> str:
        return self.incoming.role


@attrs.frozen
class ReturnedSummary:
    """One of our summaries. `last` is the last message under it, or None if it was forgotten."""

    last: str | None


HistoryEntry: TypeAlias = HostMessage | ReturnedSummary


def strip_injected(view: View, incoming: Incoming) -> Iterator[HistoryEntry]:
    """Take our summaries, notes and recalled text out of a message, even where they were merged."""
    body = incoming.raw.get("content")
    if isinstance(body, str) and body in formats.OPENERS:
        return
    items: list[Any] = []
    if incoming.raw["role"] not in ("tool", "function"):
        items = list(_split_text(view, body) if isinstance(body, str) else _split(view, body or ()))
    if not any(isinstance(item, markup.Block) for item in items):
        yield _host_message(view, incoming)
        return
    run: list[Any] = []
    for item in items:
        if not isinstance(item, markup.Block):
            run.append(item)
            continue
        yield from _remainder(view, incoming, run, last=False)
        run = []
        if item.tag == markup.SUMMARY:
            extent = view.project(ConversationIndex).extents.get(item.id)
            yield ReturnedSummary(extent.last if extent else None)
    yield from _remainder(view, incoming, run, last=True)


def _split(view: View, blocks: list[Any] | tuple[()]) -> Iterator[Any]:
    """Yield content blocks, with ours cut out of the texts. An excerpt is part of its message."""
    for block in blocks:
        part = content.parts({"role": "user", "content": [block]})[0]
        items = list(_split_text(view, part.text)) if isinstance(part, Text) else []
        if all(isinstance(item, str) or item.tag == markup.EXCERPT for item in items):
            yield block
        else:
            yield from ({"type": "text", "text": x} if isinstance(x, str) else x for x in items)


def _split_text(view: View, text: str) -> Iterator[str | markup.Block]:
    done = 0
    for block in markup.blocks(text):
        excerpt, whole = block.tag == markup.EXCERPT, text[block.start : block.stop]
        if not _is_ours(view, block) or (excerpt and whole == text):
            continue
        yield from filter(None, [text[done : block.start].strip()])
        # An excerpt that was merged with its neighbours stands for a message of its own.
        yield from (block, whole, block) if excerpt else (block,)
        done = block.stop
    yield from filter(None, [text[done:].strip()])


def _is_ours(view: View, block: markup.Block) -> bool:
    if view.find(block.id) is None:
        return False
    if block.tag != markup.SUMMARY or block.id not in view:
        return markup.is_genuine(block, None)
    record = view.get(block.id)
    return isinstance(record, Summary) and markup.is_genuine(block, record.text)


def _remainder(view: View, whole: Incoming, run: list[Any], *, last: bool) -> Iterator[HostMessage]:
    """Yield the host's part of a merged message. Its id and tool calls go with the last part."""
    raw = {
        key: value for key, value in whole.raw.items() if last or key not in ("id", "tool_calls")
    }
    if run or raw.get("tool_calls"):
        raw["content"] = "".join(run) if isinstance(raw["content"], str) else run
        yield _host_message(view, Incoming(raw, whole.external_id if last else None, whole.at))


def _host_message(view: View, incoming: Incoming) -> HostMessage:
    signature = content.signature(incoming.raw)
    return HostMessage(incoming, signature, tuple(filter(view.find, markup.excerpt_ids(signature))))
