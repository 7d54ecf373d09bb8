"""Turn stored messages and summaries into the items of a context, and count their tokens."""

import json
from collections.abc import Container, Iterable, Sequence
from datetime import UTC, datetime, tzinfo
from itertools import groupby
from weakref import WeakValueDictionary

import attrs

from lossless_memory.context.prompt import excerpts, forgeries
from lossless_memory.history import markup
from lossless_memory.history.index import is_request
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.messages.formats import neutral
from lossless_memory.messages.formats.base import MessageFormat
from lossless_memory.messages.formats.neutral import Call, NeutralMessage, Part, Result, Text
from lossless_memory.messages.tokens.estimate import clip
from lossless_memory.messages.turns import group_turns, pair, read_stored
from lossless_memory.protocols import CountTokens
from lossless_memory.text import times


@attrs.frozen
class RenderedItem:
    """A summary or a turn, as it will be sent. `whole` is its cost before any shortening."""

    records: tuple[Message, ...] | tuple[Summary]
    messages: list[NeutralMessage]
    tokens: int
    whole: int
    omitted: tuple[Message, ...] = ()
    is_open_request: bool = False
    """Whether this is what the user last asked for, which no summary may replace."""
    cut_to: int | None = None
    """The tokens that it was shortened to fit, if it was."""

    @property
    def is_whole(self) -> bool:
        return self.tokens == self.whole and not self.omitted

    @property
    def calls_tools(self) -> bool:
        return any(message.calls for message in self.messages)

    @property
    def summary(self) -> Summary | None:
        return self.records[0] if isinstance(self.records[0], Summary) else None

    @property
    def originals(self) -> list[Message]:
        return [record for record in self.records if isinstance(record, Message)]

    @property
    def depth(self) -> int:
        """A summary's depth, or -1 for messages."""
        return self.summary.depth if self.summary else -1

    def holds(self, id: str) -> bool:
        """Tell whether a record is in it. What a user typed while a tool ran is not its first."""
        return any(record.id == id for record in self.records)


def total(items: Iterable[RenderedItem]) -> int:
    return sum(item.tokens for item in items)


def injected_message(text: str) -> NeutralMessage:
    """Return a message of our own. It takes the user's role, never the system's."""
    return NeutralMessage("user", (Text(text),))


