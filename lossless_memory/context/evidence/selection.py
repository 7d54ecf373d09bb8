"""Choose which hits, and which parts of them, a request's block quotes."""

from collections.abc import Container, Iterator, Sequence
from datetime import date
from functools import cached_property, partial
from itertools import chain, zip_longest
from typing import NamedTuple

import attrs

from lossless_memory.context.evidence import worth
from lossless_memory.context.evidence.companions import Companions
from lossless_memory.context.evidence.queries import OpenRequest
from lossless_memory.context.evidence.search import Evidence, evidence_among
from lossless_memory.context.prompt import blocks
from lossless_memory.context.prompt.blocks import Recalled
from lossless_memory.context.request import ContextRequest
from lossless_memory.context.result import LeftOut, Reason
from lossless_memory.context.services import ScopeServices
from lossless_memory.facts.entries import ProfileEntry
from lossless_memory.journal.records.conversation import Message
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES
from lossless_memory.messages.tokens.budget import within
from lossless_memory.recall.results import DEMOTED_FLAGS, Hit, Recall

_REPEATED = 3  # So many of the best hits stand beside the request even if they were quoted before.
_LONGEST_REPEATED = 400  # Characters.
_ESSENTIAL, _ESSENTIAL_SHARE = 6, 0.75  # So many hits at most, with this share of the best score.


