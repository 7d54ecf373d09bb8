"""Put together the request that the model sees."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, get_args

import attrs

from lossless_memory.context import snapshots
from lossless_memory.context.prompt import merge, preface, recalled
from lossless_memory.context.prompt.layout import ContextRequest, Layout
from lossless_memory.context.prompt.merge import Turn
from lossless_memory.context.prompt.render import RenderedItem, Renderer, total
from lossless_memory.context.prompt.thinking import Prefix
from lossless_memory.facts.profile import ProfileEntry
from lossless_memory.journal.records.conversation import ContextSnapshot, Message, Summary
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.recall.results import Hit

_NAMED_SHAPES = 5


@attrs.frozen(kw_only=True, repr=False)
class Context:
    """A request that fits the budget: send `messages`, and `system` too if it is set.

    `items` covers each active message once, in order. `omitted` lists those among them that lost
    an orphaned tool call or result, or had nothing to send. `attempted` has "ok", "empty" or
    "error" for each summarizer and retriever that this call used, and `errors` the causes. They
    also report a model that has failed in the background since the last context.
    `tokens_by_part` splits `tokens` into "system", "notes", "profile", "summaries", "messages" and
    "recalled", as far as they occur.
    """

    messages: list[Any]
    system: str | None
    tokens: int
    items: tuple[Message | Summary, ...]
    recalled: tuple[Hit, ...]
    omitted: tuple[Message, ...]
    attempted: Mapping[str, str]
    errors: Mapping[str, str]
    tokens_by_part: Mapping[str, int] = attrs.field(factory=dict)
    profile: tuple[ProfileEntry, ...] = ()

    def __repr__(self) -> str:
        summaries = sum(isinstance(item, Summary) for item in self.items)
        return (
            f"<Context: {self.tokens:,} tokens, {summaries} summaries, "
            f"{len(self.items) - summaries} messages, {len(self.recalled)} recalled>"
        )


@attrs.frozen
class Draft:
    """A context, with what it was made of."""

    context: Context
    request: ContextRequest
    layout: Layout
    profile: Sequence[ProfileEntry]
    prefix: Prefix

    def snapshot(self, view: View, now: datetime) -> ContextSnapshot | None:
        """Return the record of this context, or None if it follows from the last one."""
        layout = self.layout
        if self.prefix.is_known(layout.tip, layout.digests.get("")):
            return None
        return ContextSnapshot(
            at=now,
            conversation=self.request.conversation,
            after=layout.tip,
            head=layout.head,
            format=self.request.renderer.format.name,
            digest=self.prefix.digest,
            summaries=tuple(item.summary.id for item in layout.history if item.summary),
            notes=tuple(note.id for note in layout.notes),
            profile=snapshots.profile_spans(view, self.profile),
            recalled=snapshots.hit_spans(self.context.recalled),
        )


def assemble(
    request: ContextRequest, layout: Layout, profile: Sequence[ProfileEntry], hits: Sequence[Hit]
) -> Draft:
    """Put the parts of a context in order, and render them."""
    renderer, history = request.renderer, layout.history
    opening = preface.messages(layout.notes, profile, history, renderer)
    turns = [*map(Turn.injected, opening), *_with_recalled(layout, hits, renderer)]
    prefix = Prefix(renderer, layout.prompt, layout.digests)
    prefix.skip(layout.system, extended=bool(request.system))
    for turn in merge.merged(turns) if request.merge else turns:
        prefix.add(turn)
    system, messages = renderer.format.request(layout.prompt, prefix.messages)
    summaries = total(item for item in history if item.summary)
    parts = {
        "system": layout.prompt_tokens,
        "notes": preface.cost(layout.notes, (), (), renderer),
        "profile": preface.cost((), profile, (), renderer),
        "summaries": summaries,
        "messages": total(history) - summaries - prefix.saved,
        "recalled": renderer.cost(recalled.block(hits, renderer)) if hits else 0,
    }
    if not (layout.notes or profile):
        parts["messages"] += renderer.cost(opening)
    items = [*layout.system, *history]
    context = Context(
        messages=messages,
        system=system,
        tokens=sum(parts.values()),
        tokens_by_part={name: tokens for name, tokens in parts.items() if tokens},
        items=tuple(record for item in items for record in item.records),
        recalled=tuple(hits),
        profile=tuple(profile),
        omitted=tuple(message for item in items for message in item.omitted),
        attempted={},
        errors=_format_errors(items),
    )
    return Draft(context, request, layout, profile, prefix)


def _format_errors(items: Sequence[RenderedItem]) -> dict[str, str]:
    """Name the shapes in a context that no format knows, each with a message that has it."""
    shapes = {
        shape: message.id
        for item in items
        if not item.is_whole or any(message.unknown for message in item.messages)
        for message in item.originals
        for shape in formats.unknown_shapes(message.raw)
    }
    named = "; ".join(f"{shape}, in {id}" for shape, id in list(shapes.items())[:_NAMED_SHAPES])
    error = (
        f"No format that we read has {named}. It is stored whole, but was sent as text. "
        f"Convert such messages to one of these: {', '.join(get_args(formats.Format))}."
    )
    return {"format": error} if shapes else {}


def _with_recalled(layout: Layout, hits: Sequence[Hit], renderer: Renderer) -> list[Turn]:
    """Recalled text goes before the open request, so that all before it stays cached."""
    turns = [Turn.of(item) for item in layout.history if item.messages]
    for message in recalled.block(hits, renderer):
        at = next((n for n, t in enumerate(turns) if t.item and t.item.is_open_request), None)
        if at is not None:
            turns[at] = merge.prefixed(message, turns[at])
        else:
            turns.insert(-1 if turns and turns[-1].item else len(turns), Turn.injected(message))
    return turns