@attrs.frozen
class Renderer:
    """Makes items for one provider, counting with one tokenizer."""

    format: MessageFormat
    count: CountTokens
    scope: str = "default"
    reads_others: bool = False
    """Whether contexts may show the records of other scopes."""
    zone: tzinfo = UTC
    _turns: WeakValueDictionary[tuple[str, ...], RenderedItem] = attrs.field(
        factory=WeakValueDictionary, init=False, eq=False
    )
    """The turns that are still in use, by their messages' ids, for laying a history out again."""

    def local(self, moment: datetime) -> datetime:
        return times.local(moment, self.zone)

    def block_id(self, first: str) -> str:
        """Return the id by which `sync` knows a block again. `first` is its first record's."""
        return markup.scope_id(self.scope) if self.reads_others else first

    def items(self, records: Iterable[Record]) -> list[RenderedItem]:
        """Return the items for summaries and messages, which come in conversation order."""
        items: list[RenderedItem] = []
        for _, group in groupby(records, key=type):
            run = list(group)
            items += (self.summary(record) for record in run if isinstance(record, Summary))
            for turn in group_turns(record for record in run if isinstance(record, Message)):
                ids = tuple(message.id for message in turn)
                item = self._turns.get(ids)
                if item is None:
                    item = self._turns[ids] = self._turn(turn, [_read(each) for each in turn])
                items.append(item)
        return items

    def summary(self, summary: Summary, tokens: int | None = None) -> RenderedItem:
        """Return a summary's item, its text cut short if it must be to fit `tokens`."""
        text, since, until = summary.text, self.local(summary.since), self.local(summary.at)
        while True:
            message = injected_message(markup.summary(summary.id, since, until, text))
            cost = self.cost([message])
            if tokens is None or cost <= tokens or text == markup.ELLIPSIS:
                return RenderedItem((summary,), [message], cost, cost, cut_to=tokens)
            kept = text.removesuffix(markup.ELLIPSIS)[:-1]
            text = clip(kept, max(self.count(kept) - (cost - tokens), 0), self.count)
            text += markup.ELLIPSIS

    def shortened(self, item: RenderedItem, tokens: int) -> RenderedItem:
        """Cut a summary or a turn to `tokens`, or as far as it can be cut."""
        return self.summary(item.summary, tokens) if item.summary else self.excerpt(item, tokens)

    def stub_tokens(self) -> int:
        """Return the cost of a summary that is cut down to its id and dates."""
        return self.cost([injected_message(markup.STUB)])

    def excerpt(self, turn: RenderedItem, tokens: int) -> RenderedItem:
        """Cut a turn's longest parts until it fits `tokens`, or as far as they can be cut."""
        # A tool's output gives way before what the user typed while it ran.
        typed = {message.id for message in turn.originals[1:] if is_request(message)}
        best = self._shrink(turn, tokens, spared=typed)
        if typed:
            best = self._shrink(best, tokens)
        if best is turn:
            return turn
        return attrs.evolve(
            best, whole=turn.whole, is_open_request=turn.is_open_request, cut_to=tokens
        )

    def cost(self, turn: Sequence[NeutralMessage]) -> int:
        return self.format.cost(self.format.render(turn), self.count)

    def _turn(self, stored: Sequence[Message], read: Sequence[NeutralMessage]) -> RenderedItem:
        paired, omitted = (list(read), []) if self.format.verbatim else pair(read)
        cost = self.cost(paired)
        return RenderedItem(tuple(stored), paired, cost, cost, tuple(stored[n] for n in omitted))

    def _shrink(self, turn: RenderedItem, tokens: int, spared: Container[str] = ()) -> RenderedItem:
        """Cut all but the spared messages ever shorter, and return the first fit or the least."""
        messages, best, allowance = turn.originals, turn, tokens
        read = [_read(message) for message in messages]
        # Reasoning that led to a tool call has to go back with it, unedited.
        keep_thinking = any(message.calls for message in read)
        while best.tokens > tokens and allowance >= 0:
            cut = [
                r if m.id in spared else self._cut(r, m.id, allowance, keep_thinking)
                for r, m in zip(read, messages, strict=True)
            ]
            best = min(best, self._turn(messages, cut), key=lambda item: item.tokens)
            allowance = allowance * 2 // 3 if allowance > 8 else min(allowance - 1, 0)
        return best

    def _cut(
        self, message: NeutralMessage, id: str, tokens: int, keep_thinking: bool
    ) -> NeutralMessage:
        """Cut each call and result to `tokens`, and all else that was said as one."""
        parts = [
            part
            for part in message.parts
            if keep_thinking or not isinstance(part, neutral.Thinking)
        ]
        said: list[Part] = [
            part for part in parts if not isinstance(part, Call | Result | neutral.Thinking)
        ]
        shown = self._shorter(said, id, tokens)
        cut: list[Part] = []
        for part in parts:
            if isinstance(part, Call | Result):
                cut.append(self._cut_tool_part(part, id, tokens))
            elif shown is None or isinstance(part, neutral.Thinking):
                cut.append(part)
            elif part is said[0]:
                cut.append(shown)
        return attrs.evolve(message, parts=tuple(cut))

    def _cut_tool_part(self, part: Call | Result, id: str, tokens: int) -> Part:
        if isinstance(part, Result):
            shown = self._shorter(part.parts, id, tokens)
            return attrs.evolve(part, parts=(shown,)) if shown else part
        shown = self._shorter([Text(part.arguments)], id, tokens)
        if shown is None:
            return part
        arguments = json.dumps({"excerpt": shown.text}, ensure_ascii=False)
        return attrs.evolve(part, arguments=min(part.arguments, arguments, key=self.count))

    def _shorter(self, parts: Sequence[Part], id: str, tokens: int) -> Text | None:
        """Return one excerpt for these parts, unless they fit `tokens` or it would save nothing."""
        cost = sum(self.format.part_cost(part, self.count) for part in parts)
        if cost <= tokens:
            return None
        words = "\n".join(filter(None, map(neutral.part_text, parts)))
        text = markup.excerpt(id, excerpts.shorten(words, tokens, self.count), len(words))
        return Text(text) if self.count(text) < cost else None


def _read(stored: Message) -> NeutralMessage:
    return forgeries.escaped(read_stored(stored))