@attrs.frozen
class Shown:
    """What a context shows already: the `seen` records in full, a profile, and earlier blocks."""

    seen: Container[str]
    profile: Sequence[ProfileEntry] = ()
    recalled: Sequence[Recalled] = ()

    @property
    def today(self) -> date | None:
        """The date that the model was last given."""
        return next((block.today for block in reversed(self.recalled) if block.today), None)

    def quotes(self, hit: Hit) -> bool:
        """Tell whether the profile or an earlier block has all of a hit's words."""
        return any(hit.text.strip() in text for text in self._quoted.get(hit.id, ()))

    @cached_property
    def _quoted(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for entry in self.profile:
            found.setdefault(entry.id, []).append(entry.text)
        for hit in chain.from_iterable(block.hits for block in self.recalled):
            found.setdefault(hit.id, []).append(hit.text)
        return found


class Choice(NamedTuple):
    """A request's block, if it needs one, and the hits that are not in it."""

    blocks: Sequence[Recalled]
    left_out: Sequence[LeftOut]
    shortage: int
    """How many more tokens the date, and the hits that are nearly as good as the best, need."""


class Selector:
    """Chooses a request's quotes. One build may ask again, once the context shows other things."""

    def __init__(
        self,
        services: ScopeServices,
        request: ContextRequest,
        open: OpenRequest | None,
        evidence: Evidence,
    ) -> None:
        self.evidence, self._open = evidence, open
        self._request, self._renderer = request, request.renderer
        self._companions = Companions(services, request)
        self._left_out: dict[str, LeftOut] = {}

    def choose(self, shown: Shown, empty: Recalled, room: int, shows_memories: bool) -> Choice:
        """Fill an `empty` block with the hits that are worth their tokens, within `room`.

        Without hits it gives the date alone, if the context `shows_memories` and lacks it.
        """
        self._left_out = {}
        hits = self._worthwhile(shown.seen)
        allowance = min(room, self.evidence.allowance or room)
        quotes = self._quotes(hits, shown, allowance)
        longest = max(map(self._tokens, quotes), default=0)  # Such as a whole document.
        taken = self._fitting(quotes, empty, min(room, allowance + longest))
        needs_date = shows_memories and shown.today != empty.today
        shortage = self._shortage(hits, bool(taken)) if allowance == room else 0
        if taken or (needs_date and self._cost(empty, []) <= room):
            chosen = [self._block(empty, taken)]
        else:
            chosen = [attrs.evolve(empty, today=None)] if self._request.query else []
            if needs_date:
                shortage = max(shortage, blocks.TAG_TOKENS)
        for quote in taken:
            self._left_out.pop(quote.id, None)
        left_out = sorted(self._left_out.values(), key=lambda each: -each.hit.score)
        return Choice(chosen, left_out, shortage)

    def _worthwhile(self, seen: Container[str]) -> list[Hit]:
        """Return the hits that are new to the model and likely enough, best first."""
        options, rankings = self._request.search, []
        sparing = bool(self.evidence.allowance or self._request.profile_tokens)
        for found in self.evidence.searches:
            hits = likely = list(_quotable(found))
            if options.min_score is None:
                likely = worth.likely(
                    evidence_among(hits, self._open), self._tokens, sparing=sparing
                )
            new = self._keep([hit for hit in hits if hit.id not in seen], hits, "in_context")
            rankings.append(self._keep([hit for hit in likely if hit.id not in seen], new, "weak"))
        hits = _interleaved(rankings)
        return self._keep(hits[: options.k], hits, "limit")

    def _quotes(self, hits: Sequence[Hit], shown: Shown, room: int) -> list[Hit]:
        """Return the hits and their companions, the most needed first, less what is shown."""
        may_fit = within(hits, room, lambda hit: 0 if shown.quotes(hit) else self._tokens(hit))
        groups = self._companions.of(self._keep(may_fit, hits, "no_room"), shown.seen)
        quotes: dict[tuple[str, int, int], Hit] = {}
        for rank, hit in _in_order_of_need(groups):
            # A hit that this block quotes has its companions beside it, wherever else they are.
            may_repeat = rank < _REPEATED or not shown.quotes(groups[rank][0])
            is_repeated = may_repeat and len(hit.text) <= _LONGEST_REPEATED
            if hit.id not in shown.seen and (is_repeated or not shown.quotes(hit)):
                quotes.setdefault((hit.id, hit.start, len(hit.text)), hit)
        return self._keep(list(quotes.values()), [group[0] for group in groups], "in_context")

    def _fitting(self, quotes: list[Hit], empty: Recalled, room: int) -> list[Hit]:
        """Return the quotes that the caller's budget, our cap and the block's `room` allow."""
        budget, cap = self._request.search.budget, self.evidence.cap
        for limit, cost in ((budget, self._tokens), (cap, blocks.line_cost(self._renderer))):
            if limit is not None:
                quotes = self._keep(within(quotes, limit, cost), quotes, "limit")
        if not quotes:
            return []

        def take(allowance: int) -> list[Hit]:
            return within(quotes, allowance, blocks.line_cost(self._renderer))

        taken = blocks.filled(room, take, partial(self._cost, empty))
        return self._keep(taken, quotes, "no_room")

    def _shortage(self, hits: Sequence[Hit], has_block: bool) -> int:
        """Return the tokens that the essential hits which found no room would take."""
        cost, tokens = blocks.line_cost(self._renderer), 0
        for hit in hits[:_ESSENTIAL]:
            left_out = self._left_out.get(hit.id)
            is_essential = hit.score >= _ESSENTIAL_SHARE * hits[0].score
            if is_essential and left_out and left_out.reason == "no_room":
                tokens += cost(hit)
        return tokens + blocks.TAG_TOKENS if tokens and not has_block else tokens

    def _keep(self, kept: list[Hit], among: Sequence[Hit], reason: Reason) -> list[Hit]:
        """Return `kept`, and note why the other hits were left out."""
        ids = {hit.id for hit in kept}
        for hit in among:
            if hit.id not in ids:
                self._left_out[hit.id] = LeftOut(hit, reason, self._tokens(hit))
        return kept

    def _block(self, empty: Recalled, quotes: Sequence[Hit]) -> Recalled:
        seqs = self._companions.seqs
        in_order = sorted(quotes, key=lambda hit: (hit.at, hit.scope, seqs[hit.id], hit.start))
        return attrs.evolve(empty, hits=_joined(in_order))

    def _cost(self, empty: Recalled, quotes: Sequence[Hit]) -> int:
        return self._renderer.cost(blocks.recalled(self._block(empty, quotes), self._renderer))

    def _tokens(self, hit: Hit) -> int:
        return self._renderer.count(hit.text)


def _quotable(found: Recall) -> Iterator[Hit]:
    """Yield each record's best hit, but no system prompt, abandoned turn or call to our tools."""
    ids = set()
    for hit in found:
        is_prompt = isinstance(hit.record, Message) and hit.record.role in SYSTEM_ROLES
        if hit.id not in ids and not is_prompt and DEMOTED_FLAGS.isdisjoint(hit.flags):
            ids.add(hit.id)
            yield hit


def _in_order_of_need(groups: Sequence[Sequence[Hit]]) -> Iterator[tuple[int, Hit]]:
    """Yield each quote with its group's rank. A group is a hit and then its companions.

    The best group goes whole. Then come the other essential hits, their companions, the rest of
    the hits, and theirs.
    """
    ranked = list(enumerate(groups))
    for tier in (ranked[:1], ranked[1:_ESSENTIAL], ranked[_ESSENTIAL:]):
        yield from ((rank, group[0]) for rank, group in tier)
        yield from ((rank, companion) for rank, group in tier for companion in group[1:])


def _interleaved(rankings: Sequence[Sequence[Hit]]) -> list[Hit]:
    """Take each search's best hit in turn, then each one's second best, and so on."""
    hits: dict[str, Hit] = {}
    for hit in chain.from_iterable(zip_longest(*rankings)):
        if hit:
            hits.setdefault(hit.id, hit)
    return list(hits.values())


def _joined(in_order: Sequence[Hit]) -> list[Hit]:
    """Make one quote of those parts of a record that touch or overlap."""
    quotes: list[Hit] = []
    for part in in_order:
        last, text = quotes[-1] if quotes else None, part.record.text
        if last is None or last.id != part.id or text[_end(last) : part.start].strip():
            quotes.append(part)
        else:
            whole = text[last.start : max(_end(last), _end(part))]
            quotes[-1] = attrs.evolve(last, text=whole, score=max(last.score, part.score))
    return quotes


def _end(hit: Hit) -> int:
    return hit.start + len(hit.text)
