"""What a hit brings with it: more of its text, the other half of its exchange, and its sequel."""

from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager

import attrs

from lossless_memory.context.request import ContextRequest
from lossless_memory.context.services import ScopeServices
from lossless_memory.facts.status import Facts
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.view import View
from lossless_memory.messages import formats
from lossless_memory.recall.results import Hit
from lossless_memory.text import passages
from lossless_memory.text.sameness import ignoring_style

_BEST = 3  # So many hits bring their other passages, and the other half of their exchange.
_FOLLOWED = 24  # So many bring what became of them.
_CLEAR_SCORE, _CLEAR_LEAD = 0.4, 0.05
_WHOLE_SHARE = 0.25  # Of the budget.
_COMPANION_SHARE = 0.5  # Of its hit's score.
_REPLIES_TRIED = 4
_LONGEST_READ = 4_000  # Characters.
_MOST_CHARS_PER_TOKEN = 8


class Companions:
    """Finds what each hit of one request brings. `seqs` has the row of every record that it met."""

    def __init__(self, services: ScopeServices, request: ContextRequest) -> None:
        self.seqs: dict[str, int] = {}
        self._journals, self._request = (services.journal, *services.shared), request

    def of(self, hits: Sequence[Hit], seen: Container[str]) -> list[list[Hit]]:
        """Return each hit's quotes, the most needed first. Pass the best hit first."""
        groups: dict[str, list[Hit]] = {hit.id: [] for hit in hits}
        for journal in self._journals:
            ranks = [rank for rank, hit in enumerate(hits) if hit.scope == journal.scope]
            if not ranks:
                continue
            with _view_with_statements(journal, seen) as view:
                followed = [hits[rank] for rank in ranks if rank < _FOLLOWED]
                finder = _Finder(journal, view, self._request, followed)
                for rank in ranks:
                    id = hits[rank].id
                    groups[id] = finder.group(hits, rank) if id in view else []
                    self.seqs |= {quote.id: view.seq(quote.id) for quote in groups[id]}
        return [group for group in groups.values() if group]


@contextmanager
def _view_with_statements(journal: Journal, seen: Container[str]) -> Iterator[View]:
    """Hold the view with the user's new messages read, unless the model has `seen` them all."""
    from lossless_memory.facts.statements.index import StatementIndex  # It loads numpy.

    with journal.read(refresh=False) as view:
        if StatementIndex.of(view).lacks_only(view, seen):
            yield view
            return
    with StatementIndex.read(journal, hurry=True) as (view, _):
        yield view


class _Finder:
    """Finds the companions of one scope's hits. Use it only while the view is held."""

    def __init__(
        self, journal: Journal, view: View, request: ContextRequest, followed: Sequence[Hit]
    ) -> None:
        from lossless_memory.facts import links  # It loads numpy.

        self._view, self._request = view, request
        seqs = [view.seq(hit.id) for hit in followed if hit.id in view]
        self._links = links.Links.of(view).companions(seqs)
        self._facts = Facts(view, request.search.as_of or journal.now())
        # A companion might not pass the caller's filters.
        self._is_filtered = bool(request.search.request.filters.given().keys() - {"as_of"})

    def group(self, hits: Sequence[Hit], rank: int) -> list[Hit]:
        """Return the quotes for the hit at `rank`. With a caller's `k`, it stands alone."""
        hit = hits[rank]
        if self._request.search.k is not None:
            return [hit]
        best, *other_parts = _parts(hit) if rank < _BEST else [hit]
        sequels, exchange = list[Hit](), list[Hit]()
        if isinstance(hit.record, Message) and not self._is_filtered:
            sequels = self._quotes(self._sequels(hit.record), hit)
            if rank < _BEST:
                exchange = self._quotes(self._exchange(hit.record), hit)
        group = [best, *sequels, *exchange, *other_parts]
        if rank == 0 and _is_clear_answer(hits, exchange):
            group += filter(None, map(self._whole, [hit, *exchange]))
        return group

    def _quotes(self, seqs: Iterable[int], hit: Hit) -> list[Hit]:
        """Return the start of each of these messages that may stand beside a hit."""
        quotes = []
        for message in self._view.records(seqs):
            if not isinstance(message, Message) or not self._may_quote(message):
                continue
            if hit.repeats > 1 and ignoring_style(message.text) == ignoring_style(hit.text):
                continue
            _, end = passages.split(message.text[:_LONGEST_READ])[0]
            quote = Hit(
                record=message,
                text=message.text[:end],
                score=hit.score * _COMPANION_SHARE,
                flags=self._facts.flags(message),
                scope=hit.scope,
            )
            quotes.append(quote)
        return quotes

    def _sequels(self, message: Message) -> list[int]:
        """Return what became of a user's message, and what it refers to without naming it."""
        found = self._links.get(self._view.seq(message.id))
        return [*found.later, *found.earlier] if found else []

    def _exchange(self, message: Message) -> list[int]:
        """Return the reply to a user's message, or the message that a reply answers."""
        view = self._view
        if message.author == "assistant":
            return [view.seq(message.parent)] if message.parent and message.parent in view else []
        refs = view.project(ConversationIndex).history(message.conversation).refs
        start = bisect_right(refs, view.seq(message.id), key=lambda ref: ref.seq)
        following = refs[start : start + _REPLIES_TRIED]
        return [ref.seq for ref in following if ref.parent == message.id and ref.id in view]

    def _may_quote(self, message: Message) -> bool:
        """Tell whether a message is something said, and on an active branch at this moment."""
        if message.author not in ("user", "assistant") or not message.text.strip():
            return False
        if message.author == "assistant" and formats.read(message.raw).calls:
            return False
        return self._facts.status(message.id) not in ("abandoned", "future")

    def _whole(self, hit: Hit) -> Hit | None:
        """Return all of a long record, if it takes no more than its share of the budget."""
        text, most = hit.record.text, self._request.budget * _WHOLE_SHARE
        may_fit = len(hit.text) < len(text) <= _MOST_CHARS_PER_TOKEN * most
        if may_fit and self._request.renderer.count(text) <= most:
            return attrs.evolve(hit, text=text, start=0)
        return None


def _is_clear_answer(hits: Sequence[Hit], exchange: Sequence[Hit]) -> bool:
    """Tell whether the best hit is good, and ahead of all others but those of its own exchange."""
    best, own = hits[0], {each.id for each in exchange}
    rival = max((hit.score for hit in hits[1:] if hit.id not in own), default=0.0)
    return best.score >= max(_CLEAR_SCORE, rival + _CLEAR_LEAD)


def _parts(hit: Hit) -> list[Hit]:
    """Return a hit for each part of its record that bears on the query, best first."""
    if len(hit.text) == len(hit.record.text):
        return [hit]
    return [
        attrs.evolve(hit, text=part.text, start=part.start, score=part.score)
        for part in hit.excerpts
    ]
