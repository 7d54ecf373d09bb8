"""Choose which hits, and which parts of them, a request's block quotes."""

from collections.abc import Container, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import attrs

from lossless_memory.context.assembly import LeftOut, Reason
from lossless_memory.context.evidence import companions, worth
from lossless_memory.context.evidence.search import Evidence
from lossless_memory.context.prompt import blocks
from lossless_memory.context.prompt.blocks import Recalled
from lossless_memory.context.request import ContextRequest
from lossless_memory.context.services import ScopeServices
from lossless_memory.facts.profile import ProfileEntry
from lossless_memory.journal.records.conversation import Message
from lossless_memory.messages.formats.neutral import SYSTEM_ROLES
from lossless_memory.messages.tokens.budget import within
from lossless_memory.recall.results import DEMOTED_FLAGS, Hit, Recall

_REPEATED = 3  # So many of the best hits stand beside the request even if they were quoted before.
_ESSENTIAL = 10  # The profile gives way to so many of the best quotes.
_LONGEST_REPEATED = 400  # Characters.


@attrs.frozen
class Shown:
    """What a context shows already: the `seen` records in full, a profile, and earlier blocks."""

    seen: Container[str]
    profile: Sequence[ProfileEntry] = ()
    recalled: Sequence[Recalled] = ()

    def quotes(self) -> dict[str, list[str]]:
        """Return the texts that the profile and the blocks quote, by their records' ids."""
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
    """How many more tokens the best quotes would need."""


def choose(
    services: ScopeServices,
    request: ContextRequest,
    evidence: Evidence,
    shown: Shown,
    empty: Recalled,
    room: int,
    remembers: bool,
) -> Choice:
    """Fill an `empty` block with the hits that are worth their tokens, as far as `room` allows.

    Without hits it gives the date alone, if the context `remembers` and has not given it yet.
    """
    renderer, options = request.renderer, request.search
    left_out: list[LeftOut] = []

    def tokens(hit: Hit) -> int:
        return renderer.count(hit.text)

    def keep(kept: list[Hit], among: Sequence[Hit], reason: Reason) -> list[Hit]:
        ids = set(map(id, kept))
        left_out.extend(LeftOut(hit, reason, tokens(hit)) for hit in among if id(hit) not in ids)
        return kept

    rankings = []
    for found in evidence.searches:
        hits = list(_quotable(found))
        likely = hits
        if options.min_score is None:
            likely = worth.likely(hits, tokens, sparing=evidence.sparing)
        hits = keep([hit for hit in hits if hit.id not in shown.seen], hits, "in_context")
        rankings.append(keep([hit for hit in likely if hit.id not in shown.seen], hits, "weak"))
    hits = _interleaved(rankings)
    hits = keep(hits[: options.k], hits, "limit")
    groups, seqs = companions.completed(services, request, hits, shown.seen)
    quotes = keep(_not_yet_quoted(groups, hits[:_REPEATED], shown), _flat(groups), "in_context")
    if evidence.budget is not None:
        quotes = keep(within(quotes, evidence.budget, tokens), quotes, "limit")

    def block(taken: list[Hit]) -> Recalled:
        in_order = sorted(taken, key=lambda hit: (hit.at, hit.scope, seqs[hit.id], hit.start))
        return attrs.evolve(empty, hits=_joined(in_order))

    def cost(taken: list[Hit]) -> int:
        return renderer.cost(blocks.recalled(block(taken), renderer))

    def take(allowance: int) -> list[Hit]:
        return within(quotes, allowance, blocks.line_cost(renderer))

    taken = keep(blocks.filled(room, take, cost) if quotes else [], quotes, "no_room")
    shortage = cost(quotes[:_ESSENTIAL]) - room if len(taken) < len(quotes) else 0
    told = any(earlier.today == empty.today for earlier in shown.recalled)
    if taken or (remembers and not told and cost([]) <= room):
        chosen = [block(taken)]
    else:
        chosen = [attrs.evolve(empty, today=None)] if request.query else []
    return Choice(chosen, _best_first(left_out, taken), max(shortage, 0))


def _quotable(found: Recall) -> Iterator[Hit]:
    """Yield each record's best hit, but no system prompt, abandoned turn or call to our tools."""
    ids = set()
    for hit in found:
        is_prompt = isinstance(hit.record, Message) and hit.record.role in SYSTEM_ROLES
        if hit.id not in ids and not is_prompt and DEMOTED_FLAGS.isdisjoint(hit.flags):
            ids.add(hit.id)
            yield hit


def _interleaved(rankings: Sequence[Sequence[Hit]]) -> list[Hit]:
    """Take each search's best hit in turn, then each one's second best, and so on."""
    hits: dict[str, Hit] = {}
    for hit in chain.from_iterable(zip_longest(*rankings)):
        if hit:
            hits.setdefault(hit.id, hit)
    return list(hits.values())


def _flat(groups: Sequence[Sequence[Hit]]) -> list[Hit]:
    return list(chain.from_iterable(groups))


def _not_yet_quoted(
    groups: Sequence[Sequence[Hit]], repeated: Sequence[Hit], shown: Shown
) -> list[Hit]:
    """Drop what the context quotes elsewhere. But a hit in this block has its companions here."""
    quoted, ids = shown.quotes(), {hit.id for hit in repeated}

    def is_quoted(hit: Hit) -> bool:
        return any(hit.text.strip() in text for text in quoted.get(hit.id, ()))

    new: dict[tuple[str, int, int], Hit] = {}
    for group in groups:
        may_repeat = group[0].id in ids or not is_quoted(group[0])
        for hit in group:
            if not is_quoted(hit) or (may_repeat and len(hit.text) <= _LONGEST_REPEATED):
                new.setdefault((hit.id, hit.start, len(hit.text)), hit)
    return list(new.values())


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


def _best_first(left_out: Sequence[LeftOut], taken: Sequence[Hit]) -> list[LeftOut]:
    """List each record that is not quoted once, with the last reason that it met."""
    by_id = {each.hit.id: each for each in left_out}
    for hit in taken:
        by_id.pop(hit.id, None)
    return sorted(by_id.values(), key=lambda each: -each.hit.score)
