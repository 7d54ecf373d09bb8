"""Keeping a result within its tokens, and saying how to get the rest."""

import json
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, TypeVar

import attrs

from lossless_memory.conversation.prompt.markup import ELLIPSIS
from lossless_memory.messages.content import Json
from lossless_memory.protocols import CountTokens
from lossless_memory.recall.results import Hit
from lossless_memory.records.base import Record
from lossless_memory.tokens.estimate import clip
from lossless_memory.tools.serialize import facts, plain

LEAST_TOKENS = 500
SNIPPET_CHARS = 300
PASSAGE_CHARS = 2_000

_SQUEEZES = (2_000, 600, 200, 80, 24)  # The last still holds an id or a time.
_READ_ON = "`excerpt` marks part of a longer text: lcm_describe(id, offset) reads on."

_T = TypeVar("_T")


@attrs.frozen
class Card:
    """A record to show: its text from `start`, up to `chars` characters, and `extra` fields.

    Where there is less room than that, the text at `place` is the last to go.
    """

    record: Record
    start: int = 0
    chars: int | None = None
    extra: Json = attrs.field(factory=dict)
    place: int = 0

    @classmethod
    def of_hit(cls, hit: Hit, *, brief: bool = False) -> "Card":
        extra = {"score": round(hit.score, 3)} | ({"flags": hit.flags} if hit.flags else {})
        place = hit.start + next((start for start, _ in hit.highlights), 0)
        if brief:
            return cls.around(hit.record, place, SNIPPET_CHARS, extra)
        return cls(hit.record, hit.start, len(hit.text), extra, place)

    @classmethod
    def around(cls, record: Record, place: int, chars: int, extra: Json) -> "Card":
        """Show the text at `place`, with a little of what leads up to it."""
        start = 0 if len(record.text) <= chars else max(0, place - SNIPPET_CHARS // 4)
        return cls(record, start, chars, extra, place)


@attrs.frozen
class Pages:
    """Builds results of at most `cap` tokens, counted on their JSON."""

    count: CountTokens
    cap: int
    can_read_on: bool

    def cost(self, value: object) -> int:
        return self.count(json.dumps(plain(value), ensure_ascii=False))

    def listing(
        self,
        key: str,
        items: Sequence[_T],
        show: Callable[[_T], Card | Json],
        offset: int,
        limit: int,
        /,
        **head: object,
    ) -> Json:
        """Return `head`, and under `key` as many items from `offset` as fit: at least one.

        An item leaves out its conversation if `head` names it.
        """
        head = self.squeeze(head, self.cap // 2)

        def page(shown: list[Json], *, fullest: bool = False) -> Json:
            stop = offset + len(shown)
            more = fullest or stop < len(items)
            hints = [f"For more, call again with offset={stop}."] * more
            if self.can_read_on and (fullest or any("excerpt" in each for each in shown)):
                hints.append(_READ_ON)
            rest = {"truncated": True, "next_offset": stop} if more else {}
            return {**head, key: shown, **rest, **({"hint": " ".join(hints)} if hints else {})}

        # The margin is for a longer offset, and for counters that are not additive.
        room = left = self.cap - self.cost(page([], fullest=True)) - 10
        shown: list[Json] = []
        for item in items[offset : offset + limit]:
            made = show(item)
            entry = self.card(made, room) if isinstance(made, Card) else self.squeeze(made, room)
            if "conversation" in head and entry.get("conversation") == head["conversation"]:
                del entry["conversation"]
            left -= self.cost(entry) + 1
            if shown and left < 0:
                break
            shown.append(entry)
        while len(shown) > 1 and self.cost(page(shown)) > self.cap:
            shown.pop()
        return page(shown)

    def sample(self, key: str, cards: Sequence[Card], /, **head: object) -> Json:
        """Return `head` and the first cards that fit, for a tool that has no further pages."""
        page = self.listing(key, cards, lambda card: card, 0, len(cards), **head)
        return {name: value for name, value in page.items() if name not in ("next_offset", "hint")}

    def text(self, card: Card) -> Json:
        """Return one record as a whole result, with as much of its text as fits."""
        hint = "The text goes on: call lcm_describe with this id, and `next_offset` as offset."
        more = {"truncated": True} | ({"hint": hint} if self.can_read_on else {})
        shown = self.card(card, self.cap - self.cost(more))
        excerpt: Json = shown.pop("excerpt", {})
        return shown | excerpt | (more if "next_offset" in excerpt else {})

    def card(self, card: Card, room: int) -> Json:
        """Return a record within `room` tokens. `excerpt` places a text that is not whole."""
        text, start = card.record.text, card.start
        fields = self.squeeze(facts(card.record) | card.extra, room * 2 // 3)
        excerpt = dict.fromkeys(("offset", "next_offset", "characters"), len(text))
        spare = max(room - self.cost({**fields, "content": "", "excerpt": excerpt}), 1)
        stop = len(text) if card.chars is None else min(start + card.chars, len(text))
        shown = clip(text[start:stop], spare, self.cost)
        if start + len(shown) < stop and card.place > start + len(shown) // 2:
            start = card.place - len(shown) // 8
            shown = clip(text[start:stop], spare, self.cost)
        shown = shown or text[start : start + 1]
        if len(shown) == len(text):
            return {**fields, "content": text}
        excerpt |= {"offset": start, "next_offset": start + len(shown)}
        if excerpt["next_offset"] == len(text):
            del excerpt["next_offset"]
        return {**fields, "content": shown, "excerpt": excerpt}

    def squeeze(self, fields: Json, room: int) -> Json:
        """Shorten what cannot be paged, such as a huge tag, and mark each cut with an ellipsis."""
        whole: Json = plain(fields)
        squeezed = whole
        for chars in _SQUEEZES:
            if self.cost(squeezed) <= room:
                break
            squeezed = {key: _cut(value, chars) for key, value in whole.items()}
        return {**squeezed, "shortened": True} if squeezed != whole else fields


def _cut(value: Any, chars: int, depth: int = 0) -> Any:
    most = max(chars // 20 >> 2 * depth, 0)
    if isinstance(value, str) and len(value) > chars:
        # An error ends with its remedy, so the middle goes.
        return value[: chars // 2] + ELLIPSIS + value[-chars // 2 :]
    if isinstance(value, list):
        rest = [f"{ELLIPSIS} {len(value) - most} more"] * (len(value) > most)
        return [_cut(item, chars, depth + 1) for item in value[:most]] + rest
    if isinstance(value, dict):
        kept = {_cut(k, chars): _cut(v, chars, depth + 1) for k, v in islice(value.items(), most)}
        return kept | ({ELLIPSIS: f"{len(value) - most} more"} if len(value) > most else {})
    return ELLIPSIS if isinstance(value, int) and value.bit_length() > 64 else value
