"""The items of a context, each in a provider's shape and with its cost in tokens."""

import json
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

import attrs

from lossless_memory.conversation.prompt import excerpts, markup
from lossless_memory.formats import anthropic, openai
from lossless_memory.formats.turns import Speech, group_turns, pair
from lossless_memory.messages import content
from lossless_memory.messages.content import Attachment, Call, Json, Part, Result, Text, Thinking
from lossless_memory.protocols import CountTokens
from lossless_memory.records.base import Record
from lossless_memory.records.conversation import Message, Summary
from lossless_memory.tokens.estimate import clip

Format: TypeAlias = Literal["openai", "anthropic"]
RENDERERS = {"openai": openai.render, "anthropic": anthropic.render}

_FRAMING_TOKENS = 4  # What a chat template puts around a message, a call or a result.
_IMAGE_TOKENS = 1_600  # The most that Anthropic bills for an image, and above OpenAI's usual.
_FILE_CHARS_PER_TOKEN = 40  # A guess that is high for PDFs and sound; providers decode these.


@attrs.frozen
class RenderedItem:
    """A summary, or one turn's messages. `whole` is its cost before any shortening."""

    records: tuple[Message, ...] | tuple[Summary]
    messages: list[Json]
    tokens: int
    whole: int
    omitted: tuple[Message, ...] = ()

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


def total(items: Iterable[RenderedItem]) -> int:
    return sum(item.tokens for item in items)


@attrs.frozen
class Renderer:
    """Makes items for one provider, counting with one tokenizer."""

    format: Format
    count: CountTokens

    def items(self, records: Iterable[Record]) -> list[RenderedItem]:
        """Return the items for summaries and messages, which come in conversation order."""
        items: list[RenderedItem] = []
        run: list[Message] = []
        for record in [*records, None]:
            if isinstance(record, Message):
                run.append(record)
                continue
            items += (self._turn(turn, map(Speech.of, turn)) for turn in group_turns(run))
            run = []
            if isinstance(record, Summary):
                items.append(self.summary(record))
        return items

    def summary(self, summary: Summary, tokens: int | None = None) -> RenderedItem:
        """Return a summary's item, its text cut short if it must be to fit `tokens`."""
        text = summary.text
        while True:
            message = self.injected_message(
                markup.summary(summary.id, summary.since, summary.at, text)
            )
            cost = self.cost([message])
            if tokens is None or cost <= tokens or text == markup.ELLIPSIS:
                return RenderedItem((summary,), [message], cost, cost)
            kept = text.removesuffix(markup.ELLIPSIS)[:-1]
            text = clip(kept, max(self.count(kept) - (cost - tokens), 0), self.count)
            text += markup.ELLIPSIS

    def stub_tokens(self) -> int:
        """Return the cost of a summary that is cut down to its id and dates."""
        return self.cost([self.injected_message(markup.STUB)])

    def excerpt(self, turn: RenderedItem, tokens: int) -> RenderedItem:
        """Cut a turn's longest parts until it fits `tokens`, or as far as they can be cut."""
        messages, best, allowance = turn.originals, turn, tokens
        speeches = [Speech.of(message) for message in messages]
        # Reasoning that led to a tool call has to go back with it, unedited.
        thinks = any(speech.calls for speech in speeches)
        while best.tokens > tokens and allowance >= 0:
            cut = (
                self._cut(s, m.id, allowance, thinks)
                for s, m in zip(speeches, messages, strict=True)
            )
            best = min(best, self._turn(messages, cut), key=lambda item: item.tokens)
            allowance = allowance * 2 // 3 if allowance > 8 else min(allowance - 1, 0)
        return attrs.evolve(best, whole=turn.whole)

    def injected_message(self, text: str) -> Json:
        """Return a message of our own. It takes the user's role, never the system's."""
        return {"role": "user", "content": content.well_formed(text)}

    def cost(self, messages: Iterable[Json]) -> int:
        return sum(
            _FRAMING_TOKENS
            + (self.count(message["name"]) + 1 if "name" in message else 0)
            + sum(map(self._part_cost, content.parts(message)))
            for message in messages
        )

    def _turn(self, messages: Sequence[Message], speeches: Iterable[Speech]) -> RenderedItem:
        paired, omitted = pair(list(speeches))
        rendered = RENDERERS[self.format](paired)
        cost = self.cost(rendered)
        return RenderedItem(
            tuple(messages), rendered, cost, cost, tuple(messages[n] for n in omitted)
        )

    def _cut(self, speech: Speech, id: str, tokens: int, thinks: bool) -> Speech:
        """Cut each call and result to `tokens`, and all else that was said as one."""
        parts = [part for part in speech.parts if thinks or not isinstance(part, Thinking)]
        said: list[Part] = [part for part in parts if isinstance(part, Text | Attachment)]
        shown = self._shorter(said, id, tokens)
        cut: list[Part] = []
        for part in parts:
            if isinstance(part, Call | Result):
                cut.append(self._cut_tool_part(part, id, tokens))
            elif shown is None or isinstance(part, Thinking):
                cut.append(part)
            elif part is said[0]:
                cut.append(shown)
        return attrs.evolve(speech, parts=tuple(cut))

    def _cut_tool_part(self, part: Call | Result, id: str, tokens: int) -> Part:
        if isinstance(part, Result):
            shown = self._shorter(part.parts, id, tokens)
            return attrs.evolve(part, parts=(shown,)) if shown else part
        shown = self._shorter([Text(part.arguments)], id, tokens)
        arguments = (
            json.dumps({"excerpt": shown.text}, ensure_ascii=False) if shown else part.arguments
        )
        return attrs.evolve(part, arguments=min(part.arguments, arguments, key=self.count))

    def _shorter(self, parts: Sequence[Part], id: str, tokens: int) -> Text | None:
        """Return one excerpt for these parts, unless they fit `tokens` or it would save nothing."""
        cost = sum(map(self._part_cost, parts))
        if cost <= tokens:
            return None
        words = "\n".join(filter(None, map(content.part_text, parts)))
        text = markup.excerpt(id, excerpts.shorten(words, tokens, self.count), len(words))
        return Text(text) if self.count(text) < cost else None

    def _part_cost(self, part: Part) -> int:
        match part:
            case Text(text):
                return self.count(text)
            case Thinking(block):
                return self.count(str(block.get("thinking") or block.get("data")))
            case Call(id, name, arguments):
                return self._id_cost(id) + self.count(name) + self.count(arguments)
            case Result(id, parts):
                return self._id_cost(id) + sum(map(self._part_cost, parts))
            case _:
                return self._attachment_cost(part)

    def _id_cost(self, id: str) -> int:
        suffix = anthropic.LONGEST_SUFFIX if self.format == "anthropic" else ""
        return _FRAMING_TOKENS + self.count(id + suffix)

    def _attachment_cost(self, attachment: Attachment) -> int:
        if "image" in attachment.block["type"]:
            return _IMAGE_TOKENS
        written = json.dumps(attachment.block, ensure_ascii=False)
        if content.is_media(attachment):
            return max(_IMAGE_TOKENS, len(written) // _FILE_CHARS_PER_TOKEN)
        return self.count(written)
