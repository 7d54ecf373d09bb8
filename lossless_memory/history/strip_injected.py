"""Read a host's history as entries, without our summaries, notes and recalled text."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import TypeAlias

import attrs

from lossless_memory.history import markup
from lossless_memory.history.index import ConversationIndex, MessageRef
from lossless_memory.history.signatures import Signatures
from lossless_memory.journal.records.conversation import Summary
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES, NeutralMessage, Part, Text
from lossless_memory.messages.validate import Incoming


@attrs.frozen
class HostMessage:
    """A message that the host wrote, or its own part of one that was joined with our text."""

    incoming: Incoming
    signatures: Signatures
    excerpts: tuple[str, ...]
    """The ids of the stored messages of which it holds our excerpt."""
    stored_as: MessageRef | None = None
    """The stored message that has its id and its words."""

    @classmethod
    def of(cls, view: View, incoming: Incoming) -> "HostMessage":
        signatures = Signatures(incoming.raw)
        excerpts = filter(view.find, markup.excerpt_ids(signatures.given))
        return cls(incoming, signatures, tuple(excerpts))

    @property
    def message(self) -> NeutralMessage:
        return self.signatures.message

    @property
    def role(self) -> str:
        return self.message.role


@attrs.frozen
class ReturnedSummary:
    """One of our summaries. `last` is the last message under it, or None if it was forgotten."""

    last: str | None


Entry: TypeAlias = HostMessage | ReturnedSummary | MessageRef
"""One step of a history. A `MessageRef` stands where a stored message was recognised in it."""


def is_system(entry: Entry) -> bool:
    if isinstance(entry, HostMessage):
        return entry.role in SYSTEM_ROLES
    return isinstance(entry, MessageRef) and entry.system


def is_reply(entry: Entry) -> bool:
    return isinstance(entry, HostMessage) and entry.role == "assistant"


def is_host_request(entry: Entry) -> bool:
    """Tell whether an entry is a message of the user's, and no tool's result."""
    return isinstance(entry, HostMessage) and entry.role == "user" and not entry.message.results


def strip_injected(view: View, incoming: Incoming) -> list[Entry]:
    """Take our summaries, notes and recalled text out of a message, even where they were merged."""
    whole = HostMessage.of(view, incoming)
    message = whole.message
    match message.said:
        case [Text(text)] if text in formats.OPENERS:
            return []
    is_result = message.role in ("tool", "function")
    items = [] if is_result else list(_parts_and_blocks(view, message))
    if not any(isinstance(item, markup.Block) for item in items):
        return [whole]
    return split(view, incoming, [_stand_in(view, item) for item in items])


def split(view: View, whole: Incoming, items: Iterable[Part | Entry | None]) -> list[Entry]:
    """Make a message of each run of parts among `items`. None only ends a run.

    The id of the `whole` message goes to the run that ends it.
    """
    runs = [list(run) for _, run in groupby(items, lambda item: isinstance(item, Part))]
    entries: list[Entry] = []
    for run in runs:
        parts = [item for item in run if isinstance(item, Part)]
        if parts:
            own = _with_parts(whole, parts, keep_id=run is runs[-1])
            entries.append(HostMessage.of(view, own))
        entries += [item for item in run if isinstance(item, Entry)]
    return entries


def _with_parts(whole: Incoming, parts: list[Part], *, keep_id: bool) -> Incoming:
    raw = formats.detect(whole.raw).with_parts(whole.raw, parts)
    if keep_id:
        return attrs.evolve(whole, raw=raw)
    without_id = {key: value for key, value in raw.items() if key != "id"}
    return attrs.evolve(whole, raw=without_id, external_id=None)


def _stand_in(view: View, item: Part | markup.Block) -> Part | ReturnedSummary | None:
    """Return what a block leaves in the history: a summary its place, and any other nothing."""
    if isinstance(item, Part):
        return item
    if item.tag != markup.SUMMARY:
        return None
    extent = view.project(ConversationIndex).extents.get(item.id)
    return ReturnedSummary(extent.last if extent else None)


def _parts_and_blocks(view: View, message: NeutralMessage) -> Iterator[Part | markup.Block]:
    """Yield a message's parts, with our blocks cut out of the texts.

    An excerpt that is a part of its own belongs to its message.
    """
    for part in message.said:
        items = list(_texts_and_blocks(view, part.text)) if isinstance(part, Text) else []
        tags = {item.tag for item in items if isinstance(item, markup.Block)}
        if not tags or (tags == {markup.EXCERPT} and not message.plain):
            yield part
        else:
            yield from (Text(item) if isinstance(item, str) else item for item in items)


def _texts_and_blocks(view: View, text: str) -> Iterator[str | markup.Block]:
    done = 0
    for block in markup.blocks(text):
        whole = text[block.start : block.stop]
        is_excerpt = block.tag == markup.EXCERPT
        if not _is_ours(view, block) or (is_excerpt and whole == text):
            continue
        before = text[done : block.start].strip()
        if before:
            yield before
        yield block
        if is_excerpt:  # It was merged with its neighbours, and stands for a message of its own.
            yield whole
            yield block
        done = block.stop
    after = text[done:].strip()
    if after:
        yield after


def _is_ours(view: View, block: markup.Block) -> bool:
    if view.find(block.id) is None:
        may_be_shared = block.tag in (markup.RECALLED, markup.NOTES, markup.PROFILE)
        if not (may_be_shared and block.id == markup.scope_id(view.scope)):
            return False
    if block.tag != markup.SUMMARY or block.id not in view:
        return markup.is_genuine(block, None)
    record = view.get(block.id)
    return isinstance(record, Summary) and markup.is_genuine(block, record.text)
