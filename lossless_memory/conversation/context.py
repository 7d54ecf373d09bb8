"""Put together the request that the model sees."""

from collections.abc import Iterable, Mapping, Sequence

import attrs

from lossless_memory.conversation.compaction.compactor import Compaction
from lossless_memory.conversation.prompt import fitting, markup
from lossless_memory.conversation.prompt.layout import Layout, preface
from lossless_memory.conversation.prompt.render import Renderer, injected_message, total
from lossless_memory.formats.neutral import Json, NeutralMessage
from lossless_memory.notes.display import keyed
from lossless_memory.recall.results import Hit, Recall
from lossless_memory.records.conversation import Message, Summary


@attrs.frozen(kw_only=True, repr=False)
class Context:
    """A request that fits the budget: send `messages`, and to Anthropic `system` too.

    `items` covers each active message once, in order. `omitted` lists those among them that lost
    an orphaned tool call or result, or had nothing to send. `attempted` has "ok", "empty" or
    "error" for each summarizer and retriever that this call used, and `errors` the causes. They
    also report a model that has failed in the background since the last context.
    """

    messages: list[Json]
    system: str | None
    tokens: int
    items: tuple[Message | Summary, ...]
    recalled: tuple[Hit, ...]
    omitted: tuple[Message, ...]
    attempted: Mapping[str, str]
    errors: Mapping[str, str]

    def __repr__(self) -> str:
        summaries = sum(isinstance(item, Summary) for item in self.items)
        return (
            f"<Context: {self.tokens:,} tokens, {summaries} summaries, "
            f"{len(self.items) - summaries} messages, {len(self.recalled)} recalled>"
        )


def assemble(layout: Layout, renderer: Renderer, compaction: Compaction, recall: Recall) -> Context:
    """Return the context for a compacted layout, with as many hits as its spare room holds."""
    history = fitting.squeeze(layout.history, layout.limits, renderer)
    opening = preface(layout.notes, history, renderer)
    reserved = renderer.cost(preface(layout.notes, layout.history, renderer))
    spare = layout.limits.room - total(history) - (0 if reserved else renderer.cost(opening))
    hits = _fitting(_unseen(recall, attrs.evolve(layout, history=history)), spare, renderer)
    recalled = _recalled(hits)
    # Recalled text goes before the last turn alone, so all that precedes it stays cached.
    late = len(history) - bool(history and not history[-1].summary)
    turns = [opening, *(item.messages for item in history)]
    turns.insert(late + 1, recalled)
    rendered = [message for turn in turns for message in renderer.format.render(turn)]
    prompt = [message for item in layout.system for message in item.messages]
    system, messages = renderer.format.request(prompt, rendered)
    items = [*layout.system, *history]
    return Context(
        messages=messages,
        system=system,
        tokens=total(items) + renderer.cost(opening) + renderer.cost(recalled),
        items=tuple(record for item in items for record in item.records),
        recalled=tuple(hits),
        omitted=tuple(message for item in items for message in item.omitted),
        attempted={**compaction.attempted, **recall.attempted},
        errors={**compaction.errors, **recall.errors},
    )


def holds_all(layout: Layout, renderer: Renderer, recall: Recall) -> bool:
    """Tell whether the history fits without a summary, and every hit beside it."""
    if any(item.summary for item in layout.history):
        return False
    recalled = _recalled(_unseen(recall, layout))
    return total(layout.history) + renderer.cost(recalled) <= layout.limits.room


def _unseen(recall: Recall, layout: Layout) -> list[Hit]:
    """Return the hits that the layout does not already show in full."""
    items = [*layout.system, *layout.history]
    whole = (item for item in items if item.tokens == item.whole and not item.omitted)
    shown = {message.id for item in whole for message in item.originals}
    shown.update(note.id for note in layout.notes)
    return [hit for hit in recall if hit.id not in shown]


def _fitting(hits: Iterable[Hit], room: int, renderer: Renderer) -> list[Hit]:
    """Take hits from the best down, passing over those that are too long for what is left."""
    chosen: list[Hit] = []
    days: set[str] = set()
    left = room - renderer.cost([injected_message(markup.recalled(markup.ANY_ID, []))])
    for hit in hits:
        heading = "" if _day(hit) in days else f"{_day(hit)}\n"
        cost = renderer.count(f"{heading}{_line(hit)}\n")
        if cost <= left:
            chosen.append(hit)
            days.add(_day(hit))
            left -= cost
    while chosen and renderer.cost(_recalled(chosen)) > room:
        chosen.pop()  # A tokenizer need not count a whole as the sum of its lines.
    return chosen


def _recalled(hits: Sequence[Hit]) -> list[NeutralMessage]:
    lines, day = [], None
    for hit in sorted(hits, key=lambda hit: (hit.at, hit.record.recorded_at)):
        lines.append(_line(hit) if _day(hit) == day else f"{_day(hit)}\n{_line(hit)}")
        day = _day(hit)
    return [injected_message(markup.recalled(hits[0].id, lines))] if hits else []


def _day(hit: Hit) -> str:
    return f"[{hit.at.date()}]"


def _line(hit: Hit) -> str:
    author = hit.record.speaker if isinstance(hit.record, Message) else hit.record.type
    remarks = hit.flags if hit.text == hit.record.text else (*hit.flags, f"part of {hit.id}")
    remark = f" ({', '.join(remarks)})" if remarks else ""
    return f"{markup.indent(author)}{remark}: {markup.fence(keyed(hit.record, hit.text))}"
