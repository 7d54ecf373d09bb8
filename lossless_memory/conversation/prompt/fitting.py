"""Deciding what to summarize next, and how pieces are made to fit. All of it is pure."""

from collections.abc import Sequence

import attrs

from lossless_memory.config import CompactionConfig
from lossless_memory.conversation.prompt.render import Piece, Typesetter, total

_KEPT = 0.3
_SMALLEST_LEAF = 1_500
_SMALLEST_SUMMARY = 100  # A tiny budget cuts what is shown, not what later summaries build on.
_LARGEST_EXCERPT = 4_000


@attrs.frozen
class Limits:
    """The sizes that follow from `room`, the tokens that a budget leaves for history.

    Compaction starts once history takes over `share` of the room.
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

    def summary_tokens(self, sources: Sequence[Piece]) -> int:
        """Return how long a summary's text may be. With its wrapper it is below its sources."""
        ceiling = min(self.config.summary_tokens, max(self.room // 12, _SMALLEST_SUMMARY))
        share = 2 if any(piece.summary for piece in sources) else 3
        return max(1, min(ceiling, total(sources) // share, total(sources) - self.stub - 1))


def minimum(pieces: Sequence[Piece], typesetter: Typesetter) -> int:
    """Return the least room in which these pieces can be shown."""
    if not pieces:
        return 0
    stub = typesetter.stub_tokens()
    least = min(stub, total(pieces[:-1])) + typesetter.excerpt(pieces[-1], 0).tokens
    return min(least, stub) if _may_fold(pieces[-1]) else least


def _may_fold(last: Piece) -> bool:
    """A tool exchange may be summarized even when it is last. What a person said last may not."""
    return len(last.records) > 1


def excerpt_oversized(
    pieces: Sequence[Piece], limits: Limits, typesetter: Typesetter
) -> list[Piece]:
    """Excerpt each turn that takes over half the room, but the last one if it can stay whole."""
    cap = min(limits.room // 3, _LARGEST_EXCERPT)
    last_may_take = limits.room - min(limits.stub, total(pieces[:-1]))
    return [
        piece
        if piece.summary
        or piece.tokens <= (last_may_take if piece is pieces[-1] else limits.room // 2)
        else typesetter.excerpt(piece, cap)
        for piece in pieces
    ]


def next_fold(pieces: Sequence[Piece], limits: Limits, typesetter: Typesetter) -> slice | None:
    """Return the pieces to summarize next, or None when compaction is done.

    Each fold leaves fewer messages or fewer summaries, so compaction always ends.
    """
    old = _recent_start(pieces, limits.kept)
    return (
        _full_run(pieces, old, limits)
        or _shallowest_run(pieces[:old], limits)
        or _last_resort(pieces, limits, typesetter)
    )


def _recent_start(pieces: Sequence[Piece], keep: int) -> int:
    """Return where the turns that stay verbatim begin. The last piece is always among them."""
    start = max(len(pieces) - 1, 0)
    keep -= total(pieces[start:])
    while start and not pieces[start - 1].summary and pieces[start - 1].tokens <= keep:
        start -= 1
        keep -= pieces[start].tokens
    return start


def _full_run(pieces: Sequence[Piece], old: int, limits: Limits) -> slice | None:
    """Find the oldest run of turns that is worth a leaf, or a full fan-out of like summaries."""
    start = 0
    while start < old:
        depth, stop, read, shown = pieces[start].depth, start, 0, 0
        fan_out = limits.config.fan_out if depth else limits.config.leaf_fan_out
        while stop < old and pieces[stop].depth == depth:
            read += min(pieces[stop].whole, limits.leaf)
            if depth < 0 and read > limits.leaf and shown > 2 * limits.stub:
                break
            shown, stop = shown + pieces[stop].tokens, stop + 1
            if depth >= 0 and stop - start == fan_out:
                return slice(start, stop)
        if depth < 0 and shown > 2 * limits.stub:
            return slice(start, stop)
        start = stop
    return None


def _shallowest_run(old: Sequence[Piece], limits: Limits) -> slice | None:
    """While old history exceeds its share, merge the neighbours that were condensed least."""
    depths = [piece.depth for piece in old]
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


def _last_resort(pieces: Sequence[Piece], limits: Limits, typesetter: Typesetter) -> slice | None:
    """If stubs and turns still don't fit, fold all but the last turn, or even that."""
    if sum(limits.stub if piece.summary else piece.tokens for piece in pieces) <= limits.room:
        return None
    *older, last = pieces
    if total(older) > limits.stub and not (len(older) == 1 and older[0].summary):
        return slice(0, len(older))
    least = min(limits.stub, total(older)) + typesetter.excerpt(last, 0).tokens
    return slice(0, len(pieces)) if _may_fold(last) and least > limits.room else None


def squeeze(pieces: Sequence[Piece], limits: Limits, typesetter: Typesetter) -> list[Piece]:
    """Make compacted pieces fit: show less of the summaries first, then of the last turn."""
    fitted = list(pieces)
    summaries = sorted((p.tokens, n, p.summary) for n, p in enumerate(pieces) if p.summary)
    spare = limits.room - total(piece for piece in pieces if not piece.summary)
    for done, (_, index, summary) in enumerate(summaries if total(pieces) > limits.room else ()):
        fitted[index] = typesetter.summary(summary, spare // (len(summaries) - done))
        spare -= fitted[index].tokens
    if total(fitted) > limits.room and not fitted[-1].summary:
        fitted[-1] = typesetter.excerpt(fitted[-1], limits.room - total(fitted[:-1]))
    return fitted
