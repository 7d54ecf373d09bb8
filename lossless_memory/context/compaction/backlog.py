"""Put a bulk load's oldest messages under summaries that read only a sample of them.

A context could show next to nothing of those messages anyway, and recall finds each of them.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from lossless_memory.context.prompt.render import Renderer
from lossless_memory.history.index import ConversationIndex, History
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages.turns import group_turns
from lossless_memory.text import times

_LEAST_BACKLOG = 2_000  # Messages. Fewer are quick enough to read in full.
_READ_IN_FULL = 500  # The newest messages, or as many as fill the budget twice.
_SAMPLE = 4
_TURN_WINDOW = 16


class Run(NamedTuple):
    """Messages in a row, the times that they span, and a few of them."""

    ids: tuple[str, ...]
    since: datetime
    until: datetime
    sample: list[Message]


def sampled_runs(
    view: View, stored: History, budget: int, leaf_tokens: int, renderer: Renderer
) -> Iterator[Run]:
    """Yield runs of about `leaf_tokens` from the old messages that no summary covers."""
    if len(stored.live) < _LEAST_BACKLOG:
        return
    index, request = view.project(ConversationIndex), stored.open_request(view.record)
    kept = stored.live[request].id if request is not None else None
    ids = list(index.cover(stored, request))
    if len(ids) < _LEAST_BACKLOG:
        return
    mean = _mean_tokens(view, [id for id in ids if id not in index.extents], renderer)
    old = ids[: -max(_READ_IN_FULL, 2 * budget // mean)]
    for is_loose, group in groupby(old, lambda id: id not in index.extents and id != kept):
        if is_loose:
            for run in _runs(view, list(group), max(leaf_tokens // mean, _TURN_WINDOW)):
                ats = [view.at[view.seq(id)] for id in run]
                since, until = times.from_micros(min(ats)), times.from_micros(max(ats))
                yield Run(tuple(run), since, until, _sample(view, run, _SAMPLE))


def _runs(view: View, ids: Sequence[str], size: int) -> Iterator[list[str]]:
    """Cut messages into runs of about `size`, between turns. The last few are left over."""
    start = 0
    while start + size + _TURN_WINDOW <= len(ids):
        stop = start + size
        window = view.records(map(view.seq, ids[stop : stop + _TURN_WINDOW]))
        # The window may open inside a turn, which its first group then ends.
        stop += len(next(group_turns(each for each in window if isinstance(each, Message))))
        yield list(ids[start:stop])
        start = stop


def _mean_tokens(view: View, ids: Sequence[str], renderer: Renderer) -> int:
    sample = _sample(view, ids, 16 * _SAMPLE)
    return sum(renderer.count(message.text) for message in sample) // max(len(sample), 1) + 1


def _sample(view: View, ids: Sequence[str], size: int) -> list[Message]:
    spread = ids[:: len(ids) // size | 1]  # An odd step meets both speakers.
    return [each for each in view.records(map(view.seq, spread)) if isinstance(each, Message)]
