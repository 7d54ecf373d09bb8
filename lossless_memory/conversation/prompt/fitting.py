"""Deciding what to summarize next, and how items are made to fit. All of it is pure."""

from collections.abc import Sequence

import attrs

from lossless_memory.config import CompactionConfig
from lossless_memory.conversation.prompt.render import RenderedItem, Renderer, total

_KEPT = 0.3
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

    @property
    def kept(self) -> int:
        """The most that the recent turns take after a compaction, and the summaries likewise.

        The rest is headroom: until it fills, each context extends the one before.
        """
        return int(self.room * self.share * _KEPT)

    @property
    def leaf(self) -> int:
        return min(self.config.leaf_tokens, max(self.room * 3 // 4, _SMALLEST_LEAF))

    def summary_tokens(self, sources: Sequence[RenderedItem]) -> int:
        """Return how long a summary's text may be. With its wrapper it is below its sources."""
        ceiling = min(self.config.summary_tokens, max(self.room // 12, _SMALLEST_SUMMARY))
        share = 2 if any(item.summary for item in sources) else 3
        return max(1, min(ceiling, total(sources) // share, total(sources) - self.stub - 1))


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


def excerpt_oversized(
    items: Sequence[RenderedItem], limits: Limits, renderer: Renderer
) -> list[RenderedItem]:
    """Excerpt each turn that takes over half the room, but the last one if it can stay whole."""
    cap = min(limits.room // 3, _LARGEST_EXCERPT)
    last_may_take = limits.room - min(limits.stub, total(items[:-1]))
    return [
        item
        if item.summary or item.tokens <= (last_may_take if item is items[-1] else limits.room // 2)
        else renderer.excerpt(item, cap)
        for item in items
    ]


def next_run(items: Sequence[RenderedItem], limits: Limits, renderer: Renderer) -> slice | None:
    """Return the items to summarize next, or None when compaction is done.

    Each summary leaves fewer messages or fewer summaries, so compaction always ends.
    """
    old = _recent_start(items, limits.kept)
    return (
        _full_run(items, old, limits)
        or _shallowest_run(items[:old], limits)
        or _last_resort(items, limits, renderer)
    )


def _recent_start(items: Sequence[RenderedItem], keep: int) -> int:
    """Return where the turns that stay verbatim begin. The last item is always among them."""
    start = max(len(items) - 1, 0)
    keep -= total(items[start:])
    while start and not items[start - 1].summary and items[start - 1].tokens <= keep:
        start -= 1
        keep -= items[start].tokens
    return start


def _full_run(items: Sequence[RenderedItem], old: int, limits: Limits) -> slice | None:
    """Find the oldest turns that are worth a leaf, or enough summaries of one depth to merge."""
    start = 0
    while start < old:
        depth, stop, read, shown = items[start].depth, start, 0, 0
        fan_out = limits.config.fan_out if depth else limits.config.leaf_fan_out
        while stop < old and items[stop].depth == depth:
            read += min(items[stop].whole, limits.leaf)
            if depth < 0 and read > limits.leaf and shown > 2 * limits.stub:
                break
            shown, stop = shown + items[stop].tokens, stop + 1
            if depth >= 0 and stop - start == fan_out:
                return slice(start, stop)
        if depth < 0 and shown > 2 * limits.stub:
            return slice(start, stop)
        start = stop
    return None


def _shallowest_run(old: Sequence[RenderedItem], limits: Limits) -> slice | None:
    """While old history exceeds its share, merge the neighbours that were condensed least."""
    depths = [item.depth for item in old]
    pairs = [
        (max(depths[n : n + 2]), n) for n in range(len(old) - 1) if max(depths[n : n + 2]) >= 0
    ]
    if not pairs or total(old) <= limits.kept:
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
    if total(older) > limits.stub and not (len(older) == 1 and older[0].summary):
        return slice(0, len(older))
    least = min(limits.stub, total(older)) + renderer.excerpt(last, 0).tokens
    return slice(0, len(items)) if _may_summarize(last) and least > limits.room else None


def squeeze(
    items: Sequence[RenderedItem], limits: Limits, renderer: Renderer
) -> list[RenderedItem]:
    """Make compacted items fit: show less of the summaries first, then of the last turn."""
    fitted = list(items)
    summaries = sorted((p.tokens, n, p.summary) for n, p in enumerate(items) if p.summary)
    spare = limits.room - total(item for item in items if not item.summary)
    for done, (_, index, summary) in enumerate(summaries if total(items) > limits.room else ()):
        fitted[index] = renderer.summary(summary, spare // (len(summaries) - done))
        spare -= fitted[index].tokens
    if total(fitted) > limits.room and not fitted[-1].summary:
        fitted[-1] = renderer.excerpt(fitted[-1], limits.room - total(fitted[:-1]))
    return fitted
