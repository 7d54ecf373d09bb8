"""Putting together what the model sees."""

from collections.abc import Iterable, Mapping, Sequence

import attrs

from lossless_memory.conversation.compaction.compactor import Compaction
from lossless_memory.conversation.prompt import fitting, markup
from lossless_memory.conversation.prompt.layout import Layout, preface
from lossless_memory.conversation.prompt.render import Piece, Typesetter, total
from lossless_memory.formats import anthropic
from lossless_memory.messages import content
from lossless_memory.messages.content import Json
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


def assemble(
    layout: Layout, typesetter: Typesetter, compaction: Compaction, recall: Recall
) -> Context:
    """Return the context for a compacted layout, with as many hits as its spare room holds."""
    history = fitting.squeeze(layout.history, layout.limits, typesetter)
    opening = preface(layout.notes, history, typesetter)
    reserved = typesetter.cost(preface(layout.notes, layout.history, typesetter))
    spare = layout.limits.room - total(history) - (0 if reserved else typesetter.cost(opening))
    hits = _fitting(_unseen(recall, attrs.evolve(layout, history=history)), spare, typesetter)
    recalled = _recalled(hits, typesetter)
    # Recalled text goes before the last turn alone, so all that precedes it stays cached.
    late = len(history) - bool(history and not history[-1].summary)
    messages = [*opening, *_messages(history[:late]), *recalled, *_messages(history[late:])]
    system = None
    if typesetter.format == "anthropic":
        anthropic.rename_reused_ids(messages)
        system = "\n\n".join(map(_system_text, _messages(layout.system)))
    else:
        messages[:0] = _messages(layout.system)
    pieces = [*layout.system, *history]
    return Context(
        messages=messages,
        system=system,
        tokens=total(pieces) + typesetter.cost([*opening, *recalled]),
        items=tuple(record for piece in pieces for record in piece.records),
        recalled=tuple(hits),
        omitted=tuple(message for piece in pieces for message in piece.omitted),
        attempted={**compaction.attempted, **recall.attempted},
        errors={**compaction.errors, **recall.errors},
    )


def holds_all(layout: Layout, typesetter: Typesetter, recall: Recall) -> bool:
    """Tell whether the history fits without a summary, and every hit beside it."""
    if any(piece.summary for piece in layout.history):
        return False
    recalled = _recalled(_unseen(recall, layout), typesetter)
    return total(layout.history) + typesetter.cost(recalled) <= layout.limits.room


def _messages(pieces: Iterable[Piece]) -> list[Json]:
    return [message for piece in pieces for message in piece.messages]


def _system_text(message: Json) -> str:
    return "\n\n".join(p.text for p in content.parts(message) if isinstance(p, content.Text))


def _unseen(recall: Recall, layout: Layout) -> list[Hit]:
    """Return the hits that the layout does not already show in full."""
    pieces = [*layout.system, *layout.history]
    whole = (piece for piece in pieces if piece.tokens == piece.whole and not piece.omitted)
    shown = {message.id for piece in whole for message in piece.originals}
    shown.update(note.id for note in layout.notes)
    return [hit for hit in recall if hit.id not in shown]


def _fitting(hits: Iterable[Hit], room: int, typesetter: Typesetter) -> list[Hit]:
    """Take hits from the best down, passing over those that are too long for what is left."""
    chosen: list[Hit] = []
    days: set[str] = set()
    left = room - typesetter.cost([typesetter.aside(markup.recalled(markup.ANY_ID, []))])
    for hit in hits:
        heading = "" if _day(hit) in days else f"{_day(hit)}\n"
        cost = typesetter.count(f"{heading}{_line(hit)}\n")
        if cost <= left:
            chosen.append(hit)
            days.add(_day(hit))
            left -= cost
    while chosen and typesetter.cost(_recalled(chosen, typesetter)) > room:
        chosen.pop()  # A tokenizer need not count a whole as the sum of its lines.
    return chosen


def _recalled(hits: Sequence[Hit], typesetter: Typesetter) -> list[Json]:
    lines, day = [], None
    for hit in sorted(hits, key=lambda hit: (hit.at, hit.record.recorded_at)):
        lines += [_day(hit)] * (_day(hit) != day) + [_line(hit)]
        day = _day(hit)
    return [typesetter.aside(markup.recalled(hits[0].id, lines))] if hits else []


def _day(hit: Hit) -> str:
    return f"[{hit.at.date()}]"


def _line(hit: Hit) -> str:
    author = hit.record.speaker if isinstance(hit.record, Message) else hit.record.type
    remarks = [*hit.flags, *[f"part of {hit.id}"] * (hit.text != hit.record.text)]
    remark = f" ({', '.join(remarks)})" if remarks else ""
    return f"{markup.indent(author)}{remark}: {markup.fence(keyed(hit.record, hit.text))}"
