"""Send a thinking block only behind the prefix that it was made with.

Anthropic binds each block to all that came before it in the request, and refuses a mismatch.
"""

import copy
import hashlib
import json
from collections.abc import Mapping, Sequence
from itertools import filterfalse, takewhile

import attrs

from lossless_memory.context.prompt.merge import Turn
from lossless_memory.context.prompt.render import RenderedItem, Renderer
from lossless_memory.messages.formats.neutral import Json, NeutralMessage, Part, Thinking

_HEADROOM = 0.25, 0.4  # The least and the most of the room that is kept for a tool loop.


def _has_thinking(messages: Sequence[NeutralMessage]) -> bool:
    return any(_is_bound(part) for message in messages for part in message.parts)


def sends_thinking(history: Sequence[RenderedItem], renderer: Renderer) -> bool:
    """Tell whether these turns hold bound thinking, and the format has a place for it."""
    last = next((item for item in reversed(history) if _has_thinking(item.messages)), None)
    return bool(last and renderer.cost(_without_thinking(last.messages)) < last.tokens)


def headroom(history: Sequence[RenderedItem], room: int) -> float:
    """Return the share of the room that the next tool loop may need, going by those before."""
    longest = run = 0
    for item in history:
        run = run + item.tokens if item.calls_tools else 0
        longest = max(longest, run)
    least, most = _HEADROOM
    return min(max(1.25 * longest / max(room, 1), least), most)


class Prefix:
    """Renders a request from its start, and leaves out the thinking that no longer belongs."""

    def __init__(self, renderer: Renderer, system: Sequence[NeutralMessage]) -> None:
        self.messages: list[Json] = []
        self.saved = 0
        """The tokens of the thinking that was left out."""
        self._renderer = renderer
        self._hash = hashlib.sha256(renderer.format.name.encode())
        self._update(renderer.format.render(system))
        self._known = True  # Whether the request so far is what the next stored message followed.
        self._last: str | None = None

    def copy(self) -> "Prefix":
        twin = copy.copy(self)
        twin.messages, twin._hash = list(self.messages), self._hash.copy()
        return twin

    @property
    def digest(self) -> str:
        """Short, so that it tells nothing about a message that is later forgotten."""
        return self._hash.hexdigest()[:8]

    def skip(self, system: Sequence[RenderedItem], *, extended: bool) -> None:
        """Step over the stored system messages. `extended` says that `system=` adds to them."""
        for item in system:
            self._known &= item.originals[0].parent == self._last
            self._last = item.records[-1].id
        self._known &= not extended

    def add(self, turn: Turn, digests: Mapping[str, str]) -> None:
        """Render a turn. `digests` has, by message id, that of the snapshot just before it."""
        messages, item = turn.messages, turn.item
        if item:
            first = item.originals[0]
            self._known = self.is_known(first.parent, digests.get(first.id))
            self._last = item.records[-1].id
            valid = self._known and not _joins_replies(item)
            if not (valid and item.tokens == item.whole) and _has_thinking(messages):
                # An excerpt changes what precedes all but the thinking that opens the turn.
                messages = _without_thinking(messages, keep_opening=valid)
                self.saved += self._renderer.cost(turn.messages) - self._renderer.cost(messages)
        self._known &= turn.is_verbatim
        rendered = self._renderer.format.render(messages)
        self._update(rendered)
        self.messages += rendered

    def is_known(self, parent: str | None, digest: str | None) -> bool:
        """Tell whether the request so far equals the one that got the reply to `parent`."""
        return digest == self.digest if digest else self._known and parent == self._last

    def _update(self, rendered: list[Json]) -> None:
        self._hash.update(json.dumps(rendered, default=repr).encode())


def _joins_replies(item: RenderedItem) -> bool:
    """Tell whether replies to separate requests may have run together, where a call is left out."""
    return bool(item.omitted) and sum(each.role == "assistant" for each in item.originals) > 1


def _is_bound(part: Part) -> bool:
    return isinstance(part, Thinking) and part.bound


def _without_thinking(
    messages: Sequence[NeutralMessage], *, keep_opening: bool = False
) -> list[NeutralMessage]:
    result = []
    for n, message in enumerate(messages):
        opening = tuple(takewhile(_is_bound, message.parts)) if keep_opening and not n else ()
        parts = (*opening, *filterfalse(_is_bound, message.parts))
        if parts:
            result.append(attrs.evolve(message, parts=parts))
    return result
