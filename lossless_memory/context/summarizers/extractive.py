"""The summarizer that needs no model: it quotes the sentences that say the most."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

import attrs

from lossless_memory.context.summarizers import salience
from lossless_memory.context.summarizers.quotes import Quote, split
from lossless_memory.journal.records.conversation import EXTRACTIVE
from lossless_memory.messages.tokens.estimate import clip
from lossless_memory.protocols import CountTokens, SummaryRequest

_TOKENS_PER_BAND = 60
_ESSENTIAL_SHARE = 0.6
_MINOR_SHARE = 0.2
_NEARLY_BEST = 0.95
_PER_SERIES = 3
_IDENTIFIER_WEIGHT = 4.0


@attrs.frozen
class ExtractiveSummarizer:
    """Writes a summary in the form of a transcript, so that it can be summarized in turn."""

    count: CountTokens
    name = EXTRACTIVE

    def summarize(self, request: SummaryRequest) -> str:
        quotes, count = list(split(request)), self.count
        chosen = _choose(quotes, request, count)
        while len(chosen) > 1 and count(_render(quotes, chosen)) > request.max_tokens:
            del chosen[-1 - len(chosen) // 20 :]
        text = _render(quotes, chosen)
        if count(text) > request.max_tokens:
            text = _squeeze(quotes[chosen[0]], request.max_tokens, count)
        return text or "-"


def _choose(quotes: Sequence[Quote], request: SummaryRequest, count: CountTokens) -> list[int]:
    """Return the quotes to keep, best first. Only a first one that stands alone may not fit."""
    firsts = {(quote.speaker, quote.text): n for n, quote in reversed(list(enumerate(quotes)))}
    boosts = {n: salience.boost(quotes[n]) for n in sorted(firsts.values())}
    boosts = {n: factor for n, factor in boosts.items() if factor}
    if not boosts:  # There is nothing but code.
        return [0] if quotes else []
    identifiers = {n: salience.identifiers(quotes[n].text) for n in boosts}
    choice = _Choice(quotes, boosts, identifiers, request, count)
    share = _ESSENTIAL_SHARE / 2 if request.focus else _ESSENTIAL_SHARE
    for n in _essential(quotes, identifiers):
        choice.take(n, leaving=request.max_tokens * (1 - share))
    # Worth only ever falls, so a stale entry of the heap is an upper bound.
    heap = sorted((-choice.worth(n), n) for n in boosts)
    best = heap[0][1]
    while heap and heap[0][0] < 0:
        _, n = heapq.heappop(heap)
        if choice.taken and choice.costs[n] > choice.room:
            continue
        worth = choice.worth(n)
        if heap and worth < -heap[0][0] * _NEARLY_BEST:
            heapq.heappush(heap, (-worth, n))
            continue
        choice.take(n)
        if not choice.taken and not salience.is_minor(quotes[n]):
            break
    return list(choice.taken) or [best]


class _Choice:
    """The quotes taken so far. Each lowers the worth of its words and of its band of the source,
    which keeps out repeats and spreads the picks."""

    def __init__(
        self,
        quotes: Sequence[Quote],
        boosts: Mapping[int, float],
        identifiers: Mapping[int, list[str]],
        request: SummaryRequest,
        count: CountTokens,
    ) -> None:
        self.taken: dict[int, None] = {}
        self.room = request.max_tokens
        self.costs = {n: count(quotes[n].text) + 1 for n in boosts}
        self._quotes, self._boosts, self._count = quotes, boosts, count
        self._terms = {n: salience.terms(quotes[n].text) for n in boosts}
        speakers = (quote.speaker for quote in quotes)
        self._weights = salience.weights(list(self._terms.values()), speakers, request.focus)
        passed_on = _passed_on(quotes, identifiers)
        self._weights |= dict.fromkeys(passed_on, _IDENTIFIER_WEIGHT)
        for n, ids in identifiers.items():
            self._terms[n] |= {id: 2.0 for id in ids if id in passed_on}
        self._bands = 1 + request.max_tokens // _TOKENS_PER_BAND
        self._spent: Counter[int] = Counter()
        self._labelled: set[object] = set()
        self._minor = {n for n in boosts if salience.is_minor(quotes[n])}
        only_minor = len(self._minor) == len(boosts)
        self._minor_room = self.room * (1 if only_minor else _MINOR_SHARE)

    def worth(self, n: int) -> float:
        said = sum(self._weights[term] * emphasis for term, emphasis in self._terms[n].items())
        crowding = 1 + self._spent[self._band(n)] / _TOKENS_PER_BAND
        return said * self._boosts[n] / math.pow(self.costs[n] + 4, 0.8) / math.sqrt(crowding)

    def take(self, n: int, leaving: float = 0) -> None:
        """Take quote `n` if it fits. Unless it is a minor one, `leaving` tokens must stay free."""
        quote, paid = self._quotes[n], self._labelled
        label = _label(quote, day=quote.day not in paid, speaker=quote.turn not in paid)
        cost = self.costs[n] + self._count(label)
        room = min(self.room, self._minor_room) if n in self._minor else self.room - leaving
        if n not in self.taken and cost <= room:
            self._minor_room -= cost if n in self._minor else 0
            self.taken[n] = None
            self.room -= cost
            paid.update((quote.turn, quote.day))
            self._spent[self._band(n)] += cost
            self._weights.update({term: self._weights[term] * 0.4 for term in self._terms[n]})

    def _band(self, n: int) -> int:
        return self._quotes[n].turn * self._bands // (self._quotes[-1].turn + 1)


def _essential(quotes: Sequence[Quote], identifiers: Mapping[int, list[str]]) -> Iterator[int]:
    """Yield the sentences in which a person gave an identifier, then the opening request.

    Of a long series of like identifiers, only the first few count.
    """
    series: defaultdict[str, set[str]] = defaultdict(set)
    for n, ids in identifiers.items():
        if not salience.is_persons(quotes[n]):
            continue
        for id in ids:
            alike = series[salience.shape(id)]
            if id not in alike and len(alike) < _PER_SERIES:
                alike.add(id)
                yield n
    asked = (
        n for n in identifiers if quotes[n].speaker == "user" and salience.is_persons(quotes[n])
    )
    yield from islice((n for n in asked if len(salience.terms(quotes[n].text)) > 1), 1)


def _passed_on(quotes: Sequence[Quote], identifiers: Mapping[int, list[str]]) -> set[str]:
    """Return the identifiers that more than one speaker used: the work depends on those."""
    speakers: defaultdict[str, set[str]] = defaultdict(set)
    for n, ids in identifiers.items():
        for id in ids:
            speakers[id].add(quotes[n].speaker)
    return {id for id, used_by in speakers.items() if len(used_by) > 1}


def _label(quote: Quote, *, day: bool, speaker: bool) -> str:
    stamp = f"[{quote.day}] " if day and quote.day else ""
    return stamp + (f"{quote.speaker}: " if speaker and quote.speaker else "")


def _render(quotes: Sequence[Quote], chosen: Iterable[int]) -> str:
    lines: list[str] = []
    last = None
    for n in sorted(chosen):
        quote = quotes[n]
        if last and (last.day, last.speaker) == (quote.day, quote.speaker):
            lines[-1] += _joint(last.text, adjacent=last is quotes[n - 1]) + quote.text
        else:
            new_day = not last or last.day != quote.day
            lines.append(_label(quote, day=new_day, speaker=True) + quote.text)
        last = quote
    return "\n".join(lines)


def _joint(before: str, *, adjacent: bool) -> str:
    """Show a gap after an unfinished sentence, or the next quote would seem to finish it."""
    if before[-1] in ",;:，；：":
        return " " if adjacent else " … "
    return " " if before[-1] in ".!?。！？" else "; "


def _squeeze(quote: Quote, tokens: int, count: CountTokens) -> str:
    """Fit one quote by giving up its padding, then its speaker, then its end."""
    terse = salience.without_padding(quote.text)
    labelled = _label(quote, day=False, speaker=True) + terse
    return labelled if count(labelled) <= tokens else clip(terse, tokens, count)
