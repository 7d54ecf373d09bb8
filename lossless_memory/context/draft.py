"""A rendered request, which grows only at its end."""

import pickle
from collections.abc import Mapping, Sequence
from typing import get_args

import attrs

from lossless_memory.context.layout import SystemPrompt, whole_ids
from lossless_memory.context.prompt import blocks, merge, preface, thinking
from lossless_memory.context.prompt.blocks import Recalled, Remark
from lossless_memory.context.prompt.merge import Turn
from lossless_memory.context.prompt.render import RenderedItem, total
from lossless_memory.context.request import ContextRequest
from lossless_memory.context.result import Context
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.journal.records.conversation import Message, Summary
from lossless_memory.journal.records.notes import Note
from lossless_memory.messages import formats
from lossless_memory.messages.formats.neutral import NeutralMessage
from lossless_memory.messages.turns import group_turns

_NAMED_SHAPES = 5


@attrs.frozen(kw_only=True)
class Opening:
    """What comes before the history, as it was chosen when the journal stood at `head`."""

    system: SystemPrompt
    notes: Sequence[Note]
    profile: Sequence[ProfileEntry]
    profile_room: int
    """The tokens that the profile was chosen to fit."""
    profile_left_out: int
    head: int
    remarks: Sequence[Remark] = ()
    """Those on the turns that the history had then."""

    def shows_memories(self, request: ContextRequest, history: Sequence[RenderedItem]) -> bool:
        """Tell whether a context shows dated memories, and so has to give today's date.

        A history that was only shortened does not count, nor one that a host takes for its own.
        """
        if request.wants_memories:
            has_summary = history and history[0].summary
            return bool(self.notes or self.profile or self.remarks or has_summary)
        return bool(self.notes) and request.merge


