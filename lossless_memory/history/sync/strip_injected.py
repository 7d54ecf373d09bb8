"""Remove our summaries, notes and recalled text from a history that a host sends back."""

from collections.abc import Iterator
from typing import TypeAlias

import attrs

from lossless_memory.history import markup
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.records.conversation import Summary
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import NeutralMessage, Part, Text
from lossless_memory.messages.signatures import Signatures
from lossless_memory.messages.validate import Incoming


@attrs.frozen
class HostMessage:
    """A message that the host wrote. `excerpts` has the ids of stored messages that it quotes."""

    incoming: Incoming
    signatures: Signatures
    excerpts: tuple[str, ...]

    @property
    def signature(self) -> str:
        return self.signatures.given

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
    message = formats.read(incoming.raw)
    match message.said:
        case [Text(text)] if text in formats.OPENERS:
            return
    items = list(_split(view, message)) if message.role not in ("tool", "function") else []
    if not any(isinstance(item, markup.Block) for item in items):
        yield _host_message(view, incoming)
        return
    run: list[Part] = []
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


def _split(view: View, message: NeutralMessage) -> Iterator[Part | markup.Block]:
    """Yield a message's parts, with our blocks cut out of the texts.

    An excerpt that has a block of its own is part of its message.
    """
    for part in message.said:
        items = list(_split_text(view, part.text)) if isinstance(part, Text) else []
        tags = {item.tag for item in items if isinstance(item, markup.Block)}
        if not tags or (tags == {markup.EXCERPT} and not message.plain):
            yield part
        else:
            yield from (Text(item) if isinstance(item, str) else item for item in items)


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
        may_be_shared = block.tag in (markup.RECALLED, markup.NOTES, markup.PROFILE)
        if not (may_be_shared and block.id == markup.scope_id(view.scope)):
            return False
    if block.tag != markup.SUMMARY or block.id not in view:
        return markup.is_genuine(block, None)
    record = view.get(block.id)
    return isinstance(record, Summary) and markup.is_genuine(block, record.text)


def _remainder(
    view: View, whole: Incoming, run: list[Part], *, last: bool
) -> Iterator[HostMessage]:
    """Yield the host's part of a merged message. Its id goes with the last part."""
    if run:
        raw = formats.detect(whole.raw).with_parts(whole.raw, run)
        raw = {key: value for key, value in raw.items() if last or key != "id"}
        id = whole.external_id if last else None
        yield _host_message(view, attrs.evolve(whole, raw=raw, external_id=id))


def _host_message(view: View, incoming: Incoming) -> HostMessage:
    signatures = Signatures(incoming.raw)
    excerpts = filter(view.find, markup.excerpt_ids(signatures.given))
    return HostMessage(incoming, signatures, tuple(excerpts))
