"""Deciding what to summarize next, and how items are made to fit. All of it is pure."""

import math
from collections.abc import Sequence
from itertools import pairwise

import attrs

from lossless_memory.config import CompactionConfig
from lossless_memory.context.prompt.render import RenderedItem, Renderer, total

# Shares of the history's room after a compaction.
_KEPT = 0.3  # For the recent turns, and at the least for the summaries.
_FILLED = 0.65  # For both together.
_LAST_EXCHANGE = 0.7  # At the most, for the last reply and what follows it.
_LONGEST_EXCHANGE = 5  # Turns.
_BESIDE_RECALL = 0.5  # Of the summaries' usual room.
_SMALLEST_LEAF = 1_500
_SMALLEST_SUMMARY = 100  # A tiny budget cuts what is shown, not what later summaries build on.
_LARGEST_EXCERPT = 4_000


@attrs.frozen
class Limits:
    """The sizes that follow from `room`, the tokens that a budget leaves for history.

    `stub` is the cost of a summary with no text. Compaction starts once
    history takes over `share` of the room.
    """

    room: int
    stub: int
    config: CompactionConfig
    share: float = 1.0
    recalls: bool = False
    """Whether originals are recalled beside the summaries, which then take less room."""

    @property
    def leaf(self) -> int:
        return min(self.config.leaf_tokens, max(self.room * 3 // 4, _SMALLEST_LEAF))

    @property
    def excerpt(self) -> int:
        return min(self.room // 3, _LARGEST_EXCERPT)

    @property
    def open_request(self) -> int:
        """The most that the open request may take: it leaves a quarter of the room."""
        return self.room * 3 // 4

    def summary_tokens(self, sources: Sequence[RenderedItem], unused: int) -> int:
        """Return how long a summary's text may be. With its wrapper it is below its sources."""
        usual = max(self.room // 10, _SMALLEST_SUMMARY)
        ceiling = min(self.config.summary_tokens, max(usual, unused))
        part = 3 / 4 if any(item.summary for item in sources) else 1 / 2
        return max(1, min(ceiling, int(total(sources) * part), total(sources) - self.stub - 1))


def minimum(items: Sequence[RenderedItem], renderer: Renderer) -> int:
    """Return the least room in which these items can be shown."""
    if not items:
        return 0
    stub = renderer.stub_tokens()
    least = min(stub, total(items[:-1])) + renderer.excerpt(items[-1], 0).tokens
    return min(least, stub) if _may_summarize(items[-1]) else least


def _may_summarize(last: RenderedItem) -> bool:
    """A tool exchange may be summarized even when it is last. What a person said last may not."""
    return len(last.records) > 1


def fit_open_request(
    items: Sequence[RenderedItem], limits: Limits, renderer: Renderer
) -> list[RenderedItem] | None:
    """Return the items with an open request that fits beside the shortest form of all else.

    It stays whole if it leaves a quarter of the room. None means that it has to be summarized.
    """
    at = next((n for n, item in enumerate(items[:-1]) if item.is_open_request), None)
    if at is None:
        return list(items)
    request, room = items[at], limits.room - _shortest(items[:-1], limits)
    room += request.tokens - renderer.excerpt(items[-1], 0).tokens
    if request.tokens > min(room, limits.open_request):
        request = renderer.excerpt(request, min(room, _excerpt_size(request, limits, renderer)))
    return [*items[:at], request, *items[at + 1 :]] if request.tokens <= room else None


def _segments(items: Sequence[RenderedItem]) -> list[slice]:
    """Return the runs that may be summarized: those before and after the open request."""
    at = next((n for n, item in enumerate(items) if item.is_open_request), len(items))
    return [slice(0, at), slice(at + 1, len(items))]


def _shortest(older: Sequence[RenderedItem], limits: Limits) -> int:
    """Return the least that the items before the last one can cost."""
    stubs = sum(min(limits.stub, total(older[run])) for run in _segments(older))
    return stubs + total(item for item in older if item.is_open_request)


def excerpt_oversized(
    items: Sequence[RenderedItem], limits: Limits, renderer: Renderer
) -> list[RenderedItem]:
    """Excerpt each turn that takes over half the room, but the last ones if they can stay whole."""
    if not items:
        return []
    *older, last = items
    exchange = len(items) - len(_last_exchange(items, limits))
    shown = [
        item
        if n >= exchange or item.summary or item.is_open_request or item.tokens <= limits.room // 2
        else renderer.excerpt(item, limits.excerpt)
        for n, item in enumerate(older)
    ]
    fits = last.tokens <= limits.room - _shortest(older, limits)
    return [*shown, last if fits else renderer.excerpt(last, _excerpt_size(last, limits, renderer))]


def _excerpt_size(item: RenderedItem, limits: Limits, renderer: Renderer) -> int:
    """A request that was typed while a tool ran gets its room beside the tool's excerpt."""
    typed = renderer.cost(item.messages[-1:]) if item.is_open_request and item.calls_tools else 0
    return max(limits.excerpt, min(limits.excerpt + typed, limits.open_request))


def _last_exchange(items: Sequence[RenderedItem], limits: Limits) -> Sequence[RenderedItem]:
    """Return the last reply and what the user has said since, as far back as there is room.

    A request such as "make it shorter" needs that reply word for word.
    """
    if not (items and items[-1].is_open_request):
        return []
    start = _recent_start(items, int(limits.room * _LAST_EXCHANGE))
    recent = items[start:][-_LONGEST_EXCHANGE:]
    replies = [n for n, item in enumerate(recent) if item.originals[0].role == "assistant"]
    return recent[max(replies, default=0) :]


def next_run(items: Sequence[RenderedItem], limits: Limits, renderer: Renderer) -> slice | None:
    """Return the items to summarize next, or None when compaction is done.

    Each summary leaves fewer messages or fewer summaries, so compaction always ends.
    """
    old, kept = _old(items, limits)
    return (
        _full_run(old, limits)
        or _shallowest_run(old, kept, limits)
        or _last_resort(items, limits, renderer)
    )


def unused(items: Sequence[RenderedItem], run: slice, limits: Limits) -> int:
    """Return a run's part of the summaries' share that no other summary takes.

    Once summaries are condensed there is none: they stay short, or the tree would grow deep.
    """
    old, kept = _old(items, limits)
    if any(item.depth > 0 for item in items):
        return 0
    others = [item for item in (*old[: run.start], *old[run.stop :]) if not item.is_open_request]
    waiting = sum(item.whole for item in others if not item.summary)
    own = sum(item.whole for item in items[run])
    free = kept - total(item for item in others if item.summary)
    return free * own // (own + waiting) - limits.stub


def _old(items: Sequence[RenderedItem], limits: Limits) -> tuple[Sequence[RenderedItem], int]:
    """Return the items before the recent turns, and the tokens that their summaries may take.

    What both leave is headroom: until it fills, each context extends the one before.
    """
    older = items[: _recent_start(items, int(limits.room * limits.share * _KEPT))]
    size = (limits.room - total(item for item in older if item.is_open_request)) * limits.share
    start = _recent_start(items, max(int(size * _KEPT), total(_last_exchange(items, limits))))
    tokens = max(size * _KEPT, size * _FILLED - total(items[start:]))
    return items[:start], int(tokens * _BESIDE_RECALL if limits.recalls else tokens)


def _recent_start(items: Sequence[RenderedItem], keep: int) -> int:
    """Return where the turns that stay verbatim begin. The last item is always among them."""
    start = max(len(items) - 1, 0)
    keep -= total(items[start:])
    while start and not items[start - 1].summary and items[start - 1].tokens <= keep:
        start -= 1
        keep -= items[start].tokens
    return start


def _full_run(old: Sequence[RenderedItem], limits: Limits) -> slice | None:
    """Find the oldest turns that are worth a leaf, or enough summaries of one depth to merge."""
    start = 0
    while start < len(old):
        depth, stop, read, shown = old[start].depth, start, 0, 0
        fan_out = limits.config.fan_out if depth else limits.config.leaf_fan_out
        while stop < len(old) and old[stop].depth == depth and not old[stop].is_open_request:
            read += min(old[stop].whole, limits.leaf)
            if depth < 0 and read > limits.leaf and shown > 2 * limits.stub:
                break
            shown, stop = shown + old[stop].tokens, stop + 1
            if depth >= 0 and stop - start == fan_out:
                return slice(start, stop)
        if depth < 0 and shown > 2 * limits.stub:
            return slice(start, stop)
        start = max(stop, start + 1)
    return None


def _shallowest_run(old: Sequence[RenderedItem], kept: int, limits: Limits) -> slice | None:
    """While old history exceeds its share, merge the neighbours that were condensed least."""
    depths = [math.inf if item.is_open_request else item.depth for item in old]
    pairs = [
        (depth, n) for n, depth in enumerate(map(max, pairwise(depths))) if 0 <= depth < math.inf
    ]
    if not pairs or total(item for item in old if not item.is_open_request) <= kept:
        return None
    depth, start = min(pairs)
    stop = start + 2
    while stop < len(old) and depths[stop] <= depth and stop - start < limits.config.leaf_fan_out:
        stop += 1
    return slice(start, stop)


def _last_resort(items: Sequence[RenderedItem], limits: Limits, renderer: Renderer) -> slice | None:
    """If even the shortest forms don't fit, summarize all but the last turn, or that too."""
    if sum(limits.stub if item.summary else item.tokens for item in items) <= limits.room:
        return None
    *older, last = items
    for run in _segments(older):
        if total(older[run]) > limits.stub and not (len(older[run]) == 1 and older[run][0].summary):
            return run
    least = _shortest(older, limits) + renderer.excerpt(last, 0).tokens
    return slice(0, len(items)) if _may_summarize(last) and least > limits.room else None


def squeeze(
    items: Sequence[RenderedItem], limits: Limits, renderer: Renderer
) -> list[RenderedItem]:
    """Make compacted items fit: show less of the summaries first, then of the last turn."""
    fitted = list(items)
    if total(fitted) <= limits.room:
        return fitted
    shortest_first = sorted((item.tokens, n) for n, item in enumerate(items) if item.summary)
    spare = limits.room - total(item for item in items if not item.summary)
    for done, (_, n) in enumerate(shortest_first):
        fitted[n] = renderer.shortened(items[n], spare // (len(shortest_first) - done))
        spare -= fitted[n].tokens
    if total(fitted) > limits.room and not fitted[-1].summary:
        fitted[-1] = renderer.excerpt(fitted[-1], limits.room - total(fitted[:-1]))
    return fitted