@attrs.frozen(kw_only=True, eq=False)
class Draft:
    """An opening, then the `history`, with each `recalled` block in front of its request."""

    request: ContextRequest
    opening: Opening
    prefix: thinking.Prefix
    tokens_by_part: Mapping[str, int]
    seen: frozenset[str]
    """The ids of the messages and notes that are shown in full."""
    history: tuple[RenderedItem, ...] = ()
    recalled: tuple[Recalled, ...] = ()
    thinks: bool = False
    """Whether a reply in it has thinking that is bound to the request before it."""
    _records: tuple[Message | Summary, ...] = ()
    _omitted: tuple[Message, ...] = ()
    _unknown_shapes: Mapping[str, str] = attrs.field(factory=dict)
    _last_turn: Turn | None = None

    @classmethod
    def of(
        cls,
        request: ContextRequest,
        opening: Opening,
        history: Sequence[RenderedItem],
        recalled: Sequence[Recalled],
        digests: Mapping[str, str],
    ) -> "Draft":
        """Render a request from its start. `digests` is from `snapshots.digests`."""
        renderer, system = request.renderer, opening.system
        notes = blocks.notes(opening.notes, renderer)
        profile = blocks.profile(opening.profile, renderer)
        opener = [] if notes or profile else preface.opener(history, renderer)
        prefix = thinking.Prefix(renderer, system.messages)
        prefix.skip(system.items, extended=bool(request.system))
        empty = cls(
            request=request,
            opening=opening,
            prefix=prefix,
            tokens_by_part={
                "system": system.tokens,
                "notes": renderer.cost(notes),
                "profile": renderer.cost(profile),
                "summaries": 0,
                "messages": renderer.cost(opener),
                "recalled": 0,
            },
            seen=frozenset(note.id for note in opening.notes),
        )
        front = [*notes, *profile, *opener]
        return empty._with_records(system.items)._with_turns(front, history, recalled, digests)

    @property
    def tokens(self) -> int:
        return sum(self.tokens_by_part.values())

    @property
    def opening_tokens(self) -> int:
        return sum(self.tokens_by_part[part] for part in ("system", "notes", "profile"))

    @property
    def shows_memories(self) -> bool:
        quotes = any(block.hits for block in self.recalled)
        return quotes or self.opening.shows_memories(self.request, self.history)

    def can_take(self, items: Sequence[RenderedItem]) -> bool:
        """Tell whether these turns can follow without a change to what is rendered."""
        first = next((item for item in items if item.messages), None)
        last = self.history[-1].originals if self.history else []
        if not (first and last and self._last_turn):
            return False
        if len(next(group_turns([*last, items[0].originals[0]]))) > len(last):
            return False
        return not (self.request.merge and merge.must_join(self._last_turn, Turn.of(first)))

    def extended(
        self,
        items: Sequence[RenderedItem],
        recalled: Sequence[Recalled],
        digests: Mapping[str, str],
    ) -> "Draft":
        """Return this request with more turns, and the blocks that go in front of them."""
        return self._with_turns([], items, recalled, digests)

    def context(self) -> Context:
        """Return the request in its format. The messages are copies, for the caller to change."""
        messages = pickle.loads(pickle.dumps(self.prefix.messages))  # Far quicker than deepcopy.
        format = self.request.renderer.format
        system, messages = format.request(self.opening.system.messages, messages)
        return Context(
            messages=messages,
            system=system,
            tokens=self.tokens,
            tokens_by_part={name: tokens for name, tokens in self.tokens_by_part.items() if tokens},
            items=self._records,
            recalled=(),
            profile=tuple(self.opening.profile),
            profile_left_out=self.opening.profile_left_out,
            omitted=self._omitted,
            attempted={},
            errors=_format_errors(self._unknown_shapes),
        )

    def _with_turns(
        self,
        front: Sequence[NeutralMessage],
        items: Sequence[RenderedItem],
        recalled: Sequence[Recalled],
        digests: Mapping[str, str],
    ) -> "Draft":
        """Return this draft with our `front` messages, and then these turns and their blocks."""
        renderer, prefix = self.request.renderer, self.prefix.copy()
        remarks = () if self.history else self.opening.remarks
        written: dict[str | None, list[NeutralMessage]] = {
            remark.before: blocks.remark(remark, renderer) for remark in remarks
        }
        written |= {block.before: blocks.recalled(block, renderer) for block in recalled}
        turns = [*map(Turn.injected, front), *_turns(items, written, self.request.merge)]
        if self.request.merge:
            turns = merge.merged(turns)
        for turn in turns:
            prefix.add(turn, digests)
        parts = dict(self.tokens_by_part)
        parts["summaries"] += total(item for item in items if item.summary)
        parts["messages"] += total(item for item in items if not item.summary)
        parts["messages"] -= prefix.saved - self.prefix.saved
        parts["recalled"] += sum(map(renderer.cost, written.values()))
        return attrs.evolve(
            self._with_records(items),
            prefix=prefix,
            tokens_by_part=parts,
            history=(*self.history, *items),
            recalled=(*self.recalled, *recalled),
            thinks=self.thinks or thinking.sends_thinking(items, renderer),
            last_turn=turns[-1] if turns else self._last_turn,
        )

    def _with_records(self, items: Sequence[RenderedItem]) -> "Draft":
        """Return this draft with these items in what `Context` reports."""
        return attrs.evolve(
            self,
            seen=self.seen | whole_ids(items),
            records=self._records + tuple(record for item in items for record in item.records),
            omitted=self._omitted + tuple(message for item in items for message in item.omitted),
            unknown_shapes={**self._unknown_shapes, **_unknown_shapes(items)},
        )


def _turns(
    items: Sequence[RenderedItem], blocks: Mapping[str | None, list[NeutralMessage]], join: bool
) -> list[Turn]:
    """Return the items' turns, each after the block for its first message."""
    turns = []
    for item in items:
        block = blocks.get(item.records[0].id, [])
        if block and join and item.messages and item.messages[0].role == "user":
            turns.append(merge.prefixed(block[0], Turn.of(item)))
            continue
        turns += map(Turn.injected, block)
        if item.messages:
            turns.append(Turn.of(item))
    return [*turns, *map(Turn.injected, blocks.get(None, []))]


def _unknown_shapes(items: Sequence[RenderedItem]) -> dict[str, str]:
    """Return each shape that no format knows, with a message that has it."""
    return {
        shape: message.id
        for item in items
        if not item.is_whole or any(message.unknown for message in item.messages)
        for message in item.originals
        for shape in formats.unknown_shapes(message.raw)
    }


def _format_errors(shapes: Mapping[str, str]) -> dict[str, str]:
    if not shapes:
        return {}
    named = "; ".join(f"{shape}, in {id}" for shape, id in list(shapes.items())[:_NAMED_SHAPES])
    return {
        "format": f"No format that we read has {named}. It is stored whole, but was sent as text. "
        f"Convert such messages to one of these: {', '.join(get_args(formats.Format))}."
    }
