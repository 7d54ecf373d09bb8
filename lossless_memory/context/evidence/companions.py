"""What a hit brings with it: more of its text, the other half of its exchange, and its sequel."""

from bisect import bisect_right
from collections.abc import Container, Iterator, Sequence
from datetime import datetime
from itertools import islice

import attrs

from lossless_memory.context.request import ContextRequest
from lossless_memory.context.services import ScopeServices
from lossless_memory.facts.status import Facts
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.recall.results import Hit
from lossless_memory.text import passages

_BEST = 3  # So many hits bring their other passages, and the other half of their exchange.
_CLEAR = 0.5  # If the best hit scores this much, it and its reply come whole.
_WHOLE_SHARE = 0.25  # Of the budget.
_COMPANION_SHARE = 0.5  # Of its hit's score.
_REPLIES_TRIED = 4


def completed(
    services: ScopeServices, request: ContextRequest, hits: Sequence[Hit], seen: Container[str]
) -> tuple[list[list[Hit]], dict[str, int]]:
    """Return each hit followed by what it brings, and the `seq` of every record among them."""
    groups: dict[str, list[Hit]] = {hit.id: [] for hit in hits}
    seqs: dict[str, int] = {}
    for journal in (services.journal, *services.shared) if hits else ():
        with journal.read(refresh=False) as view:
            finder = _Finder(view, request, request.search.as_of or journal.now())
            for rank, hit in enumerate(hits):
                if hit.scope == view.scope and hit.id in view:
                    groups[hit.id] = [q for q in finder.group(hit, rank) if q.id not in seen]
                    seqs |= {quote.id: view.seq(quote.id) for quote in groups[hit.id]}
    return [group for group in groups.values() if group], seqs


class _Finder:
    """Finds the companions of one scope's hits. Use it only while the view is held."""

    def __init__(self, view: View, request: ContextRequest, moment: datetime) -> None:
        self._view, self._request, self._facts = view, request, Facts(view, moment)
        options = request.search
        filters = options.request.filters.given().keys() - {"as_of"}
        self._brings_others = not filters and options.k is None

    def group(self, hit: Hit, rank: int) -> Iterator[Hit]:
        """Yield the quotes for a hit, the most needed first."""
        if self._request.search.k is not None:
            yield hit
            return
        parts = _parts(hit) if rank < _BEST else [hit]
        others = list(self._others(hit, rank)) if self._brings_others else []
        yield from (parts[0], *others, *parts[1:])
        if rank == 0 and hit.score >= _CLEAR:
            yield from self._whole(hit)
            for other in others:
                if isinstance(other.record, Message) and other.record.parent == hit.id:
                    yield from self._whole(other)

    def _others(self, hit: Hit, rank: int) -> Iterator[Hit]:
        if not isinstance(hit.record, Message):
            return
        seqs = self._exchange(hit.record) if rank < _BEST else []
        for seq in seqs:
            message = self._view.record(seq)
            if isinstance(message, Message) and self._may_quote(message):
                start, end = passages.split(message.text)[0]
                yield Hit(
                    record=message,
                    text=message.text[start:end],
                    score=hit.score * _COMPANION_SHARE,
                    flags=self._facts.flags(message),
                    scope=hit.scope,
                )

    def _exchange(self, message: Message) -> list[int]:
        """Return the reply to a user's message, or the message that a reply answers."""
        view = self._view
        if message.author == "assistant":
            return [view.seq(message.parent)] if message.parent and message.parent in view else []
        refs = view.project(ConversationIndex).history(message.conversation).refs
        start = bisect_right(refs, view.seq(message.id), key=lambda ref: ref.seq)
        following = islice(refs[start : start + _REPLIES_TRIED], None)
        return [ref.seq for ref in following if ref.parent == message.id and ref.id in view]

    def _may_quote(self, message: Message) -> bool:
        """Tell whether a message is something said, and on an active branch at this moment."""
        if message.author not in ("user", "assistant") or not message.text.strip():
            return False
        if formats.read(message.raw).calls:
            return False
        return self._facts.status(message.id) not in ("abandoned", "future")

    def _whole(self, hit: Hit) -> Iterator[Hit]:
        text, most = hit.record.text, self._request.budget * _WHOLE_SHARE
        if len(hit.text) < len(text) <= 8 * most and self._request.renderer.count(text) <= most:
            yield attrs.evolve(hit, text=text, start=0)


def _parts(hit: Hit) -> list[Hit]:
    """Return a hit for each part of its record that bears on the query, best first."""
    if len(hit.text) == len(hit.record.text):
        return [hit]
    return [
        attrs.evolve(hit, text=part.text, start=part.start, score=part.score)
        for part in hit.excerpts
    ]
